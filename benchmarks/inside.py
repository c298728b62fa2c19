"""How soon the commands that look into jobs answer, as whole processes, for a small job and a large one."""

import json
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.api import fresh_namespace, wait_until_quiet
from benchmarks.results import US, Comparison, Result
from paddlecrew import Client
from tests.cluster import Cluster, wait_until
from tests.cluster.programs import find_program
from tests.jobs import job, python

KUBECTL, SDK = "kubectl exec in one pod", "the SDK"
PADDLECREW = str(Path(sys.executable).with_name("paddlecrew"))
_TRIES_A_RUN = 3
_RANKS_IN_A_POD = 2
_WAITS = python("report(step=1, loss=1.0); time.sleep(3600)")


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    with Cluster(folder, nodes=2) as cluster:
        cluster.install_chart()
        for pods, runs in ((2, 7), (24, 700)) if options.untuned else ((1, 10), (32, 1000)):
            with fresh_namespace(cluster) as namespace, Client(namespace, kubeconfig=cluster.kubeconfig) as client:
                _add_past_runs(cluster.create_claim(namespace), runs)
                client.submit(job(command=_WAITS, trainer={"replicas": pods, "processes": _RANKS_IN_A_POD}, volume={}))
                wait_until(lambda: client.get("job").status.progress, "the job to run", 300)
                yield from _rows(cluster, client, f"{pods * _RANKS_IN_A_POD} ranks", f"{runs} runs", options.runs)


def _add_past_runs(volume: Path, count: int) -> None:
    history = "".join(json.dumps({"step": step, "metrics": {"loss": 1 / step}}) + "\n" for step in range(1, 201))
    for number in range(count):
        logs = volume / f"runs/past-{number}-{number:08x}/logs/trainer-0"
        logs.mkdir(parents=True)
        (logs / "progress.jsonl").write_text(history)


def _rows(cluster: Cluster, client: Client, ranks: str, past: str, runs: int) -> Iterator[Comparison]:
    def command(*words: str) -> Callable[[], object]:
        words = (words[0], "-n", client.namespace, *words[1:])
        return partial(subprocess.run, words, env=cluster.env, capture_output=True, check=True)

    def compare(title: str, contenders: dict[str, Callable[[], object]]) -> Comparison:
        row = Comparison(title, "s", dict.fromkeys(contenders.keys() - {US}))
        wait_until_quiet()
        # The first try fills the caches, and starts the helper pod.
        for timed in [False] + [True] * _TRIES_A_RUN * runs:
            for contender, call in contenders.items():
                began = time.perf_counter()
                call()
                if timed:
                    row.add(contender, time.perf_counter() - began)
        return row

    assert len(client.past()) == int(past.split()[0])
    floor = command(find_program("kubectl"), "exec", client.pods("job")[0]["metadata"]["name"], "--", "true")
    for line, size, call in (
        ("top job", ranks, partial(client.top, "job")),
        ("stacks job", ranks, partial(client.stacks, "job")),
        ("exec job -- true", ranks, partial(client.exec, "job", ["true"])),
        ("update job --set recovery.maxRestarts=9", ranks, partial(client.update, "job", {"recovery.maxRestarts": 8})),
        ("list --past", past, client.past),
    ):
        yield compare(f"paddlecrew {line}, {size}", {US: command(PADDLECREW, *line.split()), SDK: call, KUBECTL: floor})
    words = [PADDLECREW, "dashboard", "-n", client.namespace]
    with subprocess.Popen(words, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as run:
        try:
            address, opener = run.stdout.readline().strip(), build_opener(ProxyHandler({}))
            for page, size in (("job?name=job", ranks), ("past", past)):
                yield compare(
                    f"The dashboard's {page}, {size}", {US: lambda url=address + page: opener.open(url).read()}
                )
        finally:
            run.terminate()
