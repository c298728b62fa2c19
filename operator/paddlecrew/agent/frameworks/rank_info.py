"""What a framework's module is told about a rank, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field

from paddlecrew.protocol.messages import Diagnosis, Orders, Peer
from paddlecrew.protocol.settings import Settings


@dataclass(frozen=True)
class RankInfo:
    """One rank's place in an attempt."""

    settings: Settings
    orders: Orders
    pod: Peer
    local: int

    @property
    def pod_rank(self) -> int:
        """The pods' indexes may have gaps and, once a spare has taken a place, be in any order."""
        if not self.settings.traits.trains:
            return self.pod.index
        return [peer.index for peer in self.orders.trainers].index(self.pod.index)

    @property
    def is_scheduler(self) -> bool:
        """It sits after the pod's ranks, and so has the rendezvous port."""
        return self.local == self.settings.processes

    @property
    def rank(self) -> int:
        return 0 if self.is_scheduler else self.pod_rank * self.settings.processes + self.local

    @property
    def name(self) -> str:
        return f"{'scheduler' if self.is_scheduler else self.settings.role}-{self.rank}"

    @property
    def port(self) -> int:
        return self.pod.ports[self.local]

    @property
    def trainer_endpoints(self) -> list[str]:
        # A pod has one port for each rank, and a last one for a rendezvous.
        return [f"{peer.address}:{port}" for peer in self.orders.trainers for port in peer.ports[:-1]]

    @property
    def device_id(self) -> int:
        if self.is_scheduler:
            return 0
        return self.devices[0] if self.devices else self.local

    @property
    def devices(self) -> range:
        devices, processes = self.settings.devices, self.settings.processes
        first = self.local * devices // processes
        return range(first, first + max(1, devices // processes)) if devices else range(0)


@dataclass(frozen=True)
class FrameworkEnv:
    variables: dict[str, object] = field(default_factory=dict)
    # What a user's own variables override.
    defaults: dict[str, object] = field(default_factory=dict)
    # Whether the command must run once more, as the process where the ranks meet.
    needs_scheduler: bool = False
    # Why the framework cannot work here.
    refusal: Diagnosis | None = None
