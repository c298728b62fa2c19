import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from paddlecrew_trainer.checkpoint.arrays import LazyState
from paddlecrew_trainer.engines.process_group import NUMBERS_AT_ONCE, ProcessGroup
from paddlecrew_trainer.errors import TrainerError


def on_three_ranks(act, on_sum=lambda: None):
    barrier, parts = threading.Barrier(3, on_sum, timeout=120), [None] * 3

    def run(rank):
        def all_reduce(values):
            parts[rank] = values
            barrier.wait()
            total = sum(parts)
            barrier.wait()
            return total

        return act(ProcessGroup(rank, 3, all_reduce))

    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(run, range(3)))


def test_every_rank_gets_all_values_whatever_their_lengths():
    values = [None, {"text": "é" * 9}, [0.1, 2]]
    assert on_three_ranks(lambda group: group.gather(values[group.rank])) == [values] * 3


def test_every_rank_gets_the_bytes_of_rank_0():
    content = bytes(range(256)) + b"\xff" * 9
    assert on_three_ranks(lambda group: group.broadcast(content[group.rank :])) == [content] * 3


def test_a_long_broadcast_is_summed_a_piece_at_a_time():
    content, sums = bytes(range(251)) * (NUMBERS_AT_ONCE // 10), []
    assert on_three_ranks(lambda group: group.broadcast(content), lambda: sums.append(1)) == [content] * 3
    # The lengths, and four pieces. The ranks meet twice for each.
    assert len(sums) == 2 * 5


@pytest.mark.parametrize("source", [0, 2])
def test_a_state_reaches_every_rank_bit_for_bit_and_is_read_only_as_it_is_taken(source):
    state = {
        "odd": np.arange(3, dtype=np.int8),
        "empty": np.zeros((0, 2)),
        "large": np.random.default_rng(0).random((3, NUMBERS_AT_ONCE), np.float32).T,
        "scalar": np.array(-0.0, np.float32),
    }
    read = []

    def act(group):
        lazy = LazyState(state if group.rank == source else [], lambda name: read.append(name) or state[name])
        for name, array in group.stream(lazy, source):
            assert group.rank != source or name != "odd" or "scalar" not in read
            yield name, array.dtype, array.shape, array.tobytes()

    expected = [(name, array.dtype, array.shape, array.tobytes()) for name, array in state.items()]
    assert on_three_ranks(lambda group: list(act(group))) == [expected] * 3


def test_rank_0_gets_the_records_of_all():
    results = on_three_ranks(lambda group: group.gather_objects({group.rank: (b"x",)}))
    assert results == [[{rank: (b"x",)} for rank in range(3)], [], []]


def test_every_rank_names_a_score_that_one_cannot_send():
    def act(group):
        with pytest.raises(TrainerError, match="holds a Event, which cannot be sent"):
            group.gather_objects(threading.Event() if group.rank == 2 else 0)

    on_three_ranks(act)


def test_the_ranks_keep_talking_while_rank_0_works():
    talked = threading.Event()
    results = on_three_ranks(lambda group: group.on_leader(lambda: talked.wait(120)), talked.set)
    assert results == [True, None, None]


def test_every_rank_gives_the_diagnosis_of_rank_0():
    def fail():
        raise TrainerError("DiskFull", "no space")

    def act(group):
        with pytest.raises(TrainerError) as caught:
            group.on_leader(fail)
        return caught.value.reason

    assert on_three_ranks(act) == ["DiskFull"] * 3
