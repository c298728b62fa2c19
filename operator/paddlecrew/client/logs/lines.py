"""What is asked of the logs, and what comes back."""

from typing import NamedTuple

AGENT = "paddlecrew"


class LogLine(NamedTuple):
    # The rank, such as trainer-3, or paddlecrew for a word of its own.
    source: str
    text: str

    def __str__(self) -> str:
        return f"[{self.source}] {self.text}"


class LogQuery(NamedTuple):
    role: str | None
    rank: int | None
    # The last so many lines of each rank.
    tail: int | None
    follow: bool

    def covers(self, source: str) -> bool:
        role, _, rank = source.rpartition("-")
        return source == AGENT or (self.role in (None, role) and (self.rank is None or rank == str(self.rank)))
