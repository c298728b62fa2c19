"""Writing safely to a volume that other runs and the user share: atomic writes, leases and locks."""
