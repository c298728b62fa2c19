"""Runs whose jobs are gone, on a volume whose helper is a subprocess."""

import json
import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew import Client
from paddlecrew.cli.display.past_screen import print_past_screen
from paddlecrew.client.errors import ForbiddenError
from paddlecrew.client.jobs.past_run import recorded_run
from paddlecrew.client.jobs.resource import Jobs, NoJobError, parse_job
from paddlecrew.client.logs import job_logs, volume_logs
from paddlecrew.client.metrics import history, past_runs
from paddlecrew.manifests.selectors import parse_selector, selects
from paddlecrew.staging.remote.output_folders import find_outputs
from paddlecrew.staging.remote.tree import Tree
from tests.cli.shell import paddlecrew
from tests.jobs import job
from tests.staging.harness import LocalVolume, fill


def result(name, uid="0123abcd", day=1, labels=None, **metrics):
    """A job.json, with only fields that every version has written."""
    status = {
        "phase": "Succeeded",
        "reason": "Completed",
        "startTime": f"2026-01-0{day}T00:00:00Z",
        "completionTime": f"2026-01-0{day}T01:00:00Z",
        "ranks": {"total": 2, "succeeded": 2, "succeededIndexes": "0-1", "summary": "2/2 done"},
        "progress": {"step": 3, "steps": 3, "metrics": metrics, "curve": "loss=1:3 3:2"},
        "failures": [{"attempt": 0, "reason": "Stalled", "message": "stuck", "time": "2026-01-01T00:00:00Z"}],
    }
    metadata = {"name": name, "uid": f"{uid}-ffff", "labels": labels or {}}
    return job(name, volume={}, trainer={"gpu": 2}) | {"metadata": metadata, "status": status}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """`add` writes an output folder, and `jobs` are those that are not gone."""

    def add(folder, document=None, owner=None, **curves):
        points = enumerate(zip(*curves.values(), strict=True), 1)
        lines = [json.dumps({"step": step, "metrics": dict(zip(curves, row, strict=True))}) for step, row in points]
        files = {"logs/trainer-0/log.txt": f"in {folder}\n", "logs/trainer-0/progress.jsonl": "\n".join([*lines, ""])}
        files |= {"job.json": document if isinstance(document, str) else json.dumps(document)} if document else {}
        files |= {f".paddlecrew/owners/1.{owner}.0": "e"} if owner else {}
        fill(volume.root / folder, {name: text.encode() for name, text in files.items()})

    def get(_, name):
        raise NoJobError(name)

    volume, jobs = LocalVolume(fill(tmp_path / "volume", {})), []
    for module in (past_runs, history, job_logs, volume_logs):
        monkeypatch.setattr(module, "Data", lambda *_: nullcontext(volume))
    connection = SimpleNamespace(namespace="team", check_namespace=lambda: None, within=lambda _: connection)
    monkeypatch.setattr(Client, "connection", connection)
    monkeypatch.setattr(Jobs, "get", get)
    monkeypatch.setattr(Jobs, "find", lambda _: list(map(parse_job, jobs)))
    yield SimpleNamespace(add=add, jobs=jobs, root=volume.root)
    volume.close()


def table(line):
    return [row.split() for row in paddlecrew(line).stdout.splitlines()]


def test_past_runs_are_ranked_by_their_final_or_their_best_metric(cluster):
    for name, lr, scores in (("a", "1", [0.9, 0.5]), ("b", "2", [0.6, 0.7])):
        document = result(name, labels={"lr": lr, "sweep": "x"}, top1=scores[-1])
        cluster.add(f"runs/{name}-0123abcd", document, top1=scores, eval_loss=[1, 2], learning_rate=[2, 1])
    titles, first, _ = table("list --past")
    assert titles[4:] == ["TOP1", "BEST:TOP1", "EVAL_LOSS", "BEST:EVAL_LOSS", "FOLDER", "LABELS"]
    assert first[:2] + first[6:] == ["a", "Succeeded", "0.5", "0.9", "2", "1", "runs/a-0123abcd", "lr=1,sweep=x"]
    assert table("list --past --sort-by top1 -r -o name") == [["b"], ["a"]]
    assert table("list --past --sort-by best:top1 -r -o name") == [["a"], ["b"]]
    assert table("list --past -l 'sweep=x,lr notin (1,3)' -o name") == [["b"]]
    assert "best:top1" in paddlecrew("list --past --sort-by best:learning_rate", code=2).stderr
    assert "no selector" in paddlecrew("list --past -l 'a b'", code=2).stderr
    past = json.loads(paddlecrew("status a -o json").stdout)["status"]["past"]
    assert past["metrics"]["learning_rate"] == {"final": 1, "lowest": 1, "highest": 2, "best": None}
    shown = paddlecrew("status a --watch").stdout
    assert "lr=1,sweep=x" in shown and "paddlecrew logs runs/a-0123abcd" in shown
    assert ["top1", "0.5", "0.9", "0.5", "0.9"] in map(str.split, shown.splitlines())


def test_a_name_stands_for_its_latest_run_and_a_folder_for_any(cluster, caplog):
    cluster.add("models/new", result("a", "22222222", day=3), loss=[2])
    cluster.add("runs/a-11111111", result("a", "11111111"), loss=[1])
    cluster.add("runs/a-b-33333333", result("a-b", "33333333", day=4), loss=[3])
    assert paddlecrew("logs a").stdout == "[trainer-0] in models/new\n"
    assert caplog.messages == ["models/new is the latest run of a; for another, give its folder: runs/a-11111111"]
    client = Client()
    assert [client.history(run).curves["loss"] for run in client.past()] == [[(1, 1)], [(1, 2)], [(1, 3)]]
    assert [client.lookup(name).metadata.uid[0] for name in ("a", "runs/a-11111111/")] == ["2", "1"]
    assert "list --past" in paddlecrew("status b", code=3).stderr
    assert "is no job's output folder" in paddlecrew("status models/", code=3).stderr
    assert "nowhere is not on the volume" in paddlecrew("list --past nowhere", code=3).stderr


def test_the_folder_of_a_job_that_is_still_there_is_no_past_run(cluster):
    cluster.jobs += [result("ended"), job("old", volume={"output": "old"}) | {"metadata": {"name": "old", "uid": "1"}}]
    cluster.add("runs/ended-0123abcd", result("ended"))
    cluster.add("old")
    cluster.add("runs/ended-99999999", result("ended", "99999999"))
    assert [run.folder for run in Client().past()] == ["runs/ended-99999999"]
    assert Client().lookup("old/") == parse_job(cluster.jobs[1])


def test_a_run_that_left_no_result_has_its_name_and_its_metrics_and_does_not_lend_them(cluster):
    cluster.add("runs/first-0123abcd", result("first", loss=5), owner="first-retry-1-99999999", loss=[5, 1, 2])
    cluster.add(f"runs/{'x' * 40}-88888888", owner=f"{'x' * 32}-88888888")
    runs = {run.metadata.name: run for run in Client().past()}
    assert runs.keys() == {"first", "first-retry-1", "x" * 40}
    assert (runs["first"].metrics, runs["first-retry-1"].metrics) == (
        {"loss": (5, None, None, None)},
        {"loss": (2, 1, 5, 1)},
    )
    shown = paddlecrew("status first-retry-1").stdout
    assert shown.startswith("first-retry-1  Unknown") and "step 3" in shown and "deleted before it ended" in shown
    assert Client().lookup("first").status.phase == "Succeeded"


def test_damaged_and_foreign_files_hide_no_run_and_make_none(cluster):
    cluster.add("runs/cut-0123abcd", json.dumps(result("cut"))[:-9], loss=[1])
    cluster.add("runs/own-0123abcd", {"status": "the program's own"})
    cluster.add("runs/pipe-0123abcd")
    os.mkfifo(cluster.root / "runs/pipe-0123abcd/job.json")
    cluster.add("odd/\x1b[2J", result("odd", labels={"\x1b[2J": "\n"}) | {"spec": {"command": 7}}, **{"\x1b[2J": [1]})
    fill(cluster.root, {"code/a/job.json": json.dumps(job()).encode(), "set/job.json": b"\xff", "set/logs/a": None})
    fill(cluster.root, {os.fsdecode(b"\xff/logs/prepare-0"): None})
    (cluster.root / "latest").symlink_to("runs/cut-0123abcd")
    (cluster.root / "loop").symlink_to("loop")
    phases = {run.metadata.name: run.status.phase for run in Client().past()}
    assert phases == dict.fromkeys(["cut", "own", "pipe", "\udcff"], "Unknown") | {"odd": "Succeeded"}
    assert "damaged" in paddlecrew("status cut").stdout
    for line in ("list --past -o wide", "list --past -o yaml", "status odd"):
        assert "\x1b" not in paddlecrew(line).output


def test_a_job_is_still_not_found_for_one_who_may_not_read_the_volume(cluster, monkeypatch):
    def refuse(*_):
        raise ForbiddenError("no exec")

    monkeypatch.setattr(past_runs.RunSearch, "find", refuse)
    assert "could not be searched for it: no exec" in paddlecrew("status a", code=3).stderr


def test_the_search_reads_little_of_a_data_set_but_finds_any_number_of_runs(tmp_path):
    runs = [f"sweeps/lr/{number}" for number in range(250)] + ["home/ann/a/b/c/d", "team/runs/a-0123abcd"]
    fill(tmp_path, {f"{run}/logs/trainer-0": None for run in runs})
    for folder in ("home/ann/pictures", "runs"):
        fill(tmp_path / folder, {f"{number}.jpg": b"" for number in range(1000)})
    fill(tmp_path / "runs", {f"empty-{number}-0123abcd": None for number in range(3)})
    read = []
    found = list(find_outputs(Tree(str(tmp_path), "", read.append), ""))
    assert [each for each in found if isinstance(each, str)] == ["home"]
    outputs = {each.path for each in found if not isinstance(each, str)}
    assert outputs == {*runs, *(f"runs/empty-{number}-0123abcd" for number in range(3))}
    assert len(read) < 1000 + 250 + 300


def test_the_search_gives_up_on_a_deep_tree_of_small_folders(tmp_path, monkeypatch):
    monkeypatch.setattr("paddlecrew.staging.remote.output_folders._MISSES", 40)
    fill(tmp_path, {"/".join(f"1{number:03}"): None for number in range(200)} | {"z/a/logs/trainer-0": None})
    read = []
    unsearched, run = find_outputs(Tree(str(tmp_path), "", read.append), "")
    assert (unsearched, run.path) == ("1", "z/a") and len(read) < 30


def paths(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield (key,)
        yield from ((key, *rest) for rest in paths(child))


ODD = [None, True, -(10**18), 10**18, 10**400, 1e308, float("nan"), "", "\x1b[2J", "\ud800", "0-99999999999", [], {}]


@pytest.mark.parametrize(
    ("told", "shown"),
    [
        ({"time": {"starting": 900, "training": 2700}}, "75% useful: starting 15m, training 45m"),
        ({"time": {"starting": -1e308, "training": 1e308, "saving": 1e-9}}, "damaged"),
        ({"time": {}, "timing": {"activity": "training", "since": "2026-01-01T00:00:00Z"}}, "damaged"),
    ],
)
def test_a_past_run_shows_its_account_if_that_is_sound(cluster, told, shown):
    document = result("a")
    document["status"] |= told
    cluster.add("runs/a-0123abcd", document)
    assert shown in paddlecrew("status a").stdout


@settings(max_examples=300)
@given(st.sampled_from(list(paths(result("a", loss=1)))), st.sampled_from([*ODD, "2026-01-01T00:00:00"]))
def test_a_job_json_with_any_wrong_value_is_passed_over_or_shown(path, value):
    node = document = result("a", loss=1)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    if run := recorded_run(json.dumps(document), "claim", "a/b", 0):
        print_past_screen(run)
        assert run.created <= run.ended and run.document["status"]["past"]["folder"] == "a/b"


@pytest.mark.parametrize(
    ("selector", "holds"),
    [
        *((text, True) for text in ("", "a=1", " a == 1 , b.io/c ", "!d", "d!=1", "a in (2, 1)", "b.io/c=")),
        *((text, False) for text in ("a=2", "a=1,d", "!a", "a!=1", "a notin (1)", "d in (1)", "d=")),
    ],
)
def test_a_selector_means_what_it_does_to_kubectl(selector, holds):
    assert selects(parse_selector(selector), {"a": "1", "b.io/c": ""}) == holds
