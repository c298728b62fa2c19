import json

from paddlecrew_trainer.reporting.job_status import Progress


def test_figures_that_come_too_fast_are_merged_into_the_next_line(tmp_path):
    now = [0.0]
    progress = Progress(tmp_path / "progress", lambda: now[0])
    progress.report({"step": 1})
    progress.report({"step": 2, "accuracy": 0.5})
    now[0] = 1
    progress.report({"step": 3, "undefined": float("nan")})
    progress.report({"step": 4})
    progress.flush()
    lines = [json.loads(line) for line in (tmp_path / "progress").read_text().splitlines()]
    assert lines == [{"step": 1}, {"step": 3, "accuracy": 0.5}, {"step": 4}]
