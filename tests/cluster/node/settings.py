"""What the process node is started with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tests.cluster.addresses import Subnet


@dataclass(frozen=True)
class Settings:
    state: Path
    subnet: Subnet
    nodes: int
    api_port: int
    node_port: int

    def arguments(self) -> list[str]:
        return list(map(str, [self.state, self.subnet.number, self.nodes, self.api_port, self.node_port]))

    @classmethod
    def parse(cls, arguments: list[str]) -> Self:
        subnet, nodes, api_port, node_port = map(int, arguments[1:])
        return cls(Path(arguments[0]), Subnet(subnet), nodes, api_port, node_port)

    @property
    def node_names(self) -> list[str]:
        return [f"node-{index}" for index in range(self.nodes)]

    @property
    def pods(self) -> Path:
        """Named for the subnet, so that the name alone tells this cluster's mounts from another's."""
        return self.state / f"pods-{self.subnet.number}"

    @property
    def memory(self) -> Path:
        return Path(f"/dev/shm/test-cluster-{self.subnet.number}")
