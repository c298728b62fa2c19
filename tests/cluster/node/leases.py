"""The nodes' heartbeats. They have a thread and a connection of their own, so that a busy loop cannot delay them."""

import time

from tests.cluster.https import REQUEST_ERRORS, Endpoint, StatusError, exchange
from tests.cluster.node.formats import micro_timestamp
from tests.cluster.node.node import Node

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


def renew_for_ever(api: Endpoint, nodes: list[Node]) -> None:
    connection = api.connect(timeout=5)
    while True:
        began = time.monotonic()
        for node in nodes:
            if not node.connected.is_set():
                continue
            spec = {"holderIdentity": node.name, "leaseDurationSeconds": 40, "renewTime": micro_timestamp(time.time())}
            lease = {"metadata": {"name": node.name}, "spec": spec}
            try:
                try:
                    exchange(connection, "PATCH", f"{LEASES}/{node.name}", lease)
                except StatusError:
                    exchange(connection, "POST", LEASES, lease)
            except REQUEST_ERRORS:
                connection.close()  # The next request opens it again.
        time.sleep(max(0.0, began + 1 - time.monotonic()))
