"""Real suites, unchanged, under faults. `make suites` installs them and runs this file."""
# ruff: noqa: F811

import json
import os
import random
import re
import signal
import subprocess
import time

import pytest

from paddlecrew.client.metrics.history import parse_history
from tests.cluster import wait_until
from tests.e2e.conftest import _test_cluster, cluster, here  # noqa: F401
from tests.jobs import job
from tests.local.conftest import runs  # noqa: F401
from tests.suites.faults import Ordeal, shows_progress
from tests.suites.programs import LOOPS, SUITES

TRAINERS = ("paddlenlp", "paddleformers", "transformers", "transformers5")
SEED = os.environ.get("SUITES_SEED", "1")
FAULTS = ["kill"] * 2 + ["kill during a save"] * 3 + ["evict"] * 3 + ["suspend"] * 2


def finish(runs, resource, *options):
    result = runs.finish(resource, "-o", "json", *options)
    print(result.stderr[-5000:])
    return json.loads(result.stdout)["status"]


def digests(volume, output="out"):
    return re.findall(r"weights digest (\w+)", (volume / output / "logs/trainer-0/log.txt").read_text())


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", SUITES)
def test_a_suite_shows_its_progress_and_keeps_its_work_through_ten_faults(here, cluster, name):
    program, volume, chance = (
        SUITES[name].lasting(saves=60),
        cluster.create_claim(here.name),
        random.Random(SEED + name),
    )
    folder = program.stage(volume)
    here.apply(program.job(volume={"output": "out"}, recovery={"maxRestarts": 5}))
    ordeal = Ordeal(cluster, here, volume, program)
    status = here.until(lambda status: shows_progress(status) and status["progress"]["step"] > 2 * program.save_steps)
    assert status["progress"]["steps"] == program.steps

    for fault in chance.sample(FAULTS, len(FAULTS)):
        time.sleep(chance.uniform(0, 1))
        rank = chance.randrange(2)
        {
            "kill": lambda rank: ordeal.kill(rank),
            "kill during a save": lambda rank: ordeal.kill_during_a_save(),
            "evict": ordeal.evict,
            "suspend": lambda rank: ordeal.suspend(),
        }[fault](rank)
        reached, resumed = ordeal.resumes()
        print(f"{name}: {fault}: reached step {reached}, went on from {resumed}")
        may_lose = 0 if name in TRAINERS and fault in ("evict", "suspend") else program.save_steps
        assert resumed > 0 and reached - may_lose <= resumed <= reached + 1

    status = here.reaches("Succeeded", timeout=600)
    assert (status["progress"]["step"], status.get("warnings")) == (program.steps, None)
    assert status["results"] == ["code/output"]
    assert (folder / program.model).exists() and (volume / "out" / program.model).exists()
    # Past its warm-up each schedule only falls, as it would not if it had started anew.
    history = parse_history((volume / "out/logs/trainer-0/progress.jsonl").read_text().splitlines())
    rates = [rate for step, rate in history.curves["learning_rate"] if step > 2 * program.save_steps]
    assert len(rates) > 100 and rates == sorted(rates, reverse=True)


# PaddleOCR seeds itself from the clock.
@pytest.mark.parametrize("name", [name for name in SUITES if name != "paddleocr"])
def test_a_suite_computes_the_same_weights_without_the_probe(runs, name):
    program, weights = SUITES[name].lasting(saves=2), []
    for probe in "10":
        folder = program.stage(runs.folder, probe)
        resource = program.job(volume={"workingDir": probe}, env=[{"name": "PADDLECREW_PROBE", "value": probe}])
        status = finish(runs, resource)
        assert (status["phase"], "progress" in status) == ("Succeeded", probe == "1")
        weights.append((folder / program.model).read_bytes())
    assert weights[0] == weights[1]


@pytest.mark.parametrize("name", SUITES)
def test_a_retry_of_finished_work_changes_nothing_and_another_job_never_resumes_it(runs, name):
    program = SUITES[name].lasting(saves=3)
    folder, resource = program.stage(runs.folder), program.job(volume={"output": "out"})
    finish(runs, resource)
    first = (folder / program.model).read_bytes()
    status = finish(runs, resource, "--retry")
    assert status["phase"] == "Succeeded" and "warnings" not in status
    assert (status["resumed"]["step"], (folder / program.model).read_bytes()) == (program.steps, first)

    status = finish(runs, resource)
    assert "resumed" not in status and [warning["reason"] for warning in status["warnings"]] == ["FilesKept"]


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("name", LOOPS)
def test_a_plain_program_shows_its_steps_and_its_hang_is_caught(runs, name):
    """DEFAULT_STALL=1 waits out the default half hour instead, on one rank, since a peer would give up first."""
    program = LOOPS[name]
    program.stage(runs.folder)
    spec = {"trainer": {"replicas": 1}} if os.environ.get("DEFAULT_STALL") else {"recovery": {"stallSeconds": 15}}
    status = finish(runs, program.job(args=["--hang-at", "20"], **spec))
    (failure,) = status["failures"]
    assert (failure["reason"], failure["step"]) == ("Stalled", 20) and "before_step" in failure["message"]
    assert (status["phase"], status["progress"]["step"]) == ("Succeeded", program.steps)
    assert ("loss" in status["progress"]["metrics"]) == (not name.endswith("loop"))


@pytest.mark.parametrize("name", TRAINERS)
@pytest.mark.parametrize("moment", ["training", "evaluating", "under a launcher"])
def test_an_interrupted_trainer_ends_with_the_weights_of_one_that_never_was(runs, name, moment):
    program = SUITES[name].lasting(saves=5)
    program.stage(runs.folder)
    strategy = "--eval_strategy" if name.startswith("transformers") else "--evaluation_strategy"
    args = ["--save_total_limit", "1", "--save_steps", "1000", "--step_seconds", "0.2"]
    args += [strategy, "steps", "--eval_steps", "4", "--per_device_eval_batch_size", "1"] * (moment == "evaluating")
    command = program.command
    if moment == "under a launcher":
        launcher = "torch.distributed.run" if program.framework == "pytorch" else "paddle.distributed.launch"
        command[1:1] = ["-m", launcher]
    resource = program.job(command=command, args=args, volume={"output": "out"})
    process, log = runs.start(resource, stdout=subprocess.DEVNULL), runs.folder / "out/logs/trainer-0/log.txt"
    cue = rb"\b[3-9]/16\b|Running Evaluation" if moment == "evaluating" else rb"(?s)loss'?: .*loss'?: '?\d"
    wait_until(lambda: log.exists() and re.search(cue, log.read_bytes()), "the moment", 120)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    resource["spec"]["args"] += ["--step_seconds", "0"]
    status = finish(runs, resource, "--retry")
    assert status["phase"] == "Succeeded" and "warnings" not in status and status["resumed"]["argumentsChanged"]
    assert status["resumed"]["step"] == 4 if moment == "evaluating" else status["resumed"]["step"] >= 4

    resource["spec"]["volume"]["output"] = "unbroken"
    finish(runs, resource)
    # An evaluation draws random numbers, and the one that was cut short is not made up for.
    assert moment == "evaluating" or digests(runs.folder) == digests(runs.folder, "unbroken") != []


FOLDS = """
for fold in range(3):
    if SKIPS and os.path.exists(f"done-{fold}"):
        continue
    class Fault(TrainerCallback):
        def on_train_begin(self, args, state, control, **kwargs):
            print(f"fold {fold} begins at {state.global_step}")
        def on_step_end(self, args, state, control, **kwargs):
            if (fold, state.global_step, os.environ["PADDLECREW_ATTEMPT"]) == (1, 12, "0"):
                os.kill(os.getpid(), 9)
    data = trainer.train_dataset
    Trainer(model=copy.deepcopy(model), args=arguments, train_dataset=data, callbacks=[Fault()]).train()
    open(f"done-{fold}", "w").close()
"""


@pytest.mark.parametrize("name", ["paddlenlp", "transformers"])
@pytest.mark.parametrize("skips", [False, True])
def test_each_fold_resumes_only_its_own_checkpoints_from_a_shared_folder(runs, name, skips):
    program = SUITES[name].lasting(saves=3)
    script = program.stage(runs.folder) / "train.py"
    module = "transformers" if name == "transformers" else "paddlenlp.trainer"
    start = script.read_text().partition("trainer.train()")[0]
    script.write_text(f"{start}import copy, os\nfrom {module} import TrainerCallback\nSKIPS = {skips}\n{FOLDS}")
    status = finish(runs, program.job(volume={"output": "out"}))
    begun = re.findall(r"fold (\d) begins at (\d+)", (runs.folder / "out/logs/trainer-0/log.txt").read_text())
    # A fold that is skipped has not been resumed, so its files are kept when the next one replaces them.
    warnings = [each["reason"] for each in status.get("warnings", [])]
    assert (status["phase"], warnings) == ("Succeeded", ["FilesKept"] * skips)
    assert [tuple(map(int, each)) for each in begun] == [(0, 0), (1, 0), *[(0, 24)] * (not skips), (1, 8), (2, 0)]


@pytest.mark.parametrize("name", ["paddleclas", "transformers"])
def test_with_auto_off_a_suite_starts_over_and_its_files_are_kept(runs, name):
    program = SUITES[name].lasting(saves=2)
    folder = program.stage(runs.folder)
    resource = program.job(volume={"output": "out"}, resume={"auto": False})
    finish(runs, resource)
    weights = "output/checkpoint-16/model.safetensors" if name == "transformers" else "output/latest.pdparams"
    first = (folder / weights).stat().st_mtime_ns
    status = finish(runs, resource, "--retry")
    assert "resumed" not in status and [warning["reason"] for warning in status["warnings"]] == ["StartedOver"]
    assert [path.stat().st_mtime_ns for path in runs.folder.glob(f"out/kept/*/{weights}")] == [first]


TORCH = """
import io, os, pathlib, pickle, signal, torch
out, again = pathlib.Path(os.environ["OUTPUT_DIR"]), os.environ["PADDLECREW_ATTEMPT"] != "0"
torch.manual_seed(0)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.Adam(model.parameters())
if again:
    model.load_state_dict(torch.load(out / "model.pt"))
for step in (optimizer.step, torch.compile(optimizer.step, backend="eager")) * 3:
    torch.compile(model, backend="eager", fullgraph=True)(torch.ones(1, 2)).sum().backward()
    step()
class Fatal:
    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)
torch.save(model.state_dict(), out / "model.pt")
(out / "plain").mkdir(exist_ok=True)
torch.save.__wrapped__(model.state_dict(), out / "plain/model.pt")
assert (out / "model.pt").read_bytes() == (out / "plain/model.pt").read_bytes()
assert pickle.loads(pickle.dumps(torch.save)) is torch.save
optimizer.step()
again or torch.save([model.state_dict(), Fatal()], out / "model.pt")
"""


def test_pytorch_compiles_and_saves_as_before_and_a_kill_leaves_its_file_whole(runs):
    python = os.environ.get("TORCH_PYTHON") or LOOPS["pytorch-loop"].command[0]
    status = finish(runs, job(framework="pytorch", command=[python, "-c", TORCH], volume={"output": "out"}))
    assert (status["phase"], status["attempt"], status.get("warnings")) == ("Succeeded", 1, None)
    # The compiled steps are not counted.
    assert (status["resumed"]["step"], status["progress"]["step"]) == (3, 7)
