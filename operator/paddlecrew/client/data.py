"""The data volume, from Python."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from paddlecrew.kube.connection import Connection
from paddlecrew.names import DEFAULT_CLAIM
from paddlecrew.staging.pod.claim import Claim
from paddlecrew.staging.pod.helper import HelperPod
from paddlecrew.staging.transfer.endpoints import Remote, Session
from paddlecrew.staging.transfer.sync import Progress, Summary
from paddlecrew.staging.volume import Entry, Volume

from .errors import UnreachableError

if TYPE_CHECKING:
    from typing_extensions import Self

    from .package_cache import Install

__all__ = ["Data", "Entry", "Progress", "Summary"]

T = TypeVar("T")

_log = logging.getLogger("paddlecrew")


class Data(Volume):
    """A claim, reached through a helper pod that starts when it is first needed and goes away by itself.

    `image` is the helper's, and may be any that has python3. `notify` is told why the helper is slow to start.
    """

    def __init__(
        self,
        connection: Connection,
        claim: str = DEFAULT_CLAIM,
        image: str | None = None,
        notify: Callable[[str], None] = _log.warning,
    ) -> None:
        self._connection, self._claim = connection, Claim(connection, claim)
        self._helper = HelperPod(connection, self._claim, image or os.environ.get("PADDLECREW_HELPER_IMAGE"), notify)
        super().__init__(Session(self._helper.connect), f"{connection.server} {connection.namespace} {claim}")

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def init(self, size: str = "100Gi", storage_class: str | None = None, access_mode: str = "ReadWriteMany") -> bool:
        """Creates the claim. Returns False, and changes nothing, if it exists."""
        return self._claim.create(size, storage_class, access_mode)

    def why_unbound(self, timeout: float = 10) -> str | None:
        """Waits for the cluster to provide the claim's volume, and says why if it has not."""
        return self._claim.why_unbound(timeout)

    def installs(self, sub_path: str = ".") -> "list[Install]":
        """The cache of installed requirements, the last used first. Each volume.subPath has its own."""
        from .jobs.resource import Jobs
        from .package_cache import installs_on

        return installs_on(self, self._claim.name, sub_path, Jobs(self._connection).find())

    def clear_installs(self, sub_path: str = ".") -> "list[Install]":
        """Removes those that are not in use, and returns them. A job that needs one installs it again."""
        from .package_cache import remove_install

        unused = [install for install in self.installs(sub_path) if not install.in_use]
        for install in unused:
            remove_install(self, install)
        return unused

    def release(self) -> None:
        """Ends the helper pod now."""
        self.close()
        self._helper.release()

    def _run(self, work: Callable[[Remote], T], streams_files: bool = False) -> T:
        try:
            return super()._run(work, streams_files)
        finally:
            # Commands that follow each other closely would keep the helper, and so a job from its claim, for ever.
            with suppress(UnreachableError):
                if self._helper.blocks_other_pods():
                    self.release()

    def _change(self, work: Callable[[Remote], T], streams_files: bool = False) -> T:
        if not self._helper.writable:
            self._helper.writable = True
            self.close()
        return super()._change(work, streams_files)
