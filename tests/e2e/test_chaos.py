"""Seeded faults of every kind against many jobs. `make chaos` runs it at full size."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cluster import wait_until
from tests.cluster.base import OPERATOR_NAMESPACE
from tests.cluster.https import StatusError
from tests.e2e.outages import operator_cut_off, scale_operator
from tests.jobs import job, python

SEED, JOBS, FAULTS = (
    int(os.environ.get(f"CHAOS_{name}", default)) for name, default in (("SEED", 1), ("JOBS", 4), ("FAULTS", 16))
)

# It exits 0 on SIGTERM without having finished, and crashes in its own ways on other signals.
RANK = """
    import threading
    def raise_beside_a_thread(*_):
        threading.Thread(target=threading.Event().wait).start()
        raise RuntimeError("beside a thread")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit(150))
    signal.signal(signal.SIGALRM, raise_beside_a_thread)
    if os.environ.get("TRAINING_ROLE") == "PSERVER":
        import socket
        server = socket.create_server((os.environ["POD_IP"], int(os.environ["PADDLE_PORT"])))
        time.sleep(3600)
    while not Path("/data/end").exists():
        report(step=int(time.time() * 10))
        time.sleep(0.5)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if rank == 1 and os.environ["DOOMED"] == "True":
        report(error={"reason": "Doomed", "retry": False})
        sys.exit(1)
    (out / f"finished-{attempt}-{rank}").touch()
"""
# All but the first hide the exit code. The last leaves a monitor behind.
SCRIPTS = [
    [],
    ["sh", "-c", '"$@" 2>&1 | cat', "-"],
    ["sh", "-c", '"$@" & wait', "-"],
    ["sh", "-c", 'nohup "$@" > /dev/null 2>&1 &', "-"],
    ["sh", "-c", '(while sleep 1; do echo 37C; done &); "$@"; true', "-"],
]
CRASHES = {
    "kill_rank": signal.SIGKILL,
    "segfault": signal.SIGSEGV,
    "exception": signal.SIGUSR1,
    "exit_150": signal.SIGUSR2,
    "exception_beside_a_thread": signal.SIGALRM,
}


class Chaos:
    def __init__(self, cluster, namespace, generator):
        self.cluster, self.namespace, self.random = cluster, namespace, generator
        self.pods_path = f"/api/v1/namespaces/{namespace}/pods"

    def pod(self):
        def running():
            pods = self.cluster.api.request("GET", self.pods_path + "?fieldSelector=status.phase=Running")["items"]
            names = self.random.sample([pod["metadata"]["name"] for pod in pods], len(pods))
            return next((name for name in names if self.cluster.pids(self.namespace, name)), None)

        return wait_until(running, "a running pod", timeout=180)

    def crash(self, number):
        """Only a process that has reported, and so trains. A pserver counts from its start."""

        def is_at_work(pid):
            variables = dict(each.partition("=")[::2] for each in Path(f"/proc/{pid}/environ").read_text().split("\0"))
            if "RANK_ID" not in variables or not Path(f"/proc/{pid}/comm").read_text().startswith("python"):
                return False
            progress = Path(f"/proc/{pid}/root{variables['PADDLECREW_PROGRESS']}")
            return variables.get("TRAINING_ROLE") == "PSERVER" or progress.stat().st_size

        os.kill(self.random.choice(list(filter(is_at_work, self.cluster.pids(self.namespace, self.pod())))), number)

    def faulty_new_pod(self):
        """The successor of a deleted pod may land on a node where it cannot write."""
        self.cluster.clear_faults()
        self.cluster.mount_read_only(self.random.choice(self.cluster.nodes[1:]))
        self.delete_pod()

    def cut_operator_off(self):
        self.cluster.clear_faults()
        with operator_cut_off(self.cluster, self.random.choice(self.cluster.nodes[1:])):
            pass

    def delete_pod(self):
        self.cluster.api.request(
            "DELETE", f"{self.pods_path}/{self.pod()}", {"gracePeriodSeconds": self.random.choice([0, 30])}
        )

    def evict_pod(self):
        self.cluster.evict(self.namespace, self.pod())

    def oom_kill_pod(self):
        self.cluster.oom_kill(self.namespace, self.pod())

    def break_node(self):
        self.cluster.clear_faults()
        fault = self.random.choice([self.cluster.freeze_node, self.cluster.cut_off_node, self.cluster.reboot_node])
        fault(self.random.choice(self.cluster.nodes[1:]))

    def kill_operator(self):
        # A new pod each time, or the kubelet's crash back-off would soon keep it away for minutes.
        os.kill(self.cluster.pids(OPERATOR_NAMESPACE)[0], signal.SIGKILL)
        self.cluster.kubectl("-n", OPERATOR_NAMESPACE, "delete", "pods", "--all")
        scale_operator(self.cluster, 1)

    def restart_api_server(self):
        self.cluster.restart_api_server()

    def inject(self, count):
        """Every kind comes at least once. A fault whose victim had just gone is tried again."""
        weights = dict.fromkeys(CRASHES, 3) | {"delete_pod": 5, "evict_pod": 3, "oom_kill_pod": 3, "break_node": 2}
        weights |= {"faulty_new_pod": 2, "kill_operator": 1, "restart_api_server": 1, "cut_operator_off": 0.5}
        plan = [*weights, *self.random.choices(list(weights), list(weights.values()), k=count - len(weights))]
        self.random.shuffle(plan)
        for kind in plan:
            wait_until(lambda kind=kind: self._try(kind), f"a victim for {kind}", timeout=180)
            time.sleep(self.random.uniform(0, 1.5))
        return Counter(plan)

    def _try(self, kind):
        with suppress(StatusError, IndexError, ProcessLookupError, FileNotFoundError):
            self.crash(CRASHES[kind]) if kind in CRASHES else getattr(self, kind)()
            return True
        return False


@pytest.mark.timeout(480 + 10 * FAULTS)
@pytest.mark.stand_in("the guests lack the memory and the speed")
def test_every_job_ends_in_the_right_phase_and_leaves_nothing_running(here, cluster):
    generator, data = random.Random(SEED), cluster.create_claim(here.name)
    doomed = {f"job-{number}": number % 4 == 3 for number in range(JOBS)}
    for number, name in enumerate(doomed):
        here.apply(
            job(
                name,
                command=SCRIPTS[(number + SEED) % len(SCRIPTS)] + python(RANK),
                env=[{"name": "DOOMED", "value": str(doomed[name])}, {"name": "PADDLECREW_IDLE_SECONDS", "value": "2"}],
                trainer={"replicas": 2, "processes": generator.choice([1, 2]), "spares": number % 2},
                **generator.choice([{}, {"pserver": {"command": python(RANK)}}]),
                volume={"output": name},
                recovery={"maxRestarts": FAULTS},
            )
        )
    for name in doomed:
        here.runs(name=name)

    injected = Chaos(cluster, here.name, generator).inject(FAULTS)
    cluster.clear_faults()
    (data / "end").touch()

    ended = {name: here.reaches("Failed" if doomed[name] else "Succeeded", name) for name in doomed}
    for name, status in ended.items():
        if doomed[name]:
            assert (status["reason"], status["failures"][-1]["rank"]) == ("Doomed", 1)
        else:
            assert len(list((data / name).glob(f"finished-{status['attempt']}-*"))) == status["ranks"]["total"]
        here.released(name)
    wait_until(lambda: not cluster.pids(here.name), "every process to end")
    attempts, restarts = (sum(status[field] for status in ended.values()) for field in ("attempt", "restarts"))
    print(f"seed {SEED}: {dict(injected)} cost {attempts} attempts, of which {restarts} counted")
    assert attempts > 0
    assert restarts <= sum(injected[kind] for kind in (*CRASHES, "oom_kill_pod"))
