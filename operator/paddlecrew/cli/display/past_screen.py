"""The status of a job that is gone: its last screen, its labels, and the final and best value of each metric."""

from rich.console import Console

from paddlecrew.client.jobs.past_run import PastRun

from .files import shown
from .job_summary import describe_labels
from .printing import note, print_table
from .status_screen import screen


def print_past_screen(run: PastRun) -> None:
    note(f"The job is gone. This is what {shown(run.folder)} on the volume remembers.")
    console = Console()
    console.print(screen(run, [], console.width, None), soft_wrap=True)
    if labels := describe_labels(run):
        print(f"\nLabels    {shown(labels)}")
    if run.metrics:
        print()
        rows = [
            [shown(name), *map(_figure, (each.final, each.best, each.lowest, each.highest))]
            for name, each in run.metrics.items()
        ]
        print_table([["METRIC", "FINAL", "BEST", "LOWEST", "HIGHEST"], *rows])


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.5g}"
