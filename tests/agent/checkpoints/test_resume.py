"""spec.resume, results and signs of work, for programs that use no framework."""

import io
import json
import os
import pickle
import random
import time
import zipfile

import pytest

from paddlecrew.agent.checkpoints.integrity import is_cut_short, torn_files
from paddlecrew.agent.checkpoints.rank_saves import job_of
from paddlecrew.agent.checkpoints.resume import Checkpoints
from paddlecrew.agent.probe.checkpoints.journal import Call, Save
from paddlecrew.agent.probe.suites.call_matching import same_call
from paddlecrew.protocol.settings import Settings
from tests.agent.harness import program, shell, until

RESUME = {"checkpoint_pattern": "$(OUTPUT_DIR)/step-*", "resume_args": ["--from=$(CHECKPOINT)"]}


def finish(pod, attempt=0):
    rank = pod.run(attempt).ended()
    pod.order("stop", attempt)
    until(lambda: pod.report["state"] == "halted")
    return rank


def test_the_newest_folder_that_has_all_its_files_is_resumed_and_only_then_are_the_args_added(start):
    source = """
        print(sys.argv[1:], repr(os.environ["CHECKPOINT"]))
        for step, names in ((9, "ab"), (10, "ab"), (11, "a")) if not attempt else ():
            (out / f"step-{step}").mkdir()
            for name in names:
                (out / f"step-{step}" / name).write_text("weights")
    """
    pod = start(program(source), **RESUME)
    assert finish(pod)["resumed"] is None
    assert finish(pod, 1)["resumed"]["checkpoint"] == "out/step-10"
    newest = str(pod.output / "step-10")
    assert pod.log().decode().split("\n")[::3] == ["[] ''", f"['--from={newest}'] '{newest}'"]


@pytest.mark.parametrize(("lineage", "resumed"), [("first", "out/step-1"), ("another", None)])
def test_a_retry_resumes_what_its_job_saved_and_another_job_does_not(start, tmp_path, lineage, resumed):
    data = {"DATA_DIR": str(tmp_path / "data"), "OUTPUT_DIR": str(tmp_path / "data/out")}
    first = start(shell("echo weights > $OUTPUT_DIR/step-1"), lineage="first", arguments="a", **RESUME)
    finish(first)
    first.order("exit")
    # Put there between the two, by nobody that we know.
    (tmp_path / "data/out/step-2").write_text("weights")
    settings = {"job": "second", "lineage": lineage, "is_retry": True, "arguments": "b"}
    found = finish(start(["true"], folder=tmp_path / "second", env=data, **settings, **RESUME))["resumed"]
    assert (found and found["checkpoint"]) == resumed
    assert not found or (found["arguments_changed"], found["code_changed"]) == (True, False)


def whole_files():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("weights", "x" * 300)
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (3, 20), }\n"
    tensors = json.dumps({"__metadata__": {}, "w": {"data_offsets": [0, 240]}}).encode()
    return {
        "a.pt": archive.getvalue(),
        "a.pdparams": pickle.dumps(["x" * 300], 4),
        "a.npy": b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + bytes(240),
        "a.safetensors": len(tensors).to_bytes(8, "little") + tensors + bytes(240),
    }


@pytest.mark.parametrize("name", whole_files())
def test_a_file_that_ends_before_its_format_does_is_known_wherever_it_was_cut(tmp_path, name):
    content, path = whole_files()[name], tmp_path / name
    for length in (0, *range(16, len(content) - 22), len(content)):
        path.write_bytes(content[:length])
        assert is_cut_short(str(path)) == (length < len(content)), length


def save(step, files, under_way="", sealed=False):
    """Files are apart by spaces."""
    done, begun = dict.fromkeys(files.split()), f"{files} {under_way}".split()
    return Save(f"{step} {files}", "run", step=step, begun=begun, files=done, sealed=sealed)


@pytest.mark.parametrize(
    ("by_rank", "torn"),
    [
        ([[save(1, "m.w m.opt")]], ""),
        ([[save(1, "m.w", "m.opt")]], "m.opt m.w"),
        ([[save(1, "last.w last.opt", "best.w")]], "best.w"),
        ([[save(1, "m1.w m1.opt", sealed=True), save(2, "m2.w")]], "m2.w"),
        ([[save(1, "model.w adam.opt optimizer.pt", sealed=True), save(2, "model.w")]], "model.w"),
        ([[save(1, "step_1/a step_1/b", sealed=True), save(2, "step_2/a")]], "step_2/a"),
        ([[save(1, "m.w m.opt", sealed=True), save(2, "m.w", sealed=True)]], ""),
        ([[save(1, "exp1/last.w exp1/best.w", sealed=True), save(2, "exp1/last.w")]], ""),
        ([[save(1, "last.w last.opt best.w best.opt", sealed=True), save(2, "last.w last.opt")]], ""),
        ([[save(1, "shard0.pt")], [save(1, "", "shard1.pt")]], "shard0.pt shard1.pt"),
        ([[save(1, "shard0.pt", sealed=True), save(2, "shard0.pt")], [save(1, "shard1.pt", sealed=True)]], "shard0.pt"),
    ],
)
def test_a_file_is_torn_only_if_one_that_belongs_with_it_is_missing(by_rank, torn):
    assert sorted(path for _, path in torn_files(dict(enumerate(by_rank)))) == torn.split()


def test_a_call_never_continues_another_fold_whatever_is_skipped_or_renamed():
    chance, continued = random.Random(4), 0
    for _ in range(3000):
        folds, recorded, fold_of, done = chance.randint(1, 4), {}, {}, set()
        by_argv, by_folder, counts, dated, skips = (chance.random() < 0.5 for _ in range(5))
        # Nothing tells dated folds apart that are also skipped.
        skips &= not dated or by_argv
        for run in range(4):
            for fold in (fold for fold in range(folds) if not (skips and fold in done)):
                folder, argv = f"{fold * by_folder}-{run * dated}", str(fold * by_argv)
                now = Call(f"{run}-{fold}", str(run), "job", "", "suite", folder, argv, marks={"fold": fold * counts})
                now, before = same_call(now, list(recorded.values()), lambda call: False)
                assert not before or fold_of[before.id] == fold
                assert before or dated or not (by_argv or by_folder or counts) or fold not in fold_of.values()
                continued += bool(before)
                now.id = before.id if before else now.id
                recorded[now.id], fold_of[now.id] = now, fold
                if chance.random() < 0.4:
                    break
                now.finished = True
                done.add(fold)
    assert continued > 3000


@pytest.mark.parametrize(("folder", "continues"), [("output", True), ("another", False)])
def test_finished_work_goes_on_with_other_arguments_only_in_its_own_folder(folder, continues):
    first = Call("a", "0", "job", folder="output", argv="ten epochs", finished=True)
    _, before = same_call(Call("b", "1", "job", folder=folder, argv="twenty"), [first], lambda call: True)
    assert (before is first) == continues


def test_only_the_kept_files_of_the_furthest_and_the_latest_runs_stay(tmp_path):
    job = job_of(Settings("trainer", []), {"DATA_DIR": str(tmp_path), "OUTPUT_DIR": str(tmp_path)}, 5, "trainer-0")
    (tmp_path / ".paddlecrew/trainer-0").mkdir(parents=True)
    with open(tmp_path / ".paddlecrew/trainer-0/saves.jsonl", "w") as journal:
        for attempt, step in enumerate((5, 90, 7, 3, 4)):
            run = f"job-attempt-{attempt}"
            print(json.dumps({"kind": "save", "id": run, "run": run, "step": step, "sealed": True}), file=journal)
            (tmp_path / "kept" / run).mkdir(parents=True)
    (tmp_path / "kept/my-own-attempt-1").mkdir()
    Checkpoints(job).prune_kept()
    assert sorted(os.listdir(tmp_path / "kept")) == ["job-attempt-1", "job-attempt-4", "my-own-attempt-1"]


def test_results_are_linked_from_the_output_folder_and_follow_into_new_code(start, tmp_path):
    data = tmp_path / "data"
    for copy in ("old", "new"):
        (data / copy / "models").mkdir(parents=True)
        (data / copy / f"{copy}.py").touch()
    command = shell(
        "mkdir -p output __pycache__; echo $PWD >> output/trail; [ ! -L output -a ! -e $OUTPUT_DIR/output ]"
    )
    rank = finish(start(command, working_dir="old", owns_working_dir=True))
    assert (rank["results"], os.readlink(data / "out/output")) == (["old/output"], "../old/output")
    env = {"DATA_DIR": str(data), "OUTPUT_DIR": str(data / "out")}
    rank = finish(start(command, folder=tmp_path / "retry", env=env, working_dir="new", owns_working_dir=True))
    assert (rank["state"], rank["results"]) == ("succeeded", ["new/output"]) and not (data / "new/old.py").exists()
    assert (data / "old/output").samefile(data / "new/output")
    assert (data / "out/output/trail").read_text().split() == [str(data / "old"), str(data / "new")]


def test_a_slow_download_is_a_sign_of_life_and_a_monitors_writes_are_none(start):
    source = """
        import threading
        def trickle(name, end):
            with open(out / name, "wb", buffering=0) as file:
                while not (out / end).exists():
                    file.write(b"x")
                    time.sleep(0.05)
        threading.Thread(target=trickle, args=("monitor", "never"), daemon=True).start()
        trickle("download", "downloaded")
        time.sleep(600)
    """
    pod, began = start(program(source)).run(), time.monotonic()
    until(lambda: pod.report["ranks"][0]["active_at"] > began + 1)
    (pod.output / "downloaded").touch()
    until(lambda: time.monotonic() - pod.report["ranks"][0]["active_at"] > 3)
