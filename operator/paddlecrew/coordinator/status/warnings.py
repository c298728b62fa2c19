"""status.warnings: what a user should know although the job goes on."""

from paddlecrew.api.status import JobWarning
from paddlecrew.protocol.messages import MAX_WARNINGS

from ..context import MESSAGE_BYTES, Context, Member
from ..text import head, sentence


def collect_warnings(ctx: Context, trainers: list[Member]) -> None:
    attempt, told = ctx.status.attempt, set[str]()
    for number, rank in (each for member in trainers for each in member.reported_ranks):
        for warning in rank.warnings:
            if warning.reason not in told and len(told) < MAX_WARNINGS:
                told.add(warning.reason)
                warn(ctx, warning.reason, f"In attempt {attempt}, trainer {number} {warning.message}", number)


def warn(ctx: Context, reason: str, message: str, rank: int | None = None) -> None:
    """Agents repeat themselves in each report, so the same warning again changes nothing."""
    reason, message = head(reason, 64), head(sentence(message), MESSAGE_BYTES)
    known = ctx.status.warnings or []
    if not any((each.reason, each.message) == (reason, message) for each in known):
        latest = JobWarning(reason=reason, message=message, rank=rank, time=ctx.whole_second())
        ctx.status.warnings = [*(each for each in known if each.reason != reason), latest][-MAX_WARNINGS:]
