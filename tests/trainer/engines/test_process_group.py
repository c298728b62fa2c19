import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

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
