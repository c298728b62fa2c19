"""The simulation with a queue that treats groups as Kueue or a gang scheduler does."""

from paddlecrew.api.spec import KUEUE_LABEL
from paddlecrew.coordinator.types import Termination
from paddlecrew.protocol.messages import Diagnosis
from tests.coordinator.simulation import Simulation


class QueuedSimulation(Simulation):
    def __init__(self, system="kueue", **spec):
        super().__init__(scheduling={"gang": system} if system == "volcano" else None, **spec)
        self.job.metadata.labels = {KUEUE_LABEL: "research"} if system == "kueue" else None
        # Groups that hold quota, and those that will never be admitted again.
        self.reserved, self.closed, self.full = set(), set(), False

    def active(self, group):
        return [each for each in self.workers.values() if each.group == group and not (each.released or each.gone)]

    def decide(self):
        decision = super().decide()
        for new in decision.create:
            if new.group and new.group.queue:
                alike = [each for each in self.active(new.group) if (each.role, each.index) == (new.role, new.index)]
                assert not any(each.node for each in alike), "Kueue would delete the newcomer as one too many"
        told = decision.reservations
        for group in list(self.reserved):
            if group.queue and (not self.active(group) or (told and group in told.abandoned)):
                self.close(group)
            elif not group.queue and told and group != told.wanted:
                self.reserved.remove(group)
        return decision

    def close(self, group):
        self.reserved.discard(group)
        self.closed.add(group)

    def preempt(self):
        for group in [group for group in self.reserved if group.queue]:
            self.close(group)
            for worker in self.active(group):
                self.change_worker(
                    worker.name, termination=Termination("Preempted", "was stopped by Kueue", disruption=True)
                )
                self.delete(worker.name)

    def pending_reason(self, worker):
        group = worker.group
        if group and group not in self.reserved:
            size = group.trainers + bool(self.job.spec.pserver) if group.trainers else 1
            if self.full or group in self.closed or len(self.active(group)) < size:
                return Diagnosis("Queued", "waits in the queue")
            self.reserved.add(group)
        return super().pending_reason(worker)
