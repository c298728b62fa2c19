"""When a gang may start, with which pods, and why it waits."""
