from datetime import UTC, datetime, timedelta

import pytest

from paddlecrew.api.status import Time
from paddlecrew.cli.display.status_screen import draw_curve, screen
from paddlecrew.client.jobs.resource import parse_job
from paddlecrew.manifests.labels import INDEX, ROLE
from tests.jobs import job

MESSAGE = "trainer 5 on node gpu-7 ran out of GPU memory (exit code 1): [bold]Out of memory; lower the batch size. " * 2


def troubled(ranks, phase):
    failure = {"attempt": 0, "role": "trainer", "rank": 1, "reason": "GpuOutOfMemory", "message": MESSAGE}
    failure |= {"time": "2027-01-01T00:00:00Z", "logTail": "\n".join(f"\x1b[31mline {n} {'x' * 99}" for n in range(30))}
    progress = {
        "step": 400,
        "steps": 1000,
        "secondsLeft": 4000,
        "summary": "step 400/1000",
        "curve": "loss=1:2.5 400:0.25",
    }
    counts = {
        "total": ranks,
        "failed": 1,
        "failedIndexes": "1",
        "runningIndexes": f"0,2-{ranks - 1}",
        "summary": "some",
    }
    status = {"phase": phase, "message": MESSAGE if phase == "Failed" else "", "ranks": counts, "failures": [failure]}
    metrics = {f"metric_number_{n}": 0.123456 for n in range(16)}
    return parse_job(job(volume={}) | {"status": status | {"progress": progress | {"metrics": metrics}}})


@pytest.mark.parametrize("ranks", [2, 16, 17, 512, 4096])
@pytest.mark.parametrize("phase", ["Running", "Failed"])
def test_any_job_fits_one_small_screen_with_its_failed_rank_and_diagnosis(ranks, phase):
    text = screen(troubled(ranks, phase), [], 80, 23).plain
    assert len(text.splitlines()) <= 23 and max(map(len, text.splitlines())) <= 80
    assert "✗" in text and "[bold]Out of memory" in " ".join(text.split()) and "\x1b" not in text
    assert "40%" in text and "logs job --rank 1" in text
    assert ("about 1h6m left" in text, "2.5 ┤" in text) == (True, True) if phase == "Running" else "line 29" in text


@pytest.mark.parametrize("phase", ["Running", "Failed"])
def test_a_full_account_fits_the_smallest_screen_of_the_largest_job(phase):
    large = troubled(4096, phase)
    large.status.time = Time(queued=720, starting=9, training=3400, saving=200, recovering=33, repeated=410)
    lines = screen(large, [], 80, 23).plain.splitlines()
    assert len(lines) <= 23 and "          repeated 6m50s, and also queued 12m" in lines


@pytest.mark.parametrize(
    ("timing", "shown"),
    [
        ({"activity": "training", "furthest": [0, 9]}, "Time 99% useful: starting 9s, training 1h, and also queued 2h"),
        ({"activity": "training"}, "Time starting 9s, running 1h with no step seen, and also queued 2h"),
        ({"activity": "queued"}, "Time starting 9s, and also queued 3h"),
    ],
)
def test_the_screen_carries_the_account_on_to_now_and_gives_a_share_once_there_are_steps(timing, shown):
    since = {"since": (datetime.now(UTC) - timedelta(hours=1)).isoformat()}
    status = {"time": {"queued": 7200, "starting": 9, "saving": 0.1}, "timing": timing | since}
    assert " ".join(screen(parse_job(job() | {"status": status}), [], 80, 23).plain.split()).endswith(shown)


def test_a_falling_curve_runs_from_the_top_left_to_the_bottom_right():
    assert draw_curve([(0, 1.0), (10, 0.0)], 4, 2) == ["⠑⢄  ", "  ⠑⢄"]
    assert draw_curve([(0, 1.0), (10, 1.0)], 2, 1) == ["⠤⠤"]


def test_the_screen_tells_the_spare_and_the_ranks_of_a_pod_that_was_one():
    status = {"gang": {"members": "2,1", "places": "2,1"}, "ranks": {"total": 8}, "spares": {"message": "No room."}}
    pods = [
        {"metadata": {"labels": {ROLE: "trainer", INDEX: str(index)}}, "spec": {}, "status": {"phase": "Running"}}
        for index in range(3)
    ]
    text = screen(parse_job(job(trainer={"replicas": 2, "spares": 1}) | {"status": status}), pods, 80, 23).plain
    shown = "trainer-0 Running spare trainer-1 Running trainer-2 Running ranks 0-3 Spares 0 of 1 ready; No room."
    assert shown in " ".join(text.split())
