"""What each framework needs. Its module has the name in spec.framework, and one function, `env_for`."""
