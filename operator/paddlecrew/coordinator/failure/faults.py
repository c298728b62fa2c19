"""A thing that went wrong, and which of several is the root cause."""

from dataclasses import dataclass
from typing import NamedTuple

from paddlecrew.protocol.messages import RankReport

from ..context import Member

# A fault's words may begin with this.
ITS_COMMAND = "'s command"


class Suspect(NamedTuple):
    member: Member
    number: int
    rank: RankReport
    # When it ended or was last active, on the host's clock.
    at: float


@dataclass(frozen=True)
class Fault:
    member: Member
    reason: str
    # The rest of a sentence that begins with the culprit.
    what: str
    at: float
    rank: int | None = None
    exit_code: int | None = None
    log_tail: str = ""
    disruption: bool = False
    # A disruption that someone else decided on, so that the job cannot have caused it.
    imposed: bool = False
    final: bool = False
    # The usual consequence of another fault.
    echo: bool = False
    # The pod is in order but must not take part again.
    unfit: bool = False

    @property
    def message(self) -> str:
        part = ITS_COMMAND if self.what.startswith(ITS_COMMAND) else ""
        rest = self.what.removeprefix(part).lstrip()
        return f"{self.member.title(self.rank, part)}{'' if rest.startswith(':') else ' '}{rest}"


def root_cause(faults: list[Fault]) -> Fault | None:
    return min(faults, key=lambda fault: (fault.echo, fault.at), default=None)
