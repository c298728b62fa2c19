import pytest

from paddlecrew_trainer.chores import Chore


@pytest.mark.parametrize(
    ("pass_seconds", "chore_seconds", "passes"), [(1, 1, [1, 10, 19]), (60, 1, range(1, 21)), (0.01, 0.1, range(1, 21))]
)
def test_a_chore_takes_at_most_a_tenth_of_the_time_unless_it_is_negligible(pass_seconds, chore_seconds, passes):
    now, done = [0.0], []
    chore = Chore(None, lambda: now[0])
    for number in range(1, 21):
        now[0] += pass_seconds
        if chore.is_affordable:
            with chore.doing():
                now[0] += chore_seconds
            done.append(number)
    assert done == list(passes)
