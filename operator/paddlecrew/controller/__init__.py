"""The operator: the runtime's host on a cluster."""
