"""Notices a volume that has stopped answering. Whatever touches one hangs without an error, so a thread goes ahead."""

from __future__ import annotations

import threading
import time

from paddlecrew.agent.probe.channel import refresh

_PAUSE_SECONDS, _PATIENCE_SECONDS = 2, 5


class VolumeWatch:
    def __init__(self, folder: str) -> None:
        self._asked_at: float | None = None
        threading.Thread(target=self._ask_for_ever, args=(folder,), daemon=True).start()

    @property
    def hangs(self) -> bool:
        asked_at = self._asked_at
        return asked_at is not None and time.monotonic() - asked_at > _PATIENCE_SECONDS

    def _ask_for_ever(self, folder: str) -> None:
        while True:
            self._asked_at = time.monotonic()
            refresh(f"{folder}/.")
            self._asked_at = None
            time.sleep(_PAUSE_SECONDS)
