from hypothesis import example, given, settings
from hypothesis import strategies as st

from paddlecrew_state.pace import SHARE, Pace


@settings(derandomize=True, deadline=None, max_examples=60)
@given(step=st.floats(0.001, 5), snapshot=st.floats(0.001, 2), meeting=st.floats(0, 0.05))
@example(step=0.01, snapshot=0.01, meeting=0.0005)
def test_snapshots_take_their_share_of_the_time_and_no_more(step, snapshot, meeting):
    meeting = min(meeting, snapshot / 10)
    pace, done, taken, spent, costs, gaps = Pace(0), 0, 0, 0.0, [], []
    while taken < 100:
        trained, done = (pace.next_step - done) * step, pace.next_step
        spent = meeting + snapshot * pace.is_time_for_snapshot(done, trained, spent)
        taken += spent > meeting
        costs.append(spent)
        gaps.append(trained)
    share = sum(costs[2:]) / (done * step)
    assert min(SHARE / 2, snapshot / step / 2) < share < SHARE * 1.05
    assert max(gaps) <= max(1, step, 2 * meeting / SHARE) * 1.001
