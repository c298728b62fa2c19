"""No decision changes between a run of the coordinator and the wake-up that it asks for.

Every simulated decision is checked for that. These random walks lead into the states that no scenario has thought of.
"""

import random
from dataclasses import replace

import pytest

from paddlecrew.coordinator.types import BlockedJob, Termination
from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.failure.test_recovery import running
from tests.coordinator.queueing import QueuedSimulation
from tests.coordinator.simulation import LIVE, PROBLEMS

QUOTA = frozenset(["the quota of default"])
WAITS = [None, None, Diagnosis("InsufficientGpus", "no room"), Diagnosis("ImagePullFailed", "cannot pull")]
TERMINATIONS = [
    Termination("Evicted", "was evicted", disruption=True),
    Termination("DeviceError", "could not be started"),
    Termination("OutOfMemory", "ran out of memory"),
]


class Walk(QueuedSimulation):
    def __init__(self, seed):
        self.random = random.Random(seed)
        pick = self.pick
        system = pick(None, None, "kueue", "volcano")
        super().__init__(
            system,
            trainer={
                "replicas": 3,
                "minReplicas": None if system == "kueue" else pick(None, 1, 2),
                "spares": pick(None, 1, 2),
            },
            pserver=pick(None, {}),
            prepare=pick(None, None, None, {"command": ["make"]}),
            recovery={"maxRestarts": 20, "stallSeconds": pick(None, 45, 2000)},
            activeDeadlineSeconds=pick(None, None, 3000),
            ttlSecondsAfterFinished=pick(None, 100),
        )

    def pick(self, *choices):
        return self.random.choice(choices)

    def check_sleep(self, snapshot, decision):
        for share in (self.random.random(), 1):
            super().check_sleep(snapshot, decision, share)

    def step(self):
        self.pick(self.change_cluster, self.break_pod, self.break_pod, self.end_rank, self.run_undisturbed)()
        # Only some news gets through, so that the host also sleeps in the middle of things.
        for _ in range(self.pick(1, 3, 6)):
            for name in list(self.workers):
                for action in (self.tend, self.deliver, self.hear):
                    if self.random.random() < 0.7:
                        action(name)
            self.decide()
            self.decide()
            self.now = self.pick(self.now, self.now + 1, self.now + 7, self.wake_at or self.now)

    def run_undisturbed(self):
        self.wait(self.pick(0, 0, 0, 50, 50, 700))

    def tend(self, name):
        super().tend(name)
        self.change_worker(name, lacks=QUOTA if self.workers[name].waiting else frozenset())

    def change_cluster(self):
        change = self.pick("room", "room", "rival", "size", "suspend", "restart")
        if change == "room":
            self.waits[f"trainer-{self.pick(0, 1, 2, 3)}"] = self.pick(*WAITS)
        elif change == "rival":
            self.rivals["rival"] = self.pick(None, BlockedJob("rival", (0, 0, ""), 0, QUOTA, QUOTA))
        elif change == "size":
            self.edit(trainer={"replicas": self.pick(2, 3, 4), "spares": self.pick(0, 1, 2)})
        elif change == "suspend":
            self.edit(suspend=self.pick(True, False, False))
        else:
            self.restart_host()

    def break_pod(self):
        if not self.agents:
            return
        name, agent = self.pick(*self.agents.items())
        fault = self.pick("end", "kill", "delete", "cut", "lose", "die", "dawdle", "check", "heal", "heal")
        if fault == "end":
            self.end(name, self.pick(*TERMINATIONS))
        elif fault == "kill":
            agent.cut_off = True
            self.change_worker(name, termination=TERMINATIONS[-1])
        elif fault == "delete":
            self.delete(name)
        else:
            agent.cut_off, agent.dawdles = fault in ("cut", "lose", "die"), fault == "dawdle"
            agent.answers_knocks = fault != "die"
            agent.problem = self.pick(*PROBLEMS) if fault == "check" else None
            agent.listens = fault == "heal"
            self.change_worker(name, unreachable=fault == "lose")

    def end_rank(self):
        live = [agent for agent in self.agents.values() if any(rank.state in LIVE for rank in agent.report.ranks)]
        code = self.pick(0, 1, 134, 134)
        for agent in live[:1] if code else live:
            agent.change(0, state="failed" if code else "succeeded", exit_code=code, ended_at=self.now)


@pytest.mark.parametrize("seed", range(30))
def test_time_alone_changes_no_decision_before_its_wake_up(seed):
    walk = Walk(seed)
    for _ in range(30):
        walk.step()


def test_a_job_wakes_to_replace_a_joiner_that_has_fallen_silent():
    sim = running(trainer={"replicas": 2})
    sim.edit(trainer={"replicas": 3})
    sim.decide()
    joiner = sim.worker("trainer-2").name
    sim.tend(joiner)
    sim.hear(joiner)
    sim.agents[joiner].cut_off = True
    assert not sim.wait(590).workers[joiner].deleting
    assert sim.wait(20).workers[joiner].deleting


def test_a_job_wakes_to_judge_a_stall_without_an_agent_that_has_hung_up():
    sim = running(trainer={"replicas": 2}, recovery={"stallSeconds": 45}).wait(40)
    sim.agent("trainer-1").change(0, active_at=sim.now)
    name = sim.settle().worker("trainer-1").name
    sim.agents[name].cut_off = True
    sim.received[name] = replace(sim.received[name], silent_since=sim.now, hung_up=True)
    assert sim.wait(11).status.gang.stopping == "Stall"
