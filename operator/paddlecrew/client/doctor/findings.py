"""What the doctor reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    subject: str
    # unknown: the user may not look, or it took too long.
    verdict: Literal["ok", "warning", "failed", "unknown"]
    text: str
    fix: str = ""
