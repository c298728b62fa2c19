import pytest

from paddlecrew_trainer.training.intervals import PeriodicTask


@pytest.mark.parametrize(
    ("pass_seconds", "task_seconds", "passes"), [(1, 1, [1, 10, 19]), (60, 1, range(1, 21)), (0.01, 0.1, range(1, 21))]
)
def test_a_periodic_task_takes_at_most_a_tenth_of_the_time_unless_it_is_negligible(pass_seconds, task_seconds, passes):
    now, done = [0.0], []
    task = PeriodicTask(None, lambda: now[0])
    for number in range(1, 21):
        now[0] += pass_seconds
        if task.is_affordable:
            with task.running():
                now[0] += task_seconds
            done.append(number)
    assert done == list(passes)
