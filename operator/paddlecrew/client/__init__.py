"""The SDK: the only way that the commands reach a cluster."""
