import json
import os
import subprocess
import sys

import pytest

from paddlecrew.agent.environment.expansion import expand
from paddlecrew.api.jobfile.reader import read_job
from paddlecrew.cli.main import _HOMES
from paddlecrew.cli.options import seconds
from tests.cli.shell import paddlecrew
from tests.client.conftest import server  # noqa: F401
from tests.jobs import AWKWARD_TEXT, ROOT, job

# ruff: noqa: F811 (fixtures are imported)


@pytest.fixture(autouse=True)
def no_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.chdir(tmp_path)


def listed(*jobs):
    created = {"creationTimestamp": "2027-01-01T00:00:00Z", "namespace": "team"}
    return 200, {"items": [each | {"metadata": each["metadata"] | created} for each in jobs], "metadata": {}}


@pytest.mark.parametrize("command", ["", *_HOMES])
def test_each_help_fits_80_columns(command):
    assert max(map(len, paddlecrew(f"{command} --help").stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"pydantic"}),
        ("run -h", {"paddlecrew.client"}),
        ("list -h", {"paddlecrew.api", "urllib3"}),
        ("data put -h", {"paddlecrew.api", "urllib3"}),
        ("list", {"celpy", "jinja2", "websockets"}),
    ],
)
def test_a_quick_command_loads_nothing_heavy(server, line, unwanted):
    server.kubeconfig()
    server.answers = [listed(job())]
    source = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from paddlecrew.cli.main import main; main()"
    )
    modules = subprocess.check_output([sys.executable, "-c", source, *line.split()], text=True).split()
    assert "typer" in modules and not {*unwanted, "rich", "aiohttp", "kubernetes", "yaml"} & set(modules)


def test_the_cluster_commands_load_without_the_extras_or_the_agents_own_modules():
    modules = ["commands." + home.partition(":")[0] for home in _HOMES.values()] + [
        "display.status_screen",
        "paddlecloud.submit",
        "paddlecloud.files",
    ]
    source = f"""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["pwd", "grp", "resource", "kopf", "paddle", "matplotlib", "numpy"]))
import paddlecrew.client
for name in {modules}: importlib.import_module("paddlecrew.cli." + name)
for each in pkgutil.walk_packages(paddlecrew.client.__path__, "paddlecrew.client."): importlib.import_module(each.name)
"""
    subprocess.run([sys.executable, "-c", source], check=True)


@pytest.mark.parametrize("line", ["-n team list", "--namespace=team list", "list -n team", "-nteam list"])
def test_the_namespace_may_come_before_or_after_the_command(server, line):
    server.kubeconfig()
    server.answers = [listed()]
    assert paddlecrew(line).stderr == "No jobs found in namespace team.\n"
    assert "/namespaces/team/" in server.seen[0].path


@pytest.mark.parametrize("line", ["list", "delete --all", "status a", "logs a", "suspend a", "wait a", "wait --all"])
def test_a_misspelt_namespace_is_not_taken_for_an_empty_one(server, line):
    server.kubeconfig()
    nothing = 200, {"items": [], "metadata": {"resourceVersion": "1"}}
    no_job = 404, {"message": 'trainingjobs.paddlecrew.io "a" not found'}
    server.answers = [no_job if line.startswith(("status", "logs", "suspend")) else nothing, (404, {})]
    assert (
        paddlecrew(f"-n taem {line}", code=3).stderr
        == "error: the cluster has no namespace taem; check -n and --context\n"
    )


def test_a_script_that_stays_behind_is_pointed_out(server, tmp_path):
    server.kubeconfig()
    resource = job(command=["python", "train.py"])
    (tmp_path / "job.json").write_text(json.dumps(resource))
    server.answers = [(201, resource)] * 2
    assert paddlecrew("submit job.json").stderr == ""
    (tmp_path / "train.py").touch()
    assert "train.py is on this machine, but was not staged; `--code .`" in paddlecrew("submit job.json").stderr


def test_a_job_has_no_count_of_restarts_before_it_has_a_status(server):
    server.kubeconfig()
    server.answers = [listed(job("new"), job("old") | {"status": {"restarts": 0}})]
    titles, *rows = map(str.split, paddlecrew("list --sort-by restarts").stdout.splitlines())
    assert [(row[0], row[-2]) for row in rows] == [("old", "0"), ("new", "-")] and titles[-2] == "RESTARTS"


def test_jobs_without_the_metric_come_last_in_either_order(server):
    server.kubeconfig()
    jobs = [
        job(name) | {"status": {"progress": {"metrics": {"f1": f1}}}} for name, f1 in (("b", 10), ("c", 9), ("d", 0))
    ]
    server.answers = [listed(job("a"), *jobs)] * 3
    assert paddlecrew("list --sort-by f1 -o name").stdout.split() == list("dcba")
    assert paddlecrew("list --sort-by f1 -r -o name").stdout.split() == list("bcda")
    assert "there are f1" in paddlecrew("list --sort-by f2", code=2).stderr


def test_a_job_of_a_newer_or_an_older_operator_is_listed_shown_and_printed_whole(server):
    server.kubeconfig()
    status = {"phase": "Hibernating", "novelty": 1, "ranks": {"total": 2, "running": 1}, "progress": {"step": 7}}
    newer = job("newer", framework="jax", trainer={"tpu": 4}) | {"status": status}
    _, page = listed(newer, job("older") | {"status": {"phase": "Running"}})
    server.answers = [(200, page), (200, page), (200, page["items"][0]), (200, page["items"][0]), listed()]
    rows = [line.split()[:5] for line in paddlecrew("list").stdout.splitlines()[1:]]
    assert rows == [["newer", "Hibernating", "1/2", "step", "7"], ["older", "Running", "-", "-", "0"]]
    assert json.loads(paddlecrew("list -o json").stdout)["items"] == page["items"]
    assert paddlecrew("status newer").stdout.startswith("newer  Hibernating")


def test_job_names_are_completed(server):
    server.kubeconfig()
    server.answers = [listed(job("speech"), job("text"))]
    words = {"_PADDLECREW_COMPLETE": "complete_bash", "COMP_WORDS": "paddlecrew logs -n team sp", "COMP_CWORD": "4"}
    program = os.path.join(os.path.dirname(sys.executable), "paddlecrew")
    assert subprocess.check_output([program], env=os.environ | words, text=True) == "speech\n"
    assert "/namespaces/team/" in server.seen[0].path


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("list", 6, "set KUBECONFIG"),
        ("doctor", 1, "set KUBECONFIG"),
        ("submit missing.yaml", 2, "missing.yaml: No such file"),
        ("submit a.py", 2, "paddlecrew submit . -- python a.py"),
        ("run a.py", 2, "paddlecrew template hello"),
        ("submit .", 2, "takes a command"),
        ("submit . --dry-run --memory 16 -- a", 2, "a size with a unit"),
        ("submit . --dry-run --env NOT_EXPORTED -- a", 2, "NAME=VALUE"),
        ("wait a --timeout soon", 2, "90s"),
        ("list --past -A", 2, "cannot go with -A"),
        ("list speech", 2, "paddlecrew status JOB"),
        ("delete", 2, "say which jobs"),
        ("plot a -o a.txt", 2, ".png"),
        ("lsit", 2, "Did you mean 'list'"),
    ],
)
def test_a_mistake_gets_words_and_its_exit_code(tmp_path, line, code, words):
    (tmp_path / "a.py").touch()
    assert words in paddlecrew(line, code=code).output


@pytest.mark.parametrize("text", [AWKWARD_TEXT, "1e-3", "y", "010", "a$$b", "one\ntwo\n", "", "null", "12:30"])
def test_a_dry_run_needs_no_cluster_and_keeps_text_as_it_was_typed(tmp_path, text):
    (tmp_path / "train.py").touch()
    (tmp_path / "job.yaml").write_text(paddlecrew("submit . --dry-run --env", f"A={text}", "--", "a", text).stdout)
    spec = read_job(tmp_path / "job.yaml").spec
    assert expand(spec.env[0].value, {}) == expand(spec.command[1], {}) == text


@pytest.mark.parametrize(
    ("flags", "stem"),
    [
        ("--generate-name {}", "mnist-pserver"),
        ("{} --generate-name", "mnist-pserver"),
        ("{} --generate-name lr-", "lr"),
    ],
)
def test_flags_change_a_job_file(flags, stem):
    line = flags.format(ROOT / "trainer/jobs/mnist-pserver.yaml")
    made = json.loads(paddlecrew(f"submit {line} --dry-run -o json --gpu 4 --pservers 0 -- python a.py --gpu 1").stdout)
    assert (made["metadata"]["name"][:-6], made["spec"]["command"]) == (stem, ["python", "a.py", "--gpu", "1"])
    assert made["spec"]["trainer"]["gpu"] == 4 and not {"args", "pserver"} & made["spec"].keys()


def test_render_shows_every_role_without_a_cluster_and_refuses_what_the_operator_would(tmp_path):
    (tmp_path / "job.json").write_text(json.dumps(job(prepare={"command": ["a"]}, pserver={}, trainer={"replicas": 2})))
    pods = json.loads(paddlecrew("render job.json -o json").stdout)["items"]
    assert [pod["metadata"]["name"][13:] for pod in pods] == ["prepare", "pserver-0", "trainer-0", "trainer-1"]
    assert "must be Never" in paddlecrew("render job.json --set template.spec.restartPolicy=Always", code=2).stderr


def test_times_are_read_as_kubectl_writes_them():
    assert [seconds(text) for text in ("90", "1.5s", "1h30m", "500ms")] == [90, 1.5, 5400, 0.5]


@pytest.mark.parametrize("command", ["", "data ls", *_HOMES])
def test_the_namespace_may_come_before_any_help(command):
    assert paddlecrew(f"-n team --context=x {command} --help").stdout == paddlecrew(f"{command} --help").stdout


def test_what_needs_no_cluster_ignores_the_namespace():
    assert paddlecrew("-n team template hello").stdout == paddlecrew("template hello").stdout
    assert paddlecrew("data -n team -h").stdout == paddlecrew("data -h -n team").stdout == paddlecrew("data -h").stdout
    assert "Did you mean 'list'" in paddlecrew("-n team lsit", code=2).stderr


@pytest.mark.parametrize("line", ["-n team data init", "data -n team init", "--context x data init -n team"])
def test_the_namespace_reaches_a_data_command(server, line):
    server.kubeconfig()
    server.answers = [(403, {})]
    paddlecrew(line, code=5)
    assert "/namespaces/team/" in server.seen[0].path
