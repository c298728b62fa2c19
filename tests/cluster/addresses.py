"""Each cluster's own part of the loopback network.

127.N.0.s       the cluster IP of Service s
127.N.(1+i).s   the same Service as the pods of node i see it, which lets a proxy cut off one node
127.N.(1+i).1   node i, and its way to the API server (Service 1 is `kubernetes`)
127.N.128.0/17  pods
"""

import contextlib
import random
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_network

MAX_NODES = 127
# A test that seeds `random` must not give every cluster the same ports.
_random = random.SystemRandom()


@dataclass(frozen=True)
class Subnet:
    number: int

    @property
    def services(self) -> str:
        return f"127.{self.number}.0.0/24"

    def node(self, index: int) -> str:
        return f"127.{self.number}.{1 + index}.1"

    def service_from_node(self, cluster_ip: str, index: int) -> str:
        return f"127.{self.number}.{1 + index}.{cluster_ip.rpartition('.')[2]}"

    def pod_addresses(self) -> Iterator[str]:
        while True:
            yield from map(str, ip_network(f"127.{self.number}.128.0/17").hosts())


@contextlib.contextmanager
def reserve_subnet() -> Iterator[Subnet]:
    """The reservation is an abstract socket, which the kernel frees however its holder ends."""
    with socket.socket(socket.AF_UNIX) as lock:
        for number in _random.sample(range(1, 255), 254):
            try:
                lock.bind(f"\0test-cluster-subnet-{number}")
            except OSError:
                continue
            yield Subnet(number)
            return
    raise RuntimeError("every 127.N.0.0/16 range is taken by another test cluster")


def free_ports(count: int) -> list[int]:
    """Picks below the ephemeral range, where no outgoing connection takes a port while its server restarts."""
    ports = []
    for port in _random.sample(range(10000, 29000), 1000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise RuntimeError("found no free port")
