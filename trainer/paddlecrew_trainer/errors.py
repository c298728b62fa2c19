"""Failures that the trainer can explain."""

from typing import Any


class TrainerError(Exception):
    """Shown as one sentence and reported as the rank's own diagnosis, with no traceback."""

    def __init__(self, reason: str, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry = retry

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can come back from another process."""
        return type(self), (self.reason, str(self)), vars(self)
