"""Shows a local run on a terminal: the ranks' output scrolls above a table of ranks and a progress bar."""

from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from paddlecrew.api.job import TrainingJob
from paddlecrew.coordinator.text import plain
from paddlecrew.protocol.messages import RankReport

from .job_summary import describe_metrics, share_done
from .run_plain import PlainDisplay

_COLOURS = {"succeeded": "green", "failed": "red", "running": "cyan"}
_ROWS = 10


class LiveDisplay(PlainDisplay):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._live = Live(console=Console(file=stream), redirect_stdout=False, redirect_stderr=False)
        self._live.start()

    def output(self, lines: bytes) -> None:
        self._live.console.out(plain(lines.decode(errors="replace")), end="", highlight=False)

    def _show_progress(self, job: TrainingJob, ranks: dict[str, RankReport]) -> None:
        if ranks:
            self._live.update(Group(Text(), _table(ranks), _bar(job)))

    def close(self) -> None:
        self._live.stop()
        super().close()


def _table(ranks: dict[str, RankReport]) -> Table:
    metrics = Column("METRICS", no_wrap=True, ratio=1)
    table = Table("RANK", "STATE", Column("STEP", justify="right"), metrics, box=None, pad_edge=False, expand=True)
    in_order = sorted(ranks, key=lambda name: (name.partition("-")[0], int(name.partition("-")[2])))
    shown = sorted(in_order, key=lambda name: len(ranks) > _ROWS and ranks[name].state != "failed")[:_ROWS]
    for name in shown:
        rank, progress = ranks[name], ranks[name].progress
        state = f"failed ({rank.exit_code})" if rank.state == "failed" else rank.state
        table.add_row(
            name,
            Text(state, _COLOURS.get(rank.state, "")),
            str(progress.step) if progress and progress.step is not None else "",
            Text(plain(describe_metrics(progress.metrics)) if progress else ""),
        )
    if len(ranks) > _ROWS:
        table.add_row(f"{len(ranks) - _ROWS} more")
    return table


def _bar(job: TrainingJob) -> RenderableType:
    status = job.status
    share = 1 if status.phase == "Succeeded" else share_done(status)
    unknown = share is None and not status.finished
    line = Table.grid(Column(no_wrap=True), Column(ratio=1), Column(no_wrap=True), padding=(0, 1), expand=True)
    summary = status.progress.summary if status.progress else ""
    line.add_row(status.phase, ProgressBar(None if unknown else 1, share or 0), summary or status.ranks.summary)
    return line
