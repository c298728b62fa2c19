"""A host and its agents in memory, on a clock that tests move."""

from dataclasses import replace

from paddlecrew.api.job import TrainingJob
from paddlecrew.coordinator.decide import decide
from paddlecrew.coordinator.types import ReceivedReport, Snapshot
from paddlecrew.protocol.messages import Diagnosis, RankReport, Report
from tests.jobs import job

LIVE = ("running", "idle")
PROBLEMS = [
    Diagnosis("VolumeNotWritable", "could not use the output folder", retry=False),
    Diagnosis("MissingData", "the volume lacks vocab.txt", retry=False),
    Diagnosis("RequirementsFailed", "they were installed for another platform", retry=False),
    Diagnosis("DiskFull", "could not write"),
    Diagnosis("RequirementsGone", "the packages are gone"),
]


class Agent:
    """Does what the real one does, at once unless it is told to dawdle."""

    def __init__(self, name, role, processes):
        self.role, self.processes = role, processes
        self.report, self.orders = Report(address=name), None
        self.cut_off = self.dawdles = self.exited = False
        # Whether its node answers the knocks of spares, and whether it is of a version that knocks.
        self.answers_knocks = self.knocks = True
        self.problem, self.stacks, self.standstills, self.listens = None, {}, {}, True

    def obey(self, orders, now):
        self.orders, report = orders, self.report
        if orders.attempt < report.attempt:
            return
        if report.attempt >= 0 and (orders.attempt > report.attempt or orders.action in ("stop", "exit")):
            self.stop(now, orders.stacks)
        halted = self.report.state == "halted" or report.attempt < 0
        if orders.action == "exit":
            self.exited = halted
        elif orders.attempt > report.attempt and halted and not report.leaving_at:
            self.report = Report(report.address, orders.attempt, list(range(self.processes + 1)), self.problem)
        elif orders.action == "run" and not report.ranks and report.state == "active":
            rank = RankReport("running", active_at=now, listened=self.role == "pserver" and self.listens)
            self.report, self.ran_with = replace(report, ranks=[rank] * self.processes), orders
        elif orders.action == "hold":
            for local in (local for local, rank in enumerate(report.ranks) if rank.state in LIVE):
                found = (self.stacks.get(local, ""), self.standstills.get(local)) if orders.stacks else (None, None)
                self.change(local, stack=found[0], standstill=found[1])

    def hang(self):
        self.report = replace(self.report, state="stuck")

    def stop(self, now, stacks=False):
        if self.report.state == "stuck":
            return
        for local, rank in enumerate(self.report.ranks):
            if rank.state in LIVE:
                self.change(local, state="stopped", ended_at=now, stack=self.stacks.get(local, "") if stacks else None)
        self.report = replace(self.report, state="stopping" if self.dawdles else "halted")

    def change(self, local, **fields):
        ranks = list(self.report.ranks)
        ranks[local] = replace(ranks[local], **fields)
        self.report = replace(self.report, ranks=ranks)


class Simulation:
    def __init__(self, name="job", **spec):
        resource = job(name, **spec)
        resource["metadata"]["uid"] = f"0123456789{name}"
        self.job = TrainingJob.model_validate(resource)
        self.now, self.listening_since = 1_800_000_000.0, 0
        self.workers, self.received, self.agents, self.orders = {}, {}, {}, {}
        self.obstacle, self.waits, self.deleted, self.created = None, {}, False, []
        self.wake_at, self.rivals, self.neighbours = None, {}, []
        # By place, what its next pods will report, in turn.
        self.problems = {}

    @property
    def status(self):
        return self.job.status

    def worker(self, place):
        role, _, index = place.partition("-")
        matching = [each for each in self.workers.values() if (each.role, each.index) == (role, int(index))]
        return max(matching, key=lambda each: each.attempt)

    def agent(self, place):
        return self.agents[self.worker(place).name]

    def land_replacements_on(self, node):
        tend = self.tend
        self.tend = lambda name: (tend(name), "-a" in name and self.change_worker(name, node=node))

    def change_worker(self, name, **fields):
        self.workers[name] = replace(self.workers[name], **fields)

    def edit(self, **spec):
        resource = self.job.to_json()
        for name, value in spec.items():
            resource["spec"][name] = resource["spec"].get(name, {}) | value if isinstance(value, dict) else value
        resource["metadata"]["generation"] += 1
        self.job = TrainingJob.model_validate(resource)

    def exit(self, place, code=0, local=0, **fields):
        state = "failed" if code else "succeeded"
        self.agent(place).change(local, state=state, exit_code=code, ended_at=self.now, **fields)

    def end(self, name, termination):
        self.agents.pop(name, None)
        self.change_worker(name, termination=termination, released=True)

    def kill_node_of(self, name):
        """Kubernetes has yet to notice."""
        for each, agent in self.agents.items():
            if self.workers[each].node == self.workers[name].node:
                agent.cut_off, agent.answers_knocks = True, False

    def delete(self, name):
        self.change_worker(name, deleting=True)
        if agent := self.agents.get(name):
            agent.report = replace(agent.report, leaving_at=agent.report.leaving_at or self.now)
            agent.stop(self.now)

    def restart_host(self):
        self.received, self.orders, self.listening_since = {}, {}, self.now
        self.workers = {name: worker for name, worker in self.workers.items() if not worker.gone}

    def decide(self):
        snapshot = Snapshot(self.job, self.workers, self.received, self.now, self.listening_since, self.obstacle)
        jobs = [each.job for each in (self, *self.neighbours)]
        snapshot = replace(snapshot, rivals=list(filter(None, self.rivals.values())), jobs=jobs)
        decision = decide(snapshot)
        self.check_sleep(snapshot, decision)
        self.rivals[self.job.key] = decision.blocked
        # Through JSON, as on a cluster.
        self.job = TrainingJob.model_validate(self.job.to_json() | {"status": decision.status.to_json()})
        self.orders, self.wake_at, self.deleted = decision.orders, decision.wake_at, decision.delete_job
        for worker in decision.remove:
            if worker.gone:
                del self.workers[worker.name]
                self.received.pop(worker.name, None)
            else:
                self.delete(worker.name)
        for worker in [] if self.obstacle else decision.create:
            assert worker.name not in self.workers
            self.workers[worker.name] = replace(worker, created_at=self.now)
            self.created.append(worker.name)
        return decision

    def check_sleep(self, snapshot, decision, share=1):
        """Time alone changes nothing before the wake-up. A new status is news, and makes a host decide at once."""
        if decision.status == snapshot.job.status:
            sleep = (decision.wake_at or snapshot.now + 10**7) - snapshot.now
            later = decide(replace(snapshot, now=snapshot.now + max(sleep * share - 0.001, 0)))
            assert replace(later, wake_at=None) == replace(decision, wake_at=None), f"overslept in {sleep} s"

    def tend(self, name):
        """What the scheduler and the kubelet do for a worker."""
        worker, agent = self.workers[name], self.agents.get(name)
        if worker.deleting and (not agent or (agent.report.state == "halted" and not agent.cut_off)):
            self.agents.pop(name, None)
            self.change_worker(name, gone=True)
        elif agent and agent.exited:
            del self.agents[name]
            self.change_worker(name, released=True)
        elif not (agent or worker.released):
            if wait := self.pending_reason(worker):
                self.change_worker(name, waiting=wait)
            else:
                node = f"node-{len(self.created) - self.created[::-1].index(name)}"
                self.change_worker(
                    name, waiting=None, lacks=frozenset(), node=node, scheduled_at=self.now, started_at=self.now
                )
                self.agents[name] = Agent(name, worker.role, self.job.spec.processes_of(worker.role))
                if problems := self.problems.get(f"{worker.role}-{worker.index}"):
                    self.agents[name].problem = problems.pop(0)

    def pending_reason(self, worker):
        return self.waits.get(f"{worker.role}-{worker.index}")

    def hear(self, name):
        agent, before = self.agents.get(name), self.received.get(name)
        if not agent or agent.cut_off:
            if before and before.silent_since is None:
                self.received[name] = replace(before, silent_since=self.now, hung_up=not agent)
            return
        key = agent.orders.key if agent.orders else ""
        watched = (agent.orders and agent.orders.watch) or []
        silent = [each for each in watched if each in self.agents and not self.agents[each].answers_knocks]
        report = replace(agent.report, out_of_reach=silent if agent.knocks else None)
        self.received[name] = ReceivedReport(report, self.now, 0, key)

    def deliver(self, name):
        agent = self.agents.get(name)
        if agent and not agent.cut_off and (orders := self.orders.get(name, agent.orders)):
            agent.obey(orders, self.now)

    def settle(self):
        """Runs until nothing more happens without time passing."""
        for _ in range(40):
            before = self._state()
            for name in list(self.workers):
                self.hear(name)
            self.decide()
            for name in list(self.workers):
                self.tend(name)
                self.deliver(name)
            if self._state() == before:
                return self
        raise AssertionError(f"the coordinator loops: {self.status}")

    def wait(self, seconds):
        """Decides only when the coordinator has asked for it, so a forgotten timer shows."""
        until = self.now + seconds
        self.settle()
        while self.wake_at is not None and self.wake_at <= until:
            self.now = self.wake_at
            self.settle()
        self.now = until
        return self

    def _state(self):
        agents = {name: (agent.report, agent.exited, agent.orders) for name, agent in self.agents.items()}
        return self.status, dict(self.workers), dict(self.received), agents
