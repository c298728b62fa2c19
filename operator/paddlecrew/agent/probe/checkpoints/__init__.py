"""Makes a process's saves atomic, records them for later attempts, and protects those of earlier ones."""
