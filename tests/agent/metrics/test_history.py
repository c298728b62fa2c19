import json
import os
import random

import pytest

from paddlecrew.agent.metrics.history import History, LossCurve
from paddlecrew.agent.metrics.progress import Eta
from paddlecrew.protocol import curves
from tests.agent.harness import program, until


def records(folder):
    return [json.loads(line) for line in (folder / "progress.jsonl").read_text().split("\n") if line]


def test_the_history_on_the_volume_spans_attempts_and_is_whole_when_the_agent_has_halted(start):
    pod = start(program("for step in range(attempt + 1, attempt + 4): report(step=step, loss=1 / step, note='x')"))
    assert pod.run(0).ended()["progress"]["curve"] == "loss=1:1 2:0.5 3:0.3333"
    pod.run(1).ended()
    pod.order("stop", 1)
    until(lambda: pod.report["state"] == "halted")
    found = records(pod.output / "logs/trainer-0")
    assert [each.get("step", each) for each in found] == [{"attempt": 0}, 1, 2, 3, {"attempt": 1}, 2, 3, 4]
    assert found[-1]["metrics"] == {"loss": 0.25}


def test_a_history_that_hangs_holds_up_neither_progress_nor_the_ranks_end(start, tmp_path):
    (tmp_path / "data/out/logs/trainer-0").mkdir(parents=True)
    os.mkfifo(tmp_path / "data/out/logs/trainer-0/progress.jsonl")
    pod = start(program("report(step=1, loss=2); wait_for('go'); report(step=2, loss=1)")).run()
    until(lambda: pod.report["ranks"][0]["progress"])
    (pod.output / "go").touch()
    assert pod.rank("succeeded")["progress"]["step"] == 2


def test_a_long_history_is_thinned_but_keeps_each_rare_metric_and_the_last_line(tmp_path):
    history = History(tmp_path, 0, lambda: None)
    history.finish()
    for step in range(1, 100_004):
        history.add(step, None, {"loss": 1.0, **({"accuracy": 0.5} if step % 997 == 0 else {})})
        if step % 2000 == 0:
            until(lambda: history.written)
    history.finish()
    until(lambda: history.written)
    kept = records(tmp_path)[1:]
    assert len(kept) < 6000 and kept[-1]["step"] == 100_003
    assert sum("accuracy" in each["metrics"] for each in kept) == 100


def test_a_sketch_is_short_goes_forward_keeps_its_end_and_reads_back():
    generator = random.Random(5)
    for _ in range(100):
        curve, step = LossCurve(), 0
        for _ in range(generator.randint(1, 900)):
            step = max(0, step + generator.choice([1, 1, 1, 7, 0, 500, -3]))
            curve.add(step, None, {"accuracy": 1.0, "a=b loss": generator.choice([0.0, -2.5, 1e-9, 3e20, 1234.0])})
        metric, points = curves.decode(curve.sketch())
        positions = [position for position, _ in points]
        assert (metric, positions[-1]) == ("a=b loss", step)
        assert len(points) <= curves.SKETCH_POINTS and positions == sorted(set(positions))
        assert curves.encode(metric, points) == curve.sketch()


def test_steps_that_start_anew_in_each_pass_are_laid_end_to_end():
    odometer = curves.Odometer()
    assert [odometer.advance(pass_, step) for pass_ in (1, 2, 3) for step in (0, 1, 2)] == list(range(9))


def test_the_time_left_follows_the_pace_since_the_attempt_began():
    by_steps, by_passes = Eta(None), Eta(10)
    assert by_steps.seconds_left({"step": 500, "steps": 1000}, 100) is None
    assert by_steps.seconds_left({"step": 600, "steps": 1000}, 110) == pytest.approx(40)
    left = [by_passes.seconds_left({"pass_": pass_}, now) for pass_, now in ((1, 0), (1, 5), (2, 10), (2, 14))]
    assert left == [None, None, pytest.approx(90), pytest.approx(86)]
