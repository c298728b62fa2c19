import json
import math
import random
from dataclasses import asdict

from paddlecrew.agent.metrics.progress import ProgressFile
from paddlecrew.protocol.messages import MAX_METRICS


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def test_progress_is_the_same_however_its_writes_are_cut(tmp_path):
    generator, path = random.Random(2), tmp_path / "progress"
    for _ in range(100):
        lines = [{"step": step, generator.choice("abc"): generator.random()} for step in range(generator.randint(1, 9))]
        data = generator.choice(["\n", "\r\n", "\n\n"]).join(map(json.dumps, lines)).encode()
        progress, now = ProgressFile(path), 0
        while data:
            size, now = generator.randint(1, 40), now + 1
            append(path, data[:size])
            data = data[size:]
            progress.poll(now, final=not data)
        merged = {name: value for line in lines for name, value in line.items()}
        assert (progress.latest.step, progress.latest.metrics) == (merged.pop("step"), merged)


def test_any_bytes_give_a_small_report_that_is_valid_json(tmp_path):
    generator, progress = random.Random(3), ProgressFile(tmp_path / "progress")
    values = [math.nan, math.inf, -1, 10**400, 1e308, 0.5, True, None, "text", [], {"reason": 3, "message": "\ud800"}]
    for now in range(1, 2000):
        name = generator.choice(["step", "pass", "samples", "loss", "error", "\ud800", "x" * 999, f"metric{now}"])
        noise = [bytes(generator.choices(range(256), k=9)), b"[" * 5000, b"3"]
        line = json.dumps({name: generator.choice(values)}).encode() if now % 4 else generator.choice(noise)
        append(tmp_path / "progress", line + b"\n")
        progress.poll(now)
        reported = [asdict(part) for part in (progress.latest, progress.diagnosis) if part]
        assert len(json.dumps(reported, allow_nan=False, ensure_ascii=False).encode()) < 2000
    assert len(progress.latest.metrics) == MAX_METRICS


def test_a_save_is_told_once_and_only_by_a_length_that_makes_sense(tmp_path):
    progress = ProgressFile(tmp_path / "progress")
    saves = [{"seconds": seconds} for seconds in (2, 0.5, -1, math.nan, math.inf, 10**400, "3", None)] + [{}, [], 7]
    append(tmp_path / "progress", "".join(json.dumps({"save": save}) + "\n" for save in saves).encode())
    progress.poll(1)
    assert (progress.seconds_saved, progress.latest.metrics) == (2.5, {"save": 7})
    progress.poll(2)
    assert progress.seconds_saved == 0


def test_the_rate_comes_from_the_running_count_of_samples(tmp_path):
    progress = ProgressFile(tmp_path / "progress")
    for now in range(1, 60):
        append(tmp_path / "progress", b'{"samples": %d}\n' % (now * 10 if now < 30 else now * 50))
        progress.poll(now)
    assert progress.latest.samples_per_second == 50


def test_steps_that_a_rank_has_timed_are_handed_on_unless_they_make_no_sense(tmp_path):
    progress = ProgressFile(tmp_path / "progress")
    spent = [
        {"steps": 2, "loading": 1, "computing": 2.5, "waiting": 0},
        {"steps": 1, "loading": 1},
        {"steps": "1"},
        [1],
    ]
    (tmp_path / "progress").write_text("".join(json.dumps({"spent": each}) + "\n" for each in spent))
    progress.poll(1)
    assert list(progress.timed_steps) == [(2, 3.5, 1, 0)] and progress.latest is None
