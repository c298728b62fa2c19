"""The prepare step's own program, without pip."""

import json
import os
import time

import pytest

from paddlecrew.agent.environment.packages import CACHE, CHOICE, IDLE_SECONDS, RECORD, USED
from paddlecrew.agent.prepare import cache
from paddlecrew.agent.prepare.errors import StepError, pip_failure
from paddlecrew.agent.prepare.local_sources import digest_of
from paddlecrew.agent.prepare.requirements import Requirements
from paddlecrew.protocol.messages import GONE
from paddlecrew.protocol.redaction import hide, secrets_in
from paddlecrew.protocol.settings import PREPARE_PROGRAM
from tests.agent.harness import Pod, program, shell

CLONE = """
    mkdir code || exit 128
    touch code/part
    [ $(printenv PADDLECREW_ATTEMPT) = 0 ] && kill -9 $PPID && exit
    touch code/rest
"""


@pytest.fixture
def pod_with(tmp_path):
    pods = []

    def start(command, **settings):
        (tmp_path / "data").mkdir(exist_ok=True)
        pods.append(Pod(tmp_path, command, **settings))
        return pods[-1]

    yield start
    for pod in pods:
        pod.close()


def preparing(command):
    return [program()[0], "-I", "-S", "-u", f"$({PREPARE_PROGRAM})", *command]


def test_half_a_clone_is_set_aside_and_a_whole_one_is_no_failure(pod_with, tmp_path):
    pod = pod_with(preparing(shell(CLONE)), role="prepare", working_dir="code")
    (tmp_path / "data/code.unfinished/mine").mkdir(parents=True)
    assert [pod.run(attempt).ended()["state"] for attempt in range(3)] == ["failed", "succeeded", "succeeded"]
    made = sorted(str(path.relative_to(tmp_path / "data")) for path in tmp_path.glob("data/code*/*"))
    assert made == ["code.unfinished-1/part", "code.unfinished/mine", "code/part", "code/rest"]


@pytest.mark.parametrize(
    ("command", "retry"), [("true", False), ("./make.sh", False), ("echo no network; exit 1", True)]
)
def test_a_command_that_does_not_make_the_working_folder_is_told_so(pod_with, command, retry):
    diagnosis = pod_with(preparing(shell(command)), role="prepare", working_dir="code").run().ended()["diagnosis"]
    assert (diagnosis["reason"], diagnosis["retry"]) == ("MissingData", retry) and "folder code" in diagnosis["message"]


def test_in_a_staged_folder_the_command_runs_as_it_does_alone(pod_with, tmp_path):
    code = tmp_path / "data/code"
    code.mkdir(parents=True)
    (code / "mine.py").write_text("")
    command = program("import mine; print(os.getcwd(), os.environ['PWD'], os.getsid(0) == os.getpid()); sys.exit(7)")
    pod = pod_with(preparing(command), role="prepare", working_dir="code").run()
    assert pod.ended()["exit_code"] == 7 and pod.log("prepare-0").decode().split() == [str(code), str(code), "True"]


@pytest.mark.parametrize(("platform", "reason"), [(None, GONE), ("Python 2.7 on mips", "RequirementsFailed")])
def test_a_pod_starts_no_rank_without_the_jobs_packages(pod_with, tmp_path, platform, reason):
    if platform:
        (tmp_path / "data/out" / CHOICE).parent.mkdir(parents=True)
        (tmp_path / "data/out" / CHOICE).write_text(json.dumps({"folder": "any", "platform": platform}))
    pod = pod_with(["true"], installs=True)
    pod.ready()
    assert pod.report["problem"]["reason"] == reason


def read(folder, content, *packages):
    (folder / "requirements.txt").write_bytes(content)
    return Requirements(folder, "requirements.txt", list(packages))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gbk"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, end):
    text = "-i https://example.com/simple\n# 依赖 \\\n\na==1 \\\n --hash=x  # why\n  b @ https://example.com/b#egg=b\n"
    lines = read(tmp_path, text.replace("\n", end).encode(encoding)).lines
    assert [line.text for line in lines][1:] == ["a==1  --hash=x", "b @ https://example.com/b#egg=b"]
    assert [line.origin for line in lines] == [f"requirements.txt, line {number}" for number in (1, 4, 6)]


@pytest.mark.parametrize(
    ("text", "name", "local"),
    [
        ("Torch==2.1+cu118; python_version>'3'", "Torch", None),
        ("https://example.com/paddlepaddle_gpu-2.6.2-cp311-cp311-linux_x86_64.whl", "paddlepaddle_gpu", None),
        ("-e git+https://example.com/a@v1#egg=torch", "torch", None),
        ("-e .", "", ""),
        ("--editable=./my lib[dev]", "", "my lib"),
        ('-e "./my lib[dev]"', "", "my lib"),
        ("lib @ file://FOLDER/my%20lib", "lib", "my lib"),
        ('--no-index -f "my lib"', "", "my lib"),
        ("./a-1-py3-none-win32.whl ; os_name == 'nt'", "a", None),
    ],
)
def test_a_line_tells_its_package_and_the_files_that_it_needs(tmp_path, text, name, local):
    (tmp_path / "my lib").mkdir()
    (line,) = read(tmp_path, text.replace("FOLDER", str(tmp_path)).encode()).lines
    assert (line.name, line.local and line.local[0]) == (name, None if local is None else tmp_path / local)


def test_what_is_missing_or_circular_is_named_with_its_line(tmp_path):
    assert read(tmp_path, b"a\n-r dev.txt\nb @ file:///from/conda", "./c").missing == [
        "requirements.txt, line 2: the working folder has no file dev.txt",
        "requirements.txt, line 3: file:///from/conda does not exist here",
        "spec.pip[0]: ./c does not exist here",
    ]
    with pytest.raises(StepError) as raised:
        read(tmp_path, b"-r requirements.txt")
    assert raised.value.diagnosis.message.endswith("line 1: requirements.txt includes itself")


def test_a_project_is_another_when_its_source_changes_but_not_when_it_has_run(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA_DIR", str(tmp_path))
    monkeypatch.setenv("OUTPUT_DIR", str(tmp_path / "out"))
    digests = []
    for name in ("lib/a.py", "lib/__pycache__/a.pyc", "out/log", f"{CACHE}/x", "lib/b.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("")
        digests.append(digest_of(tmp_path))
    assert len(set(digests[:-1])) == 1 and digests[-1] != digests[0]


def provide(data, number, idle=True):
    folder = cache.provide(data, f"{number:016x}", lambda folder: [str((folder / "module.py").write_text("12345"))])
    when = time.time() - 2 * IDLE_SECONDS * idle + number
    os.utime(folder / USED, (when, when))
    return folder


@pytest.mark.parametrize("bound", [("MOST_INSTALLS", 2), ("MOST_BYTES", 10)])
def test_the_longest_unused_go_first_and_none_that_is_in_use(tmp_path, monkeypatch, bound):
    folders = [provide(tmp_path, number) for number in range(5)]
    (folders[4] / RECORD).unlink()
    (tmp_path / CACHE / "mine").mkdir()
    monkeypatch.setattr(cache, *bound)
    assert provide(tmp_path, 1, idle=False) == folders[1]
    assert [folder.exists() for folder in folders] == [False, True, False, True, False]
    busy = [folders[1]] + [provide(tmp_path, number, idle=False) for number in range(5, 8)]
    assert {*busy, tmp_path / CACHE / "mine"} == {path for path in (tmp_path / CACHE).iterdir() if path.is_dir()}


def test_an_install_that_has_lost_files_is_not_reused(tmp_path):
    folder = provide(tmp_path, 1)
    (folder / "module.py").unlink()
    assert provide(tmp_path, 1) != folder


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("https://me:p%40ssword@example.com/simple", "p%40ssword or p@ssword"),
        ("https://me:ssword/half@example.com/simple", "Failed to parse: https://me:ssword/half"),
        ("https://example.com/ssword01234567890123456789/simple", "Retrying: /ssword01234567890123456789/simple/a/"),
        ("", "Downloading https://ssword@example.com/a.whl?token=ssword&x=1"),
    ],
)
def test_credentials_are_hidden_in_any_form_that_pip_prints(address, said):
    assert "ssword" not in hide(said, secrets_in([address]))


NO_VERSION = "ERROR: Could not find a version that satisfies the requirement a (from versions: none)"


@pytest.mark.parametrize(
    ("output", "cause", "retry"),
    [
        (f"WARNING: Retrying (Retry(total=4)) after Connection reset\n{NO_VERSION}", "requirement a", False),
        (f"Could not fetch URL http://x/a/: 503 Server Error - skipping\n{NO_VERSION}", "503 Server Error;", True),
        ("ERROR: Could not install packages due to an OSError: No space left on device", "free some space", True),
        ("ERROR: Invalid requirement: 'a=1' (from requirements.txt, line 1)\nHint: = is", "'a=1' (from req", False),
        (
            "The conflict is caused by:\n a 1 depends on c<2\n b 1 depends on c>2\nERROR: ResolutionImpossible: see",
            "they conflict: a 1 depends on c<2; b 1 depends on c>2",
            False,
        ),
        (
            "error: subprocess-exited-with-error\n  error: command 'gcc' failed\nERROR: Failed to build a",
            "Failed to build a: command 'gcc' failed",
            False,
        ),
    ],
)
def test_a_failure_has_pips_cause_and_is_retried_only_if_that_can_help(output, cause, retry):
    diagnosis = pip_failure(1, output.splitlines()).diagnosis
    assert cause in diagnosis.message and diagnosis.retry == retry
