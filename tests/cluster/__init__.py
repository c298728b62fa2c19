"""A real Kubernetes control plane and a stand-in for the kubelet, as plain processes. See docs/testing.md."""

from tests.cluster.cluster import Cluster
from tests.cluster.waiting import wait_until

__all__ = ["Cluster", "wait_until"]
