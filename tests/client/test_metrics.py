import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.client.errors import PaddlecrewError
from paddlecrew.client.metrics.history import parse_history
from paddlecrew.client.metrics.plot import draw, new_figure


def attempt(number, places, **metrics):
    return [json.dumps({"attempt": number}), *(json.dumps(place | {"metrics": metrics}) for place in places)]


@settings(max_examples=50)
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
