"""Which training call of an earlier attempt a new one continues. To start anew is safer than to guess."""

from __future__ import annotations

import re
import sys
from dataclasses import replace
from types import FrameType
from typing import Callable

from ..checkpoints.journal import Call

_OF_THE_ATTEMPT = re.compile(r"attempt|restart|retr|pid|^_", re.IGNORECASE)
_LARGEST_COUNTER, _MOST_MARKS = 1000, 64
_OPTIMIZED = 1


def same_call(now: Call, recorded: list[Call], has_changed: Callable[[Call], bool]) -> tuple[Call, Call | None]:
    """Also returns `now` as it is to be recorded. A call that this run has taken up is recorded as this run's."""
    ours = [call for call in recorded if (call.lineage, call.suite) == (now.lineage, now.suite)]
    begun, earlier = ([call for call in ours if (call.run == now.run) == is_now] for is_now in (True, False))
    twins = [call for call in ours if _looks(call) == _looks(now)]
    # Order cannot tell such twins apart, since a script may skip the folds that are done.
    sibling = next((call for call in reversed(begun) if call in twins), None)
    telling = {name for call in twins for name in call.telling}
    if sibling:
        telling |= {name for name in now.marks if now.marks[name] != sibling.marks.get(name)}
    now = replace(now, place=len(begun), has_twin=bool(sibling or any(call.has_twin for call in twins)))
    now.telling = sorted(telling)
    if twins:
        candidates = [call for call in twins if call.run != now.run]
        if now.has_twin:
            alike = [
                call for call in candidates if all(call.marks.get(name) == now.marks.get(name) for name in telling)
            ]
            return now, alike[0] if telling and len(alike) == 1 else None
        # It may have been killed between the end of one fold and the start of the next.
        last = candidates[-1]
        counted_on = any(
            name.isidentifier() and value != now.marks.get(name, value) for name, value in last.marks.items()
        )
        return now, None if last.finished and counted_on and not has_changed(last) else last

    # Something differs: the job's arguments, or a folder that is named for the time.
    last_in_place = next((call for call in reversed(earlier) if call.place == now.place), None)
    if not last_in_place:
        return now, None
    last = last_in_place
    cut_short = [call for call in earlier if call.run == last.run and not call.finished] == [last]
    same_place = last.folder == now.folder or last.argv == now.argv
    if has_changed(last):
        return now, last if (cut_short and same_place) or (len(ours) == 1 and last.folder == now.folder) else None
    return now, last if cut_short and same_place and last.settings == now.settings else None


def _looks(call: Call) -> tuple[str, str, str]:
    return call.folder, call.argv, call.settings


def marks_of_caller() -> dict[str, int]:
    """The lines of the program's own code that led here, and the small whole numbers in their variables."""
    marks: dict[str, int] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        if not re.search(r"-packages/|/paddlecrew_probe/|/lib/python3|^<frozen", file):
            marks[f"line in {frame.f_code.co_name}"] = frame.f_lineno
            variables = frame.f_locals
            for name, value in list(variables.items()):
                if type(value) is int and abs(value) < _LARGEST_COUNTER and not _OF_THE_ATTEMPT.search(str(name)):
                    marks.setdefault(str(name), value)
            # Before Python 3.13 the frame keeps this copy, and with it a model that the program goes on to delete.
            if frame.f_code.co_flags & _OPTIMIZED and type(variables) is dict and sys.getrefcount(variables) <= 3:
                variables.clear()
        frame = frame.f_back
    return dict(list(marks.items())[:_MOST_MARKS])
