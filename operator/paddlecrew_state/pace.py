"""How often the ranks meet, and take a snapshot. All feed it the same times, and so get the same steps."""

from __future__ import annotations

# Of the time, for snapshots and the meetings between them.
SHARE = 0.02
# Ranks meet at least this often, to hear of a stop, unless that alone would take half of the share.
_MEETING_SECONDS = 1


class Pace:
    def __init__(self, step: int) -> None:
        self._step, self.next_step = step, step + 1
        self._took_snapshot = False
        # The first snapshot in each slot pays for its pages, and says nothing of what later ones cost.
        self._cold = 2
        # In seconds: the time taken beyond the share, and the last costs.
        self._debt = self._snapshot = self._meeting = 0.0

    def is_time_for_snapshot(self, step: int, trained: float, spent: float) -> bool:
        """The last meeting has taken `spent` seconds, and the steps since then `trained`."""
        if self._took_snapshot and self._cold:
            self._cold, spent = self._cold - 1, 0
        elif self._took_snapshot:
            self._snapshot = spent
        else:
            self._meeting = spent
        self._debt = max(0, self._debt + spent - SHARE * trained)
        self._took_snapshot = self._debt <= self._snapshot / 2
        owed = self._debt + self._snapshot * self._took_snapshot
        pause = min(owed / SHARE, max(_MEETING_SECONDS, 2 * self._meeting / SHARE))
        self._step, self.next_step = step, step + max(1, int(pause * (step - self._step) / max(trained, 1e-6)))
        return self._took_snapshot
