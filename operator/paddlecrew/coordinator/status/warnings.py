"""What the ranks have to tell besides their progress: warnings, where they resumed, and where their results are."""

from paddlecrew.api.status import JobWarning, Resumed
from paddlecrew.protocol.messages import MAX_WARNINGS

from ..context import MESSAGE_BYTES, Context, Member
from ..text import head, plain, sentence

_MOST_RESULTS, _LONGEST_PATH = 8, 300


def take_notices(ctx: Context, trainers: list[Member]) -> None:
    ranks = [
        (number, rank)
        for member in trainers
        if member.report
        for number, rank in zip(member.ranks, member.report.ranks, strict=False)
    ]
    status, told = ctx.status, set[str]()
    for number, rank in ranks:
        for warning in rank.warnings:
            if warning.reason not in told and len(told) < MAX_WARNINGS:
                told.add(warning.reason)
                warn(ctx, warning.reason, f"In attempt {status.attempt}, trainer {number} {warning.message}", number)
    if resumed := next((rank.resumed for _, rank in ranks if rank.resumed), None):
        status.resumed = Resumed(
            checkpoint=_path(resumed.checkpoint),
            step=resumed.step if resumed.step is None or 0 <= resumed.step < 2**53 else None,
            code_changed=resumed.code_changed,
            arguments_changed=resumed.arguments_changed,
        )
    if results := next((rank.results for _, rank in ranks if rank.results), None):
        status.results = [_path(path) for path in results[:_MOST_RESULTS]]


def warn(ctx: Context, reason: str, message: str, rank: int | None = None) -> None:
    """Agents repeat themselves in each report, so the same warning again changes nothing."""
    reason, message = head(reason, 64), head(sentence(message), MESSAGE_BYTES)
    known = ctx.status.warnings or []
    if not any((each.reason, each.message) == (reason, message) for each in known):
        latest = JobWarning(reason=reason, message=message, rank=rank, time=ctx.whole_second())
        ctx.status.warnings = [*(each for each in known if each.reason != reason), latest][-MAX_WARNINGS:]


def _path(path: str) -> str:
    return plain(path)[:_LONGEST_PATH]
