"""Creates and deletes what jobs need on the cluster."""
