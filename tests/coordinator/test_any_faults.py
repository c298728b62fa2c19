"""The coordinator under arbitrary faults, and reports and orders that come late, twice or never."""

from datetime import UTC, datetime

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from paddlecrew.coordinator.status.indexes import parse_indexes, places_of
from paddlecrew.coordinator.types import BlockedJob, Termination
from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.queueing import QueuedSimulation
from tests.coordinator.simulation import LIVE, PROBLEMS

pick = st.integers(0, 11)


class CheckedSimulation(QueuedSimulation):
    def __init__(self, **spec):
        super().__init__(**spec)
        # By attempt: the trainer ranks that were ordered to run, and those that exited 0 by themselves.
        self.gangs, self.own_zeros, self.own_faults = {}, {}, 0
        # The pods whose nodes have ever ignored a knock.
        self.missed, self.began_at = set(), self.now

    def decide(self):
        before, reports = self.status, self._reports_of_the_gang()
        decision = super().decide()
        after = self.status
        assert {orders.attempt for orders in decision.orders.values()} <= {before.attempt}
        assert before.attempt <= after.attempt and after.restarts <= self.job.spec.recovery.max_restarts
        if before.finished:
            unstamped = {"observed_generation": True, "conditions": {"__all__": {"observed_generation"}}}
            assert after.model_dump(exclude=unstamped) == before.model_dump(exclude=unstamped)
            assert not decision.create
        else:
            account = after.time_at(datetime.fromtimestamp(self.now, UTC)).seconds.values()
            assert min(account) >= 0 and sum(account) == pytest.approx(self.now - self.began_at, abs=0.01)
        if after.failures[-1:] != before.failures[-1:] and not after.failures[-1].disruption:
            self._check_why_it_counts(after.failures[-1], reports)
        for name, orders in decision.orders.items():
            if orders.action == "run":
                assert before.started and not self.received[name].report.problem
                self._check_no_older_rank_runs(orders.attempt)
            if orders.action == "run" and orders.trainers:
                gang = {(peer.address, local) for peer in orders.trainers for local in range(len(peer.ports) - 1)}
                assert self.gangs.setdefault(orders.attempt, gang) == gang
        if after.failures[-1:] != before.failures[-1:] and after.failures[-1].reason == "NodeLost":
            pod = after.failures[-1].pod
            assert self.workers[pod].unreachable or pod in self.missed, "silence alone shows no dead node"
        if before.started and after.attempt == before.attempt:
            assert after.gang.members == before.gang.members or before.phase == "Preparing"
        elif after.started and not before.started:
            members = parse_indexes(after.gang.members)
            assert len(set(members)) == len(members) <= self.job.spec.trainer.replicas
        if before.outcome:
            assert after.outcome.phase == before.outcome.phase and after.ranks == before.ranks
            assert {worker.role for worker in decision.create} <= {"finish"}
            assert after.phase != "Succeeded" or before.outcome.phase == "Succeeded"
        elif (after.outcome or after).phase == "Succeeded":
            assert self.own_zeros[after.attempt] == self.gangs[after.attempt]
        return decision

    def _reports_of_the_gang(self):
        newest_workers = {
            (each.role, each.index): each for each in sorted(self.workers.values(), key=lambda w: w.attempt)
        }
        gang = [each for each in newest_workers.values() if each.role != "prepare"]
        gang = [each for each in gang if each.traits.finishes == bool(self.status.outcome)]
        places = places_of(self.job.spec, self.status)
        names = [each.name for each in gang if each.role != "trainer" or each.index in places]
        reports = [self.received[name].report for name in names if name in self.received]
        return [report for report in reports if report.attempt == self.status.attempt]

    def _check_why_it_counts(self, failure, reports):
        if "got no further" in failure.message:
            assert failure.attempt >= 5
            self.own_faults += 1
        elif "was not ready after" in failure.message:
            self.own_faults += 1
        elif failure.reason in {problem.reason for problem in PROBLEMS}:
            assert not failure.attempt or all(report.problem for report in reports), "one faulty pod fails no job"
            self.own_faults += 1

    def _check_no_older_rank_runs(self, attempt):
        for name, agent in self.agents.items():
            if agent.report.attempt < attempt and any(rank.state in LIVE for rank in agent.report.ranks):
                assert agent.cut_off or self.workers[name].deleting, "only a pod that was given up may run on"

    def finish(self, name, local, code):
        agent = self.agents[name]
        agent.change(local, state="failed" if code else "succeeded", exit_code=code, ended_at=self.now)
        self.own_faults += bool(code)
        if not code and agent.role == "trainer":
            self.own_zeros.setdefault(agent.report.attempt, set()).add((name, local))

    def running_ranks(self):
        agents = self.agents.items()
        return [
            (name, at) for name, agent in agents for at, rank in enumerate(agent.report.ranks) if rank.state in LIVE
        ]


class Faults(RuleBasedStateMachine):
    sim = None

    @initialize(
        pserver=st.booleans(),
        prepare=st.booleans(),
        finish=st.booleans(),
        pip=st.sampled_from([None, None, ["visualdl"]]),
        elastic=st.booleans(),
        spares=st.sampled_from([None, None, 1, 2]),
        restarts=st.integers(0, 3),
        system=st.sampled_from([None, None, "kueue", "kueue", "volcano"]),
    )
    def start(self, pserver, prepare, finish, pip, elastic, spares, restarts, system):
        elastic = elastic and system != "kueue"
        self.sim = CheckedSimulation(
            system=system,
            trainer={"replicas": 2, "processes": 2, "minReplicas": 1 if elastic else None, "spares": spares},
            pserver={} if pserver else None,
            prepare={"command": ["make"]} if prepare else None,
            finish={"command": ["notify"]} if finish else None,
            pip=pip,
            recovery={"maxRestarts": restarts},
        ).settle()
        self.sent = []

    def one_of(self, names, which):
        return [sorted(names)[which % len(names)]] if names else []

    @rule(which=pick, code=st.sampled_from([0, 0, 0, 1, 134]))
    def a_rank_exits(self, which, code):
        for name, local in self.one_of(self.sim.running_ranks(), which):
            self.sim.finish(name, local, code)

    @rule(which=pick)
    def all_ranks_but_one_succeed(self, which):
        ranks = self.sim.running_ranks()
        for name, local in set(ranks) - set(self.one_of(ranks, which)):
            self.sim.finish(name, local, 0)

    @rule(which=pick, fault=st.sampled_from(["delete", "evict", "kill", "cut", "lose", "die", "dawdle", "heal"]))
    def a_pod_has_a_fault(self, which, fault):
        for name in self.one_of(self.sim.agents, which):
            agent = self.sim.agents[name]
            if fault == "delete":
                self.sim.delete(name)
            elif fault in ("evict", "kill"):
                self.sim.end(name, Termination(fault, "ended", disruption=fault == "evict"))
                self.sim.own_faults += fault == "kill"
            else:
                agent.cut_off, agent.dawdles = fault in ("cut", "lose", "die"), fault == "dawdle"
                agent.answers_knocks = fault != "die"
                self.sim.missed |= {name} if fault == "die" else set()
                self.sim.change_worker(name, unreachable=fault == "lose")

    @rule(
        place=st.sampled_from(["trainer-0", "trainer-1", "trainer-2", "pserver-0", "prepare-0", "finish-0"]),
        problem=st.sampled_from(PROBLEMS),
        count=st.integers(1, 3),
    )
    def the_next_pods_of_a_place_will_be_faulty(self, place, problem, count):
        self.sim.problems[place] = [problem] * count

    @rule(which=pick, problem=st.sampled_from(PROBLEMS))
    def a_pod_will_fail_its_next_check(self, which, problem):
        for name in self.one_of(self.sim.agents, which):
            self.sim.agents[name].problem = problem

    @rule(index=st.integers(0, 3), full=st.booleans())
    def room_comes_or_goes(self, index, full):
        self.sim.waits[f"trainer-{index}"] = Diagnosis("InsufficientGpus", "no room") if full else None

    @rule(full=st.booleans(), preempts=st.booleans())
    def the_queue_changes(self, full, preempts):
        self.sim.full = full
        if preempts:
            self.sim.preempt()

    @rule(present=st.booleans())
    def an_older_rival_comes_or_goes(self, present):
        everything = frozenset(["the quota of default"])
        self.sim.rivals["rival"] = BlockedJob("rival", (0, 0, ""), 0, everything, everything) if present else None
        for name, worker in self.sim.workers.items():
            self.sim.change_worker(name, lacks=everything if worker.waiting else frozenset())

    @rule(suspend=st.booleans(), replicas=st.integers(1, 3))
    def the_user_edits(self, suspend, replicas):
        self.sim.edit(suspend=suspend, trainer={"replicas": replicas})

    @rule(spares=st.integers(0, 2))
    def the_user_changes_the_spares(self, spares):
        self.sim.edit(trainer={"spares": spares})

    @rule(which=pick, action=st.sampled_from(["hear", "deliver", "tend"]))
    def one_message_gets_through(self, which, action):
        for name in self.one_of(self.sim.workers, which):
            getattr(self.sim, action)(name)
            self.sent += [(name, self.sim.received[name])] if name in self.sim.received else []

    @rule(which=pick)
    def an_old_report_is_the_first_that_a_new_host_gets(self, which):
        self.sim.restart_host()
        for name, received in self.sent[-1 - which :][:1]:
            if name in self.sim.workers:
                self.sim.received[name] = received

    @rule(seconds=st.sampled_from([0, 0, 1, 11, 70, 700]))
    def the_host_decides(self, seconds):
        self.sim.now += seconds
        self.sim.decide()

    @rule(seconds=st.sampled_from([0, 3, 15]))
    def things_take_their_course(self, seconds):
        self.sim.wait(seconds)

    @invariant()
    def only_the_jobs_own_faults_count(self):
        status = self.sim.status
        assert status.restarts + (status.phase == "Failed") <= self.sim.own_faults
        assert status.phase != "Failed" or not status.failures[-1].disruption

    def teardown(self):
        """Once the faults stop, the job ends and lets go of everything."""
        if not (sim := self.sim):
            return
        sim.waits.clear()
        sim.problems.clear()
        sim.full = False
        sim.edit(suspend=False)
        for name, agent in sim.agents.items():
            agent.cut_off, agent.dawdles, agent.problem, agent.answers_knocks = False, False, None, True
            sim.change_worker(name, unreachable=False)
        for _ in range(7):
            for name, local in sim.wait(130).running_ranks():
                sim.finish(name, local, 0)
        assert sim.wait(130).status.finished
        assert sim.agents == {} and sim.reserved == set()


TestFaults = Faults.TestCase
TestFaults.settings = settings(max_examples=150, stateful_step_count=40)
