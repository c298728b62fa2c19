"""status.time against a program that keeps its own account."""

import math
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.api.status import ACTIVITIES
from paddlecrew.protocol.messages import Diagnosis, RankProgress, Work
from tests.coordinator.simulation import Simulation

STEP, SAVE, START_UP, STEPS_BETWEEN_SAVES = 2, 3, 7, 10
NO_ROOM = Diagnosis("InsufficientGpus", "no room")


class Training(Simulation):
    """Two ranks, of which the first saves. Their agents' clock is not the host's."""

    def __init__(self, older_agents=False, **spec):
        super().__init__(trainer={"replicas": 2}, recovery={"maxRestarts": 50}, **spec)
        self.older_agents, self.marks, self.work = older_agents, Counter(), None
        self.step = self.saved = self.furthest = 0

    @property
    def clock(self):
        return self.now - 1e9

    def hear(self, name):
        super().hear(name)
        if name in self.agents and not self.agents[name].cut_off:
            self.received[name] = replace(self.received[name], offset=1e9)

    def account(self):
        return self.status.time_at(datetime.fromtimestamp(self.now, UTC)).seconds

    def agrees(self, margin=0.01):
        return self.account() == pytest.approx({name: self.marks[name] for name in ACTIVITIES}, abs=margin)

    def spend(self, activity, seconds):
        self.marks[activity] += seconds
        self.now += seconds

    def start(self, activity, queued=0):
        """Up to the first step."""
        while self.settle().status.phase != "Running":
            if self.status.reason == NO_ROOM.reason:
                self.spend("queued", queued)
                self.waits.clear()
            else:
                self.spend(activity, self.wake_at - self.now)
        self.spend(activity, START_UP + STEP)
        self.step = self.saved + 1
        self.furthest, self.work = max(self.furthest, self.step), Work(self.step, self.clock, self.clock)
        self.publish()
        return self

    def train(self, steps):
        for _ in range(steps):
            self.step += 1
            self.spend("repeated" if self.step <= self.furthest else "training", STEP)
            self.furthest = max(self.furthest, self.step)
            if self.step % STEPS_BETWEEN_SAVES == 0:
                self.save()
        self.publish()
        return self

    def save(self):
        self.spend("saving", SAVE)
        self.saved, self.work = self.step, replace(self.work, saving=self.work.saving + SAVE)

    def publish(self):
        work = None if self.older_agents else replace(self.work, latest_at=self.clock)
        for place, own in (("trainer-0", work), ("trainer-1", work and replace(work, saving=0))):
            self.agent(place).change(0, progress=RankProgress(self.step), active_at=self.clock, work=own)

    def crash(self, noticed_after=0):
        self.spend("recovering", noticed_after)
        self.exit("trainer-1", 1)
        return self.start("recovering")

    def lose_pod(self, queued):
        self.waits["trainer-1"] = NO_ROOM
        self.delete(self.worker("trainer-1").name)
        return self.start("recovering", queued)

    def suspend(self, seconds, saves=False, **changes):
        self.edit(suspend=True)
        for agent in self.agents.values():
            agent.dawdles = saves
        self.settle()
        if saves:
            self.save()
            self.publish()
            for agent in self.agents.values():
                agent.dawdles = False
        assert self.settle().status.phase == "Suspended"
        self.spend("queued", seconds)
        self.edit(suspend=False, **changes)
        return self.start("starting")

    def finish(self, evaluation=0):
        self.spend("training", evaluation)
        self.exit("trainer-0")
        self.exit("trainer-1")
        assert self.settle().status.phase == "Succeeded"


SECONDS = st.integers(0, 50)
EVENTS = st.one_of(
    st.tuples(st.just("train"), st.integers(1, 25)),
    st.tuples(st.sampled_from(["crash", "lose_pod"]), SECONDS),
    st.tuples(st.just("suspend"), SECONDS, st.booleans()),
    st.tuples(st.sampled_from(["restart_host", "settle"])),
)


@settings(max_examples=40)
@given(queued=SECONDS, events=st.lists(EVENTS, max_size=12), evaluation=SECONDS)
def test_each_second_is_booked_as_it_was_spent_however_few_reports_arrive(queued, events, evaluation):
    sim = Training()
    sim.waits["trainer-0"] = NO_ROOM
    sim.start("starting", queued)
    for name, *arguments in events:
        getattr(sim, name)(*arguments)
        assert sum(sim.account().values()) == pytest.approx(sim.marks.total(), abs=0.01)
    sim.train(sim.furthest - sim.step).finish(evaluation)
    assert sim.wait(500).agrees() and not sim.status.timing


NUMBERS = st.one_of(st.floats(), st.floats(8e8 - 50, 8e8 + 500), st.sampled_from([math.nan, math.inf, -math.inf]))
COUNTS = st.one_of(st.integers(-2, 9), st.just(2**53))
WORK = st.builds(Work, COUNTS, NUMBERS, NUMBERS, NUMBERS)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.builds(RankProgress, step=COUNTS, pass_=st.none() | COUNTS), WORK, st.booleans())))
def test_whatever_ranks_report_the_account_adds_up_and_no_part_is_negative(reports):
    sim = Training().start("starting")
    for progress, work, crashes in reports[:8]:
        sim.spend("training", 10)
        sim.agent("trainer-0").change(0, progress=progress, work=work)
        if crashes:
            sim.crash()
        account = sim.settle().account()
        assert min(account.values()) >= 0 and sum(account.values()) == pytest.approx(sim.marks.total(), abs=0.01)


def test_a_job_that_waits_or_pauses_keeps_its_status_while_its_account_goes_on():
    sim = Training()
    sim.waits["trainer-0"] = NO_ROOM
    stored = sim.settle().status
    sim.spend("queued", 86400)
    assert sim.settle().status == stored and sim.agrees()
    stored = sim.start("starting").train(3).settle().status
    sim.spend("training", 20)
    # Each heartbeat gives a slightly different offset between the clocks.
    sim.received = {name: replace(each, offset=each.offset + 0.02) for name, each in sim.received.items()}
    assert sim.decide().status == stored and sim.agrees()


def test_a_stall_is_lost_from_the_last_step_and_not_from_when_it_was_noticed():
    sim = Training().start("starting").train(4)
    sim.wait(1800 - 1)
    assert sim.account()["training"] > 1800
    assert sim.wait(5).status.last_failure.reason == "Stalled"
    assert (sim.account()["training"], sim.account()["recovering"]) == (4 * STEP, 1804)


def test_a_program_that_shows_no_steps_counts_as_training_while_it_runs():
    sim = Training().wait(100)
    sim.exit("trainer-1", 1)
    sim.wait(50).finish()
    assert sim.status.time.useful_share == 1 and sim.status.time.training == 150


def test_steps_that_start_anew_in_a_pass_or_a_fold_are_not_repeated():
    sim = Training().start("starting").settle()
    for pass_, step in ((1, 90), (2, 10), (1, 5), (1, 50)):
        sim.spend("training", 10)
        sim.agent("trainer-0").change(0, progress=RankProgress(step, pass_=pass_), work=Work(1, 0, sim.clock))
        assert sim.settle().agrees()


def test_a_job_that_was_changed_during_a_suspension_repeats_nothing():
    sim = Training().start("starting").train(7).suspend(5, args=["--batch-size=2"]).train(5)
    assert sim.settle().account()["repeated"] == 0


def test_with_older_agents_all_but_saves_is_told_apart():
    sim = Training(older_agents=True).start("starting").settle().train(13).settle().crash(5).settle().train(20)
    sim.finish()
    sim.marks["training"] += sim.marks.pop("saving")
    assert sim.marks["repeated"] and sim.agrees(margin=1)


def forget_account(sim):
    sim.job.status.time = sim.job.status.timing = None
    sim.restart_host()


def test_a_job_of_an_older_operator_gets_an_estimate_and_is_exact_from_then_on():
    sim = Training(older_agents=True)
    sim.waits["trainer-0"] = NO_ROOM
    sim.start("starting", 40).train(5).settle()
    forget_account(sim)
    sim.marks["training"] += sim.marks.pop("starting")
    assert sim.train(1).settle().agrees()
    assert sim.train(1).settle().crash(4).settle().train(8).settle().agrees() and sim.marks["repeated"]


def test_an_upgrade_writes_to_no_job_that_waits_and_its_wait_is_counted_later():
    sim = Training()
    sim.waits["trainer-0"] = NO_ROOM
    sim.settle().spend("queued", 500)
    forget_account(sim)
    stored = sim.status.model_copy(deep=True)
    assert sim.settle().status == stored
    assert sim.start("starting", 40).train(3).settle().agrees() and sim.marks["queued"] == 540


def test_a_job_that_an_older_operator_has_finished_stays_as_it_is():
    sim = Training().start("starting")
    sim.finish()
    forget_account(sim)
    assert sim.settle().status.time_at() is None
