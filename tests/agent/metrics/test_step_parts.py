import random
import time

import pytest

from paddlecrew.agent.metrics.step_parts import StepWindow, Totals


def summary(steps):
    """Each step is its seconds of loading, computing and waiting."""
    window, totals = StepWindow(), Totals(1, 100.0, 0.0, 0.0)
    window.see(totals)
    for loading, computing, waiting in steps:
        totals = Totals(*map(sum, zip(totals, (1, loading + computing + waiting, loading, waiting))))
        window.see(totals)
        window.see(totals._replace(waiting=totals.waiting + 5))
    return window.summary()


def parts(found):
    return [each for half in found.halves for each in half.parts]


def test_an_evaluation_shows_in_the_mean_but_is_no_part_of_a_usual_step():
    found = summary(([(0.01, 0.08, 0.01)] * 39 + [(0.01, 2.08, 0.01)]) * 3)
    assert parts(found) == pytest.approx([0.01, 0.08, 0.01] * 2)
    assert found.mean.computing > 0.12 and found.median == pytest.approx(0.1)


def test_a_loader_whose_workers_deliver_in_bursts_counts_in_full():
    found = summary(([(0, 0.125, 0)] * 3 + [(0.5, 0.125, 0)]) * 20)
    assert parts(found) == pytest.approx([0.125, 0.125, 0] * 2)


def test_the_halves_tell_a_new_state_from_a_lasting_one():
    older, newer = summary([(0, 0.125, 0.125)] * 100 + [(0, 0.25, 0)] * 24).halves
    assert (older.waiting, newer.waiting) == (0.125, 0)


@pytest.mark.parametrize(("steps", "seconds", "halves"), [(15, 60, 0), (16, 60, 2), (95, 0.125, 0), (96, 0.125, 2)])
def test_each_half_needs_both_some_time_and_some_steps(steps, seconds, halves):
    found = summary([(0, seconds, 0)] * steps)
    assert len(found.halves) == halves and found.mean.seconds == seconds


def test_steps_that_have_stopped_tell_nothing_any_more():
    window = StepWindow()
    window.add(Totals(100, 12, 0, 0))
    assert window.is_recent(time.monotonic() + 20) and not window.is_recent(time.monotonic() + 60)


def test_whatever_a_rank_writes_into_its_counters_the_window_stays_small_and_raises_nothing():
    chance, window = random.Random(0), StepWindow()
    for _ in range(3000):
        window.see(Totals(*(chance.choice([-1, 0, 1, 2, 7, 2**62]) for _ in range(4))))
        found = window.summary()
        assert not found or found.median >= 0
    assert len(window._stretches) < 40
