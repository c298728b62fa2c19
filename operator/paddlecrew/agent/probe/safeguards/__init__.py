"""Catches what would go wrong in silence: an unsupported GPU, secrets in logs, and ranks that train alone."""
