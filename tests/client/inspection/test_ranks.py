import pytest

from paddlecrew.client.errors import ConflictError, InvalidError, NotFoundError
from paddlecrew.client.inspection.ranks import running_ranks
from tests.client.inspection.conftest import jobs_with, pod_of


def places(jobs, role=None, number=None):
    ranks = running_ranks(jobs, "job", role, number)
    return [(rank.name, rank.pod and rank.pod["metadata"]["name"], rank.local) for rank in ranks]


def test_ranks_follow_the_gang_and_not_the_names_of_pods():
    pods = [pod_of("trainer", 1, 10), pod_of("trainer", 1, 9), pod_of("trainer", 3), pod_of("trainer", 4)]
    jobs = jobs_with(pods, "3,1-2", trainer={"replicas": 3, "processes": 2, "spares": 2})
    assert places(jobs)[1:5] == [
        ("trainer-1", "trainer-3-a0", 1),
        ("trainer-2", "trainer-1-a10", 0),
        ("trainer-3", "trainer-1-a10", 1),
        ("trainer-4", None, 0),
    ]
    assert len(places(jobs)) == 6


def test_a_number_alone_means_a_trainer_or_the_step_that_runs():
    pods, spec = [pod_of(role, 0) for role in ("prepare", "pserver", "trainer")], {"pserver": {"replicas": 1}}
    running = jobs_with(pods, **spec)
    assert [name for name, *_ in places(running)] == ["trainer-0", "pserver-0"]
    assert places(running, number=0) == [("trainer-0", "trainer-0-a0", 0)]
    assert places(running, "pserver") == [("pserver-0", "pserver-0-a0", 0)]
    preparing = jobs_with(pods, phase="Preparing", prepare={"command": ["true"]}, **spec)
    assert places(preparing, number=0) == [("prepare-0", "prepare-0-a0", 0)]


@pytest.mark.parametrize(
    ("phase", "role", "number", "kind", "words"),
    [
        ("Pending", None, 0, ConflictError, "its phase is Pending; see `paddlecrew status job`"),
        ("Failed", None, None, ConflictError, "its phase is Failed; see `paddlecrew logs job`"),
        ("Running", None, 2, NotFoundError, "job has no rank 2; its trainer ranks are 0 to 1"),
        ("Running", None, -1, NotFoundError, "job has no rank -1"),
        ("Running", "pserver", 0, NotFoundError, "job runs no pserver now, only trainer"),
        ("Running", "worker", 0, InvalidError, "no role 'worker'"),
    ],
)
def test_a_rank_that_does_not_run_is_refused_with_the_reason(phase, role, number, kind, words):
    with pytest.raises(kind, match=words):
        places(jobs_with([], "0-1", phase), role, number)
