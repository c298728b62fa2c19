"""Builds what a job needs on a cluster. Whether to apply it is decided elsewhere."""
