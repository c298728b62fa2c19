"""status.time: books each second of a job's life to one activity.

Time is booked up to `status.timing.since`, and readers add the rest. While ranks train, that is their latest step or
save, since only what happens next shows whether the time after it was training or was lost.
"""

from paddlecrew.api.status import Activity, JobStatus, Time, Timing, shows_steps
from paddlecrew.protocol.messages import Work

from ..context import Context, Member
from .progress import position_of


def open_account(ctx: Context) -> None:
    status = ctx.status
    if not (status.time and status.timing):
        status.time, status.timing = Time(), Timing(activity="starting", since=ctx.moment())
        if status.start_time:
            _estimate_past(ctx, ctx.now - status.start_time.timestamp())


def _estimate_past(ctx: Context, age: float) -> None:
    """For a job that an older operator took up. The deadline's clock tells for how long it was not queued."""
    (time, timing), status, gang = _account(ctx), ctx.status, ctx.status.gang
    active = max(0, min(age, gang.active_seconds + (ctx.now - (gang.active_since or ctx.moment()).timestamp())))
    runs = status.phase == "Running"
    ran = active if status.attempt and gang.revision else max(0, min(active, ctx.now - ctx.since)) * runs
    time.add("queued", max(0, age - active))
    time.add("starting", active - ran)
    time.add("training", ran)
    timing.after_fault = (status.phase == "Restarting" and bool(status.restart_cause)) or None
    if status.progress and shows_steps(status.progress):
        position = position_of(status.progress, gang.furthest or [0, 0])
        timing.furthest, timing.position = max(position, gang.furthest or position), position if runs else None


def book_steps(ctx: Context, trainers: list[Member]) -> None:
    """Reports hold totals, so it does not matter how many of them were missed, or led to no stored status."""
    time, timing = _account(ctx)
    if not (seen := _seen_work(timing, trainers)):
        return
    position, work = seen
    if not timing.position:
        _book(ctx, timing.activity, work.first_at)
        if not timing.furthest:
            # Until now it might have been a program that shows no steps.
            time.add("starting", time.training)
            time.training = 0
        timing.position, timing.after_fault = [0, work.first_step], None
    furthest = timing.furthest or [0, 0]
    repeats = timing.position < furthest
    seconds = _advance(ctx, work.latest_at)
    saving = round(max(0, min(seconds, work.saving - (timing.saving or 0))), 3)
    repeated = round((seconds - saving) * repeats * _repeated_share(timing.position, position, furthest), 3)
    time.add("saving", saving)
    time.add("repeated", repeated)
    time.add("training", seconds - saving - repeated)
    timing.saving = round((timing.saving or 0) + saving, 3) or None
    # Steps that fall back within an attempt are those of another fold or stage.
    timing.position, timing.furthest = position, max(position, furthest) if repeats else position
    if not ctx.status.gang.stopping:
        timing.activity = _kind_of_steps(timing)


def _seen_work(timing: Timing, trainers: list[Member]) -> tuple[list[int], Work] | None:
    """Where the gang stands, and its work on the host's clock. The first ranks report most often, so one leads."""
    ranks = [
        (rank, rank.progress, member.received.offset)
        for member in trainers
        for rank in member.rank_reports
        if member.received and rank.progress and shows_steps(rank.progress)
    ]
    if not ranks:
        return None
    lead, progress, offset = min(ranks, key=lambda each: each[1].inferred)
    position = position_of(progress, timing.furthest or [0, 0])
    if not lead.work:
        # An older agent. Its latest sign of life stands for the step, if there was one.
        at = lead.active_at + offset
        return (position, Work(position[1], at, at)) if position != timing.position else None
    works = [(rank.work, offset) for rank, _, offset in ranks if rank.work]
    return position, Work(
        first_step=lead.work.first_step,
        first_at=min(work.first_at + offset for work, offset in works),
        latest_at=max(work.latest_at + offset for work, offset in works),
        saving=max(work.saving for work, _ in works),
    )


def _repeated_share(start: list[int], end: list[int], furthest: list[int]) -> float:
    """Of the steps between two positions. They are taken to be of equal length."""
    if end <= furthest:
        return 1
    return (furthest[1] - start[1]) / (end[1] - start[1]) if start[1] < furthest[1] <= end[1] else 0


def _kind_of_steps(timing: Timing) -> Activity:
    return "repeated" if timing.position and timing.furthest and timing.position < timing.furthest else "training"


def update_account(ctx: Context, before: JobStatus) -> None:
    """Call it last. The account changes only along with something else, so that it never causes a write."""
    (_, timing), status = _account(ctx), ctx.status
    if status.model_copy(update={"time": before.time, "timing": before.timing}) == before:
        status.time, status.timing = before.time, before.timing
        return
    if status.gang.stopping in ("Fault", "Stall") or status.last_failure != before.last_failure:
        timing.after_fault = True
        if timing.position:
            # All since the latest step is lost, however long it took to notice.
            timing.activity = "recovering"
    if status.attempt != before.attempt:
        timing.position = timing.saving = None
    activity = _activity(status, timing)
    if activity != timing.activity or status.finished:
        _book(ctx, timing.activity, ctx.now)
        timing.activity = activity
    if status.finished:
        status.timing = None
    elif status.phase == "Suspended" or activity == "training":
        timing.after_fault = None


def _activity(status: JobStatus, timing: Timing) -> Activity:
    if not status.gang.active_since:
        return "queued"
    if status.outcome:
        return "saving"
    works = status.phase == "Running" and (timing.position or not timing.furthest)
    if works and not status.gang.stopping:
        return _kind_of_steps(timing)
    if works and status.gang.stopping == "Request":
        return "saving"
    return "recovering" if timing.after_fault else "starting"


def forget_furthest(ctx: Context) -> None:
    _, timing = _account(ctx)
    timing.furthest = timing.furthest and [0, 0]


def _book(ctx: Context, activity: Activity, until: float) -> None:
    _account(ctx)[0].add(activity, _advance(ctx, until))


def _advance(ctx: Context, until: float) -> float:
    """Returns by how many seconds. Neither a rank's word nor another host's clock takes it back, or into the future."""
    _, timing = _account(ctx)
    since = timing.since.timestamp()
    seconds = round(max(0, min(ctx.now, until) - since), 3)
    timing.since = ctx.moment(since + seconds)
    return seconds


def _account(ctx: Context) -> tuple[Time, Timing]:
    assert ctx.status.time and ctx.status.timing
    return ctx.status.time, ctx.status.timing
