"""What a pod gives its ranks: environment variables, ports and installed packages."""
