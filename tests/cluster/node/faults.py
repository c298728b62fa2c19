"""The standing faults that tests have asked for."""

import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Image:
    pullable: bool = True
    python: bool = True


@dataclass(frozen=True)
class Refusal:
    reason: str
    message: str
    node: str | None = None


@dataclass
class Faults:
    images: dict[str, Image] = field(default_factory=dict)
    broken_claims: dict[tuple[str, str], str] = field(default_factory=dict)
    read_only_nodes: set[str] = field(default_factory=set)
    refusals: list[Refusal] = field(default_factory=list)
    # By node, its condition and when that ends.
    pressures: dict[str, tuple[str, float]] = field(default_factory=dict)
    # Longer than Python takes to start, so a program is usually at work before its pod shows an IP.
    status_delay: float = 0.25

    def image(self, name: str) -> Image:
        return self.images.get(name, Image())

    def put_under_pressure(self, node: str, condition: str) -> None:
        """A kubelet then rejects new pods for some seconds before its taint keeps the scheduler away."""
        self.pressures[node] = condition, time.monotonic() + 2

    def take_refusal(self, node: str) -> Refusal | None:
        condition, ends = self.pressures.get(node, ("", 0))
        if time.monotonic() < ends:
            return Refusal("Evicted", f"The node had condition: [{condition}]. ")
        refusal = next((refusal for refusal in self.refusals if refusal.node in (None, node)), None)
        if refusal:
            self.refusals.remove(refusal)
        return refusal
