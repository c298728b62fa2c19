"""The prepare step. Its command succeeds once; the requirements are looked at again whenever they may have changed."""

from paddlecrew.api.status import JobStatus
from paddlecrew.protocol.messages import GONE
from paddlecrew.protocol.redaction import hide
from paddlecrew.protocol.settings import INSTALLING

from ..context import Context
from ..scheduling.pod_groups import replace_all_workers
from ..status.conditions import drop_condition, set_condition

_NAMES_SHOWN = 4


def update_prepare_status(ctx: Context, before: JobStatus) -> None:
    if before.phase == "Preparing" and ctx.status.phase == "Pending":
        if ctx.spec.installs:
            set_condition(ctx, "Installed", True, "Installed", "The requirements are installed.")
        if not ctx.spec.prepare:  # A command that is added later has yet to run.
            drop_condition(ctx, "Prepared")
    elif ctx.status.phase == "Preparing" and not ctx.status.reason and _is_installing(ctx):
        names = [name for name in (ctx.spec.requirements, *(ctx.spec.pip or ())) if name]
        more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
        ctx.explain("InstallingRequirements", f"Installing {hide(', '.join(names[:_NAMES_SHOWN]))}{more}")


def _is_installing(ctx: Context) -> bool:
    progress = next((rank.progress for step in ctx.gang([]) for rank in step.rank_reports), None)
    return ctx.spec.installs and (not progress or progress.metrics.get(INSTALLING) != 0)


def install_again_if_due(ctx: Context) -> None:
    """Between attempts. During a suspension the file, the image behind the tag and the cache may all have changed."""
    status = ctx.status
    last = status.last_failure
    gone = last and last.reason == GONE and last.attempt >= status.gang.first_kept_attempt
    is_due = gone or status.phase == "Suspended" or status.gang.revision != ctx.revision
    if is_due and status.holds("Installed") and not status.outcome:
        drop_condition(ctx, "Installed")
        replace_all_workers(ctx)


def prepared_at(ctx: Context) -> float | None:
    """When the step succeeded, unless it has to run again."""
    ends = [each.last_transition_time for each in ctx.status.conditions if each.type in ("Prepared", "Installed")]
    return max(ends).timestamp() if ends and not ctx.must_prepare else None
