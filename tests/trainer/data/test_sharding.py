import numpy as np
from hypothesis import given, seed
from hypothesis import strategies as st

from paddlecrew_trainer.data.sharding import Sharding
from paddlecrew_trainer.training.intervals import MOST_STEPS_APART, SyncSchedule


@seed(1)
@given(samples=st.integers(1, 100), batch_size=st.integers(1, 40), ranks=st.integers(1, 12))
def test_the_ranks_split_each_global_batch_evenly_and_use_every_sample_once(samples, batch_size, ranks):
    order = np.arange(samples)
    shardings = [Sharding(samples, batch_size, rank, ranks) for rank in range(ranks)]
    used = []
    for batch in range(shardings[0].batches):
        shares = [sharding.share(order, batch) for sharding in shardings]
        sizes = [len(share) for share in shares]
        assert sum(sizes) == shardings[0].global_size(batch)
        assert 0 < sizes[0] == max(sizes) <= min(sizes) + 1
        used += sorted(np.concatenate(shares))
    assert used == list(range(samples))


def test_ranks_synchronize_after_the_first_step_and_then_twice_a_second():
    now = [0.0]
    syncs = SyncSchedule(100, lambda: now[0])
    assert syncs.next_step == 101
    gaps = []
    for seconds_a_step in (30, 0.125, 1e-6):
        step = syncs.next_step
        now[0] += seconds_a_step * (step - syncs.last_step)
        gaps.append(syncs.propose_gap(step))
        syncs.advance(step, gaps[-1])
    assert gaps == [1, 4, MOST_STEPS_APART]
