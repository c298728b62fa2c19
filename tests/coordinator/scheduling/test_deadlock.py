"""Several jobs on a few nodes, with a scheduler that knows nothing of gangs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.simulation import Simulation

GPU = frozenset(["nvidia.com/gpu"])


class Tenant(Simulation):
    """Each of its pods fills a node. It places none itself."""

    def __init__(self, name, replicas, priority=0, resource=GPU, min_replicas=None):
        trainer = {"replicas": replicas, "gpu": 8, "minReplicas": min_replicas}
        super().__init__(name, trainer=trainer, recovery={"maxRestarts": 0}, activeDeadlineSeconds=600)
        self.granted, self.priority, self.resource = set(), priority, resource

    def pending_reason(self, worker):
        self.change_worker(worker.name, uses=self.resource, lacks=self.resource, priority=self.priority)
        return None if worker.name in self.granted else Diagnosis("InsufficientGpus", "no room")

    def grant(self, *indexes):
        self.granted |= {self.worker(f"trainer-{index}").name for index in indexes}
        return self.settle()

    @property
    def nodes(self):
        return sum(bool(each.node) and not (each.released or each.gone) for each in self.workers.values())


def arrive(*tenants):
    """One a second."""
    for age, tenant in enumerate(tenants):
        tenant.rivals, tenant.now = tenants[0].rivals, tenant.now + age
        tenant.settle()
    for tenant in tenants:
        tenant.now = tenants[-1].now
    return tenants


def wait(tenants, seconds):
    for _ in range(seconds // 5):
        for tenant in tenants:
            tenant.wait(5)
    return [tenant.status.reason for tenant in tenants]


def test_a_lone_job_keeps_what_it_has_and_waits():
    (lone,) = arrive(Tenant("lone", 2))
    assert (lone.grant(0).wait(1000).status.reason, lone.status.attempt, lone.nodes) == ("InsufficientGpus", 0, 1)


def test_the_younger_gives_way_within_seconds_at_no_cost():
    older, younger = both = arrive(Tenant("b", 2), Tenant("a", 2))
    older.grant(0), younger.grant(0)
    assert (wait(both, 5), older.nodes, younger.workers) == (["InsufficientGpus", "GaveWay"], 1, {})
    older.grant(1)
    assert wait(both, 20) == ["", "InsufficientGpus"]
    assert (younger.status.failures, younger.status.restarts, younger.status.gang.gave_way) == ([], 0, None)


def test_priority_outranks_age():
    both = arrive(Tenant("older", 2), Tenant("urgent", 2, priority=10))
    assert wait([tenant.grant(0) for tenant in both], 10) == ["GaveWay", "InsufficientGpus"]


def test_jobs_that_wait_for_different_devices_are_no_rivals():
    both = arrive(Tenant("older", 2), Tenant("younger", 2, resource=frozenset(["amd.com/gpu"])))
    wait([tenant.grant(0) for tenant in both], 1000)
    assert [tenant.status.attempt for tenant in both] == [0, 0]


def test_a_job_that_has_its_minimum_starts_instead():
    both = arrive(Tenant("older", 2), Tenant("younger", 2, min_replicas=1))
    wait([tenant.grant(0) for tenant in both], 10)
    assert (both[1].status.phase, both[1].status.attempt) == ("Running", 0)


def test_giving_way_in_vain_becomes_rare():
    older, younger = both = arrive(Tenant("older", 2), Tenant("younger", 2))
    older.grant(0)
    tend = younger.pending_reason
    younger.pending_reason = lambda worker: tend(worker) if worker.index else tend(worker) and None
    wait(both, 800)
    assert 5 <= younger.status.attempt <= 7


def test_a_job_that_can_never_fit_lets_a_younger_one_in_after_15_minutes():
    huge, small = both = arrive(Tenant("huge", 3), Tenant("small", 1))
    huge.grant(0, 1)
    assert wait(both, 895) == ["InsufficientGpus"] * 2
    assert (wait(both, 10)[0], huge.nodes, small.status.attempt) == ("GaveWay", 0, 0)


def test_two_jobs_that_share_a_quota_do_not_wait_for_ever():
    both = arrive(Tenant("older", 2), Tenant("younger", 2))
    for tenant in both:
        del tenant.workers[tenant.worker("trainer-1").name]
        tenant.obstacle = Diagnosis("QuotaExceeded", "no quota")
        tenant.grant(0)
    assert wait(both, 5) == ["QuotaExceeded", "GaveWay"]


@pytest.mark.parametrize(("lacks", "count"), [(frozenset(), 3), (GPU, None)])
def test_patience_starts_anew_only_once_the_scheduler_has_turned_the_pods_away(lacks, count):
    (tenant,) = arrive(Tenant("job", 2))
    del tenant.workers[tenant.worker("trainer-1").name]
    tenant.obstacle, tenant.status.gang.gave_way = Diagnosis("QuotaExceeded", "no quota"), 3
    tenant.change_worker(tenant.worker("trainer-0").name, lacks=lacks)
    assert tenant.decide().status.gang.gave_way == count


@settings(max_examples=25)
@given(st.lists(st.integers(2, 4), min_size=2, max_size=4), st.randoms(use_true_random=False))
def test_jobs_that_each_fit_all_finish_in_whatever_order_their_pods_are_placed(sizes, random):
    tenants = arrive(*(Tenant(f"job-{at}", size) for at, size in enumerate(sizes)))
    for _ in range(200):
        pending = [(tenant, each) for tenant in tenants for each in tenant.workers.values() if not each.node]
        random.shuffle(pending)
        for tenant, worker in pending[: 4 - sum(tenant.nodes for tenant in tenants)]:
            tenant.grant(worker.index)
        for tenant in tenants:
            for index in range(tenant.status.replicas if tenant.status.phase == "Running" else 0):
                for local in range(8):
                    tenant.exit(f"trainer-{index}", local=local)
        wait(tenants, 5)
        if all(tenant.status.finished for tenant in tenants):
            break
    assert {tenant.status.phase for tenant in tenants} == {"Succeeded"}
