"""Failures that the trainer can explain."""


class TrainerError(Exception):
    """Shown as one sentence and reported as the rank's own diagnosis, with no traceback."""

    def __init__(self, reason: str, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry = retry
