import json
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.client import volume_logs
from paddlecrew.client.errors import PaddlecrewError
from paddlecrew.client.history import parse_history
from paddlecrew.client.loglines import Wish
from paddlecrew.client.outputs import Folder
from paddlecrew.client.plotting import draw, new_figure
from paddlecrew.client.pod_logs import Cursor
from paddlecrew.client.volume_logs import Splitter
from tests.volume.harness import LocalVolume, fill

quick = settings(derandomize=True, deadline=None, max_examples=50)


def attempt(number, places, **metrics):
    return [json.dumps({"attempt": number}), *(json.dumps(place | {"metrics": metrics}) for place in places)]


@quick
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 10)), min_size=1, max_size=5), st.text())
def test_each_step_has_the_value_of_the_last_attempt_that_kept_it(runs, noise):
    lines, expected = [], {}
    for number, (start, length) in enumerate(runs):
        steps = range(start, start + length)
        lines += [*attempt(number, [{"step": step} for step in steps], loss=number), '{"step": 3, "metr', noise]
        expected = {step: value for step, value in expected.items() if step < start} | dict.fromkeys(steps, number)
    assert parse_history(lines).curves == {"loss": sorted(expected.items())}


def test_a_test_result_from_after_the_checkpoint_is_lost_with_its_attempt():
    lines = attempt(0, [{"step": 5}, {"step": 9}], accuracy=1) + attempt(1, [{"step": 6}], loss=2)
    assert parse_history(lines).curves == {"accuracy": [(5, 1)], "loss": [(6, 2)]}


@pytest.mark.parametrize(("axis", "positions"), [("pass", [1, 2]), ("line", [1, 2, 3, 4])])
def test_a_program_without_steps_is_drawn_by_its_passes_or_its_lines(axis, positions):
    history = parse_history(2 * attempt(0, [{axis: 1}, {axis: 2}], loss=1))
    assert (history.axis, [position for position, _ in history.curves["loss"]]) == (axis, positions)


def test_a_figure_has_a_panel_for_each_metric_and_takes_any_name_as_text():
    history = parse_history(attempt(0, [{"step": step} for step in range(400)], **{"loss": 1, "$\\nope$": 2}))
    figure = new_figure()
    draw(figure, {"a": history, "b": parse_history([])}, ())
    assert [axes.get_title() for axes in figure.axes] == ["loss", "$\\nope$"]
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(PaddlecrewError, match="no metric los was reported; there are loss"):
        draw(figure, {"a": history}, ["los"])


def test_without_matplotlib_a_plot_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(PaddlecrewError, match=r"paddlecrew\[plot\]"):
        new_figure()


@quick
@given(st.lists(st.sampled_from(["a", "数", "\n", "\r"])).map("".join), st.integers(1, 5))
def test_a_log_gives_the_same_lines_however_it_is_cut(text, size):
    splitter, data = Splitter(), text.encode()
    lines = [line for at in range(0, len(data), size) for line in splitter.feed(data[at : at + size])]
    assert lines + splitter.flush() == text.splitlines()


@quick
@given(st.lists(st.integers(10, 35)).map(sorted), st.lists(st.integers(0, 20)).map(sorted))
def test_a_pods_log_that_is_read_again_from_a_whole_second_repeats_and_loses_nothing(times, cuts):
    log = [f"2027-01-01T00:00:0{time / 10}Z line {number}\n".encode() for number, time in enumerate(times)]
    cursor, read = Cursor(), []
    for end in [*cuts, len(log)]:
        read += cursor.fresh(line for line in log[:end] if line[:19] >= cursor.stamp[:19])
    assert read == log


@pytest.mark.parametrize("time", ["01T23:00:05.5Z", "02T07:00:05.5+08:00", "01T19:30:05.5-03:30"])
def test_a_pods_log_goes_on_from_the_same_moment_in_any_zone_of_its_node(time):
    cursor = Cursor()
    list(cursor.fresh([f"2027-01-{time} line\n".encode()]))
    assert cursor.stamp == b"2027-01-01T23:00:05.5"


def test_the_end_of_a_log_is_read_even_if_the_volume_still_lists_its_earlier_size(tmp_path, monkeypatch):
    volume = LocalVolume(fill(tmp_path / "volume", {"run/logs/trainer-0/log.txt": b"first\nlast\n"}))
    monkeypatch.setattr(volume_logs, "open_data", lambda *_: closing(volume))
    monkeypatch.setattr(volume_logs, "_sizes", lambda *_: {"trainer-0": 0})
    jobs, wish = SimpleNamespace(connection=None), Wish(None, None, None, False)
    assert [line.text for line in volume_logs.volume_logs(jobs, Folder("", "run"), wish, None)] == ["first", "last"]
