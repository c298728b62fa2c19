"""The resource limits that ranks inherit. A container runtime's own are not made for training, and no pod sets them."""

from __future__ import annotations

import resource

_OPEN_FILES = 2**16


def set_limits() -> None:
    """Only soft ones, so that a rank's script can change them again."""
    # One crash makes all peers abort. Each would dump its memory, secrets and all, before the job could restart.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    # containerd 2 allows 1,024, and gloo needs a socket for each peer.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
