class StateError(RuntimeError):
    """The state cannot be saved or taken up. The message says why, and what to do."""
