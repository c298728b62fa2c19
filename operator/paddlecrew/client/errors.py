"""What the SDK raises."""

from paddlecrew.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    PaddlecrewError,
    UnreachableError,
    WaitTimeoutError,
)

__all__ = [
    "ConflictError",
    "ForbiddenError",
    "InvalidError",
    "NotFoundError",
    "PaddlecrewError",
    "UnreachableError",
    "WaitTimeoutError",
]
