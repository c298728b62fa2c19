"""The errors of the SDK, of staging and of the Kubernetes API. Each kind has its exit code.

This file also travels to the helper pod, so it imports nothing.
"""


class PaddlecrewError(Exception):
    """The base of the others, and itself any failure that has no kind of its own."""

    exit_code = 1
    # The HTTP status and the reason, such as AlreadyExists, if this is the API server's answer.
    code = 0
    reason = ""


class InvalidError(PaddlecrewError):
    """What was asked for is wrong in itself, and nothing was changed."""

    exit_code = 2


class NotFoundError(PaddlecrewError):
    exit_code = 3


class ConflictError(PaddlecrewError):
    """The name is taken, or the job is in no state for it."""

    exit_code = 4


class ForbiddenError(PaddlecrewError):
    exit_code = 5


class UnreachableError(PaddlecrewError):
    """No usable kubeconfig, no accepted credentials, or no answer from the cluster."""

    exit_code = 6


class WaitTimeoutError(PaddlecrewError, TimeoutError):
    exit_code = 124


class BrokenStreamError(Exception):
    """The other end is gone, or makes no sense. A new connection may do better, so no caller of the SDK gets it."""
