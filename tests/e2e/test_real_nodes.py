"""What only a real kubelet or a network file system can show. `make test-real` runs it."""

import os
import random
import re
import shutil
import signal
import time
from collections import Counter

import numpy as np
import pytest

from tests.chart.helm import CHART
from tests.cluster import wait_until
from tests.cluster.base import OPERATOR_NAMESPACE
from tests.cluster.real.guest import BUILD
from tests.e2e.outages import kill_rank, operator_pod, ranks_in
from tests.jobs import ROOT, job, python
from tests.suites.faults import shows_progress
from tests.suites.programs import SUITES
from tests.trainer.conftest import read_weights

pytestmark = pytest.mark.real_nodes

# With all of a node's GPUs, each pod has a node to itself.
OWN_NODE = {"gpu": 8, "processes": 1}
TICKS = python("""
    for tick in range(10**6):
        print(attempt, tick, time.time())
        report(step=attempt * 10**6 + tick)
        time.sleep(0.1)
""")


def on(node):
    return {"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}


def node_of(here, place="trainer-0", name="job"):
    return here.pods(name)[place]["spec"]["nodeName"]


def ticks(log):
    """By attempt, each line's number and time. Any other line must be a heading."""
    found = {}
    for line in filter(None, log.read_text().split("\n")[:-1]):
        if not re.fullmatch(r"--- attempt \d+ ---", line):
            attempt, tick, at = line.split()
            found.setdefault(int(attempt), []).append((int(tick), float(at)))
    return found


@pytest.mark.parametrize("fault", ["power_off_node", "cut_off_node"])
def test_a_lost_node_costs_two_seconds_of_the_log_at_most_and_overwrites_none(here, cluster, fault):
    log = cluster.create_claim(here.name) / "out/logs/trainer-0/log.txt"
    here.apply(job(command=TICKS, volume={"output": "out"}))
    wait_until(lambda: log.exists() and len(ticks(log).get(0, [])) > 30, "some lines", 240, 0.2)
    node, lost_at = node_of(here), time.time()
    getattr(cluster, fault)(node)
    here.runs(attempt=1)
    wait_until(lambda: len(ticks(log).get(1, [])) > 30, "the next attempt's lines", interval=0.2)
    cluster.thaw_node(node)
    wait_until(lambda: len(here.items("pods")) == 1, "the old pod to go", 400, 1)
    found = ticks(log)
    assert found[0][-1][1] > lost_at - 2
    assert all([tick for tick, _ in lines] == list(range(len(lines))) for lines in found.values())
    assert [each["message"] for each in here.items("events") if "Service" in each["message"]] == []


def test_a_rank_that_was_cut_off_does_not_save_over_the_finished_model(here, cluster):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: ((out / "model").write_text("stale"), sys.exit(0)))
        (out / "model").write_text(f"attempt {attempt}")
        time.sleep(0 if attempt else 3600)
    """
    model = cluster.create_claim(here.name) / "out/model"
    here.apply(job(command=python(source), volume={"output": "out"}))
    wait_until(model.exists, "the first save", 240)
    node = node_of(here)
    cluster.cut_off_node(node)
    here.reaches("Succeeded")
    cluster.thaw_node(node)
    wait_until(lambda: not cluster.processes(here.name), "the old pod to end", 400, 1)
    assert model.read_text() == "attempt 1"


@pytest.mark.parametrize("named", ["require", "workingDir", "command", "requirements"])
def test_a_node_sees_a_file_that_was_staged_after_it_found_none(here, cluster, named):
    folder = cluster.create_claim(here.name) / "deep/er"
    folder.mkdir(parents=True)
    # A node trusts what it knows of a folder for longer, the longer that has stayed the same.
    here.apply(
        job(
            "keeper",
            command=["sh", "-c", "while sleep 1; do stat /data/deep/er; done"],
            volume={},
            template=on("node-1"),
        )
    )
    here.runs(name="keeper")
    time.sleep(20)
    spec = {
        "require": {"volume": {"require": ["deep/er/new"]}},
        "workingDir": {"volume": {"workingDir": "deep/er/new"}},
        "command": {"volume": {}, "command": ["test", "-d", "/data/deep/er/new"]},
        "requirements": {"volume": {"workingDir": "deep"}, "requirements": "er/new/list.txt"},
    }[named] | {"template": on("node-1"), "recovery": {"maxRestarts": 0}}
    here.apply(job("before", **spec))
    here.reaches("Failed", "before")
    (folder / "new").mkdir()
    (folder / "new/list.txt").write_text("numpy\n")
    here.apply(job("after", **spec))
    here.reaches("Succeeded", "after")


def test_a_volume_that_hangs_is_named_and_the_job_goes_on_when_its_server_is_back(here, cluster):
    log = cluster.create_claim(here.name) / "out/logs/trainer-0/log.txt"
    here.apply(job(command=TICKS, volume={"output": "out"}))
    wait_until(lambda: log.exists() and ticks(log), "some lines", 240, 0.2)
    with cluster.volumes_hung():
        assert node_of(here) in here.waits_for("VolumeNotResponding")["message"]
        kill_rank(cluster, here.name, here.pod_name("trainer-0"))
        here.until(lambda status: (status["attempt"], status["reason"]) == (1, "VolumeNotResponding"))
    wait_until(lambda: ticks(log).get(1), "the next attempt's lines", interval=0.2)
    cluster.restart_volume_server()
    before = len(ticks(log)[1])
    wait_until(lambda: len(ticks(log)[1]) > before + 30, "more lines", interval=0.2)
    here.until(lambda status: (status["phase"], status["attempt"], status["reason"]) == ("Running", 1, ""))
    assert [tick for tick, _ in ticks(log)[1]][: before + 30] == list(range(before + 30))


def test_a_node_that_runs_out_of_disk_evicts_for_free(here, cluster):
    here.apply(job(command=["sleep", "600"], recovery={"maxRestarts": 0}))
    here.runs()
    cluster.evict(here.name, here.pod_name("trainer-0"), "ephemeral-storage")
    (failure,) = here.runs(attempt=1)["failures"]
    assert (failure["reason"], "ephemeral-storage" in failure["message"]) == ("Evicted", True)


@pytest.mark.parametrize(
    ("options", "volume"),
    [(["nfsvers=3", "nolock"], {}), (["nfsvers=4.2"], {"subPath": "not/yet"})],
    ids=["nolock", "a new subPath under root squash"],
)
def test_a_recipe_trains_on_two_nodes_on_such_a_volume(here, cluster, options, volume):
    cluster.create_claim(here.name, mountOptions=options)
    prepare = {"command": ["python", "-c", WRITES_DIGITS]}
    command = ["paddlecrew-train", "mnist", "--data=/data/mnist", "--device=cpu"]
    here.apply(job(command=command, passes=1, prepare=prepare, trainer={"replicas": 2, **OWN_NODE}, volume=volume))
    assert here.reaches("Succeeded", timeout=400)["attempt"] == 0


def test_a_sub_path_that_a_squashed_root_may_not_create_is_named_with_its_remedy(here, cluster, tmp_path):
    data = cluster.create_claim(here.name)
    shutil.chown(data, 1000, 1000)
    data.chmod(0o755)
    here.apply(job(volume={"subPath": "team"}))
    assert "paddlecrew data put" in here.waits_for("SubPathMissing")["message"]
    (tmp_path / "note").touch()
    here.program("paddlecrew", "-n", here.name, "data", "put", tmp_path / "note", "team/note")
    assert here.reaches("Succeeded")["attempt"] == 0


WRITES_DIGITS = """
import os, struct
os.mkdir("/data/mnist")
for part in ("train", "t10k"):
    pixels = os.urandom(800 * 28 * 28)
    open(f"/data/mnist/{part}-images-idx3-ubyte", "wb").write(struct.pack(">4i", 2051, 800, 28, 28) + pixels)
    open(f"/data/mnist/{part}-labels-idx1-ubyte", "wb").write(struct.pack(">2i", 2049, 800) + bytes(range(10)) * 80)
"""


def test_paddlenlp_is_installed_from_its_requirements_and_resumes_after_a_kill(here, cluster, tmp_path):
    program, data = SUITES["paddlenlp"].lasting(saves=50), cluster.create_claim(here.name)
    code = program.stage(tmp_path)
    shutil.copy(ROOT / "tests/suites/requirements/paddlenlp.txt", code / "requirements.txt")
    shutil.copytree(ROOT / ".tools/paddlenlp-wheels", data / "wheels")
    flags = ["--name=job", "--replicas=2", "--output-dir=out", "--requirements", code / "requirements.txt"]
    flags += ["-ePIP_NO_INDEX=1", "-ePIP_FIND_LINKS=/data/wheels", "-eHF_HUB_OFFLINE=1"]
    here.program("paddlecrew", "-n", here.name, "submit", code, *flags, "--", "python", *program.command[1:])
    here.until(
        lambda status: shows_progress(status) and status["progress"]["step"] > 2 * program.save_steps, timeout=900
    )
    kill_rank(cluster, here.name, here.pod_name("trainer-1"))
    status = here.reaches("Succeeded", timeout=600)
    assert (status["attempt"], status["resumed"]["step"] >= program.save_steps) == (1, True)
    here.program("paddlecrew", "-n", here.name, "data", "get", f"out/{program.model}", tmp_path / "model")
    assert (tmp_path / "model").stat().st_size


def test_a_job_of_the_released_version_goes_on_through_an_upgrade(here, cluster):
    def install(chart, *flags):
        place = ["-n", OPERATOR_NAMESPACE, "--reset-then-reuse-values", "--wait", "--timeout=4m"]
        cluster.helm("upgrade", "paddlecrew", str(chart), *place, *flags)
        return operator_pod(cluster)["spec"]["containers"][0]["image"]

    data = cluster.create_claim(here.name)
    image = re.search(
        r'"cpuImage": ?"(.*?)"', here.get("configmap", "paddlecrew", "-n", OPERATOR_NAMESPACE)["data"]["config.json"]
    )[1]
    try:
        assert "/released/" in install(BUILD / "released/charts/paddlecrew", "--set=registry=localhost/released")
        command = python("wait_for('../end')")
        here.apply(job(command=command, image=image, trainer={"replicas": 2, **OWN_NODE}, volume={"output": "out"}))
        here.runs()
    finally:
        assert "/released/" not in install(CHART, "--set=registry=localhost")
    assert here.runs()["failures"] == []
    kill_rank(cluster, here.name, here.pod_name("trainer-1"))
    here.runs(attempt=1)
    (data / "end").touch()
    assert here.reaches("Succeeded")["attempt"] == 1


SEED, FAULTS = int(os.environ.get("CHAOS_SEED", 1)), 30


@pytest.mark.timeout(3600)
def test_mnist_ends_with_the_weights_of_an_unbroken_run_after_30_faults(here, cluster, digits):
    data, chance = cluster.create_claim(here.name), random.Random(SEED)
    shutil.copytree(digits, data / "mnist")

    def train(name, *options):
        command = ["paddlecrew-train", "mnist", "--data=/data/mnist", "--device=cpu", *options]
        spec = {"trainer": {"replicas": 2, **OWN_NODE}, "volume": {"output": name}, "recovery": {"maxRestarts": FAULTS}}
        here.apply(job(name, command=command, passes=300, **spec))

    def newest_step():
        return max((int(path.name[5:]) for path in data.glob("job/checkpoints/step-*")), default=0)

    def hang(pod, node):
        with cluster.volumes_hung():
            time.sleep(8)

    def logs():
        """Their whole lines. The server may have a later page before an earlier one."""
        found = {log.parent.name: log.read_bytes() for log in data.glob("job/logs/trainer-*/log.txt")}
        return {place: text.partition(b"\0")[0].rpartition(b"\n")[0] for place, text in found.items()}

    def cut_power(pod, node):
        logged = newest_step()
        time.sleep(2)
        cluster.power_off_node(node)
        assert int(re.findall(rb"step (\d+)/", logs()[place])[-1]) >= logged

    faults = {
        "kill": lambda pod, node: kill_rank(cluster, here.name, pod),
        "crash": lambda pod, node: ranks_in(cluster, here.name, pod)[-1].kill(signal.SIGSEGV),
        "delete": lambda pod, node: here.kubectl("delete", "pod", pod, "--wait=false"),
        "oom": lambda pod, node: cluster.oom_kill(here.name, pod),
        "memory": lambda pod, node: cluster.evict(here.name, pod),
        "disk": lambda pod, node: cluster.evict(here.name, pod, "ephemeral-storage"),
        "power": cut_power,
        "cable": lambda pod, node: cluster.cut_off_node(node),
        "nfs hangs": hang,
        "nfs restarts": lambda pod, node: cluster.restart_volume_server(),
    }
    plan = chance.sample(list(faults) * (FAULTS // len(faults)), FAULTS)
    train("job", "--save-steps=8", "--log-steps=8")
    seen = []
    for kind in plan:
        step = newest_step()
        wait_until(lambda step=step: newest_step() > step, f"a new checkpoint before {kind}", 400, 0.1)
        attempt, place = here.status()["attempt"], f"trainer-{chance.randrange(2)}"
        print(f"{kind} on {place} at step {newest_step()}, attempt {attempt}", flush=True)
        faults[kind](here.pod_name(place), node_of(here, place))
        if not kind.startswith("nfs"):
            here.until(lambda status, attempt=attempt: status["attempt"] > attempt and status["ranks"]["running"] == 2)
        seen += logs().items()
        cluster.clear_faults()
    print(Counter(each["reason"] for each in here.reaches("Succeeded", timeout=1200)["failures"]))
    train("whole")
    here.reaches("Succeeded", "whole", timeout=1200)
    np.testing.assert_equal(read_weights(data / "job"), read_weights(data / "whole"))
    wait_until(lambda: not cluster.processes(here.name), "every process to end", 400, 1)
    assert not any(b"\0" in log.read_bytes() for log in data.glob("job/logs/*/log.txt"))
    assert len(seen) == 2 * FAULTS and all(logs()[place].startswith(earlier) for place, earlier in seen)


@pytest.mark.parametrize(("ballast", "standbys"), [(0, 1), (330, 0)], ids=["room", "a tight fit"])
def test_a_standby_takes_only_memory_that_the_job_can_spare(here, cluster, ballast, standbys):
    source = f"""
        import numpy
        ballast = b"x" * {ballast} * 2**20
        for tick in range(10**6):
            print(attempt, tick, time.time())
            report(step=attempt * 10**6 + tick)
            time.sleep(0.1)
    """
    log = cluster.create_claim(here.name) / "out/logs/trainer-0/log.txt"
    env = [{"name": "PADDLECREW_STANDBY_SECONDS", "value": "2"}]
    here.apply(job(command=python(source), volume={"output": "out"}, trainer={"memory": "400Mi"}, env=env))
    pod = None
    for attempt in (0, 1):
        wait_until(lambda at=attempt: log.exists() and len(ticks(log).get(at, [])) > 50, "some lines", 240, 0.2)
        pod = pod or here.pod_name("trainer-0")
        found = [each for each in cluster.processes(here.name, pod) if b"PADDLECREW_WAITING=" in each.read("environ")]
        assert (len(found), here.status()["attempt"]) == (standbys, attempt)
        kill_rank(cluster, here.name, pod)
    here.runs(attempt=2)
    assert "starting cold" not in log.read_text()
    assert here.pod_name("trainer-0") == pod


# The weights and Adam's moments are 192 MiB.
FILLS_ITS_MEMORY = """
    import hashlib, re, paddle
    paddle.seed(0)
    model = paddle.nn.Sequential(*(paddle.nn.Linear(1024, 1024) for _ in range(16)))
    optimizer, state, peak = paddle.optimizer.Adam(parameters=model.parameters()), None, 0
    if out.name == "kept":
        from paddlecrew_state import State
        state = State(model=model, optimizer=optimizer)
    for step in range(state.step if state else 0, 24):
        model(paddle.randn([2, 1024])).square().mean().backward()
        optimizer.step()
        peak = max(peak, int(re.search(r"RssAnon:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]))
        optimizer.clear_grad()
        if state:
            state.commit()
            if (attempt, step) == (0, 12):
                os.kill(os.getpid(), signal.SIGKILL)
    weights = hashlib.sha256(b"".join(hashlib.sha256(each.numpy()).digest() for each in model.parameters()))
    (out / "result").write_text(f"{peak // 1024} {weights.hexdigest()}")
"""


def test_a_loop_that_only_just_fits_keeps_its_state_and_takes_it_up(here, cluster):
    data = cluster.create_claim(here.name)
    here.apply(job("plain", command=python(FILLS_ITS_MEMORY), volume={"output": "plain"}))
    here.reaches("Succeeded", "plain", timeout=400)
    peak, weights = (data / "plain/result").read_text().split()
    # Room for the agent and for Paddle's code, but not for one more copy of the state.
    memory = f"{int(peak) + 128}Mi"
    here.apply(job(command=python(FILLS_ITS_MEMORY), volume={"output": "kept"}, trainer={"memory": memory}))
    status = here.reaches("Succeeded", timeout=600)
    assert [each["reason"] for each in status["failures"]] == ["KilledBySignal"]
    assert re.search(r"after step [1-9]", (data / "kept/logs/trainer-0/log.txt").read_text())
    assert (data / "kept/result").read_text().split()[1] == weights
