from __future__ import annotations

FAILED, INVALID, MISSING, CONFLICT = "failed", "invalid", "missing", "conflict"


class StagingError(Exception):
    """The text is for people, and the kind for programs."""

    def __init__(self, message: str, kind: str = FAILED) -> None:
        super().__init__(message)
        self.kind = kind


class BrokenStreamError(Exception):
    """The other end is gone, or makes no sense. A new connection may do better."""
