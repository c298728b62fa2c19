"""Reads a report within bounds. A rank can use its pod's token, and all tenants share the host's memory."""

import re
from dataclasses import replace
from itertools import islice

from aiohttp.web import HTTPBadRequest
from pydantic import TypeAdapter, ValidationError

from paddlecrew.protocol.curves import LONGEST_SKETCH
from paddlecrew.protocol.messages import (
    MAX_METRIC_NAME,
    MAX_METRICS,
    MAX_WARNINGS,
    Diagnosis,
    Envelope,
    RankProgress,
    RankReport,
)

_MOST_RANKS, _MOST_RESULTS = 256, 8
# A rank sends up to 8 KiB each of its last lines and its stack, and under 1 KiB of numbers and punctuation.
LARGEST_REPORT = _MOST_RANKS * 2**15
_LARGEST_SKELETON = _MOST_RANKS * 2**10
_MOST_QUOTES = _MOST_RANKS * 2**8
_LONGEST_TEXT, _SHORT_TEXT, _LONGEST_NAME = 2**14, 2**10, 64
_LONG_NUMBER = re.compile(rb"\d{40}")
# A heartbeat weighs less, and is kept as it is.
LIGHT = 2**14
# Of the heavier reports of one namespace. A stall of the largest job takes about three quarters of it.
SHARE = 2**26

_envelope = TypeAdapter(Envelope)


def weight_of(body: bytes) -> int:
    """About the memory that it takes once it is read."""
    return len(body) + 32 * body.count(b",")


def parse(body: bytes) -> Envelope:
    if len(body) > LIGHT:
        # Parsing takes many times the size of what stands between the texts.
        pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', _MOST_QUOTES)
        skeleton = b"".join(pieces[::2])
        if len(skeleton) > _LARGEST_SKELETON or _LONG_NUMBER.search(skeleton):
            raise HTTPBadRequest(text=f"the report holds more than {_MOST_RANKS} ranks can have to say")
    try:
        return _envelope.validate_json(body)
    except ValidationError as error:
        count = error.error_count()
        raise HTTPBadRequest(text=str(error)[:_SHORT_TEXT] if count < 10 else f"{count} fields are invalid") from None


def trim(envelope: Envelope, has_room: bool) -> Envelope:
    """Without room every rank keeps its state, but only the first one and the first to fail keep any more."""
    report, ranks = envelope.report, envelope.report.ranks[:_MOST_RANKS]
    size = _LONGEST_TEXT if has_room else _SHORT_TEXT
    culprit = min((rank for rank in ranks if rank.state == "failed"), key=lambda rank: rank.ended_at or 0, default=None)
    report = replace(
        report,
        address=report.address[:_LONGEST_NAME],
        ports=report.ports[: _MOST_RANKS + 1],
        problem=_short(report.problem),
        out_of_reach=report.out_of_reach and [each[:_LONGEST_NAME] for each in report.out_of_reach[:_MOST_RANKS]],
        ranks=[_cut(rank, size) if has_room or rank is ranks[0] or rank is culprit else _bare(rank) for rank in ranks],
        failed_scheduler=report.failed_scheduler and _cut(report.failed_scheduler, size),
    )
    return replace(envelope, report=report, following=envelope.following[:_LONGEST_NAME])


def _cut(rank: RankReport, size: int) -> RankReport:
    if progress := rank.progress:
        metrics = {name[:MAX_METRIC_NAME]: value for name, value in islice(progress.metrics.items(), MAX_METRICS)}
        progress = replace(progress, metrics=metrics, curve=progress.curve[:LONGEST_SKETCH])
    usage = rank.usage
    if usage and usage.steps:
        usage = replace(usage, steps=replace(usage.steps, halves=usage.steps.halves[:2]))
    return replace(
        rank,
        usage=usage,
        log_tail=rank.log_tail[-size:],
        stack=rank.stack and rank.stack[-size:],
        leftover=rank.leftover and rank.leftover[:_LONGEST_NAME],
        diagnosis=_short(rank.diagnosis),
        progress=progress,
        resumed=rank.resumed and replace(rank.resumed, checkpoint=rank.resumed.checkpoint[:_SHORT_TEXT]),
        warnings=[short for warning in rank.warnings[:MAX_WARNINGS] if (short := _short(warning))],
        results=[path[:_SHORT_TEXT] for path in rank.results[:_MOST_RESULTS]],
    )


def _bare(rank: RankReport) -> RankReport:
    """What the verdict rests on."""
    return RankReport(
        rank.state,
        rank.active_at,
        rank.listened,
        rank.ended_at,
        rank.exit_code,
        progress=RankProgress(loss_not_finite=True) if rank.progress and rank.progress.loss_not_finite else None,
        stack=rank.stack and "",
        signal=rank.signal,
        longest_pause=rank.longest_pause,
    )


def _short(told: Diagnosis | None) -> Diagnosis | None:
    return told and Diagnosis(told.reason[:_LONGEST_NAME], told.message[:_SHORT_TEXT], told.retry)
