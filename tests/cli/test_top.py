from paddlecrew.cli.display.top import table
from paddlecrew.client.inspection.top import RankUsage

USUAL = RankUsage("trainer", 0, "node", "running", 1, 100, 0.25, 0.05, 0.45, 0.5, 2.0, 10**9, None, None)


def test_a_small_job_has_a_row_for_each_rank_and_no_column_that_is_empty():
    assert table([USUAL, USUAL._replace(rank=1, step_seconds=12.34, loading=None)], everything=False) == (
        [
            ["RANK", "NODE", "STEP", "STEP TIME", "LOADING", "COMPUTING", "WAITING", "CORES", "MEMORY"],
            ["trainer-0", "node", "100", "250 ms", "5%", "45%", "50%", "2.0", "1 GB"],
            ["trainer-1", "node", "100", "12.3 s", "-", "45%", "50%", "2.0", "1 GB"],
        ],
        "",
    )


def test_of_4096_ranks_the_median_and_the_outliers_fill_one_screen():
    ranks = [USUAL._replace(rank=rank, cores=2 + rank % 7 / 100) for rank in range(4096)]
    odd = {3000: {"age": 90}, 77: {"computing": 0.95, "waiting": 0}, 4095: {"memory": 15 * 10**8}}
    for rank, changes in odd.items():
        ranks[rank] = ranks[rank]._replace(**changes)
    rows, left_out = table(ranks, everything=False)
    assert [row[0] for row in rows[1:5]] == ["median trainer", "trainer-3000", "trainer-77", "trainer-4095"]
    assert (len(rows), rows[2][-1]) == (17, "silent for 90s") and "15 of 4,096" in left_out
    assert len(table(ranks, everything=True)[0]) == 4097
