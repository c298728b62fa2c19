"""The real pip, in an environment that has Paddle and no pip of its own."""

import json
import os
import signal
import subprocess

import pytest

from tests.agent.harness import until
from tests.jobs import job, python
from tests.wheels import PASSWORD, Index, files_of, wheel, write

pytestmark = pytest.mark.slow
IN_CODE = {"workingDir": "code"}


@pytest.fixture
def index(monkeypatch):
    with Index() as index:
        for name, value in index.variables.items():
            monkeypatch.setenv(name, value)
        yield index


def installs(runs):
    return sorted(path.parent for path in runs.folder.glob("cache/requirements/*/installed.json"))


def test_a_list_adds_what_the_image_lacks_keeps_its_framework_and_is_reused(runs, index, monkeypatch):
    image = runs.folder / "image"
    for name, version in {"torch": "2.3.0", "has": "1.0", "pinned": "1.0"}.items():
        write(image, files_of(name, version))
        index.add(name, "3.0")
    write(image, {"sitecustomize.py": "import sys; sys.images_own = True"})
    monkeypatch.setenv("PYTHONPATH", str(image))
    index.add("paddlepaddle_gpu", "2.6.2")
    index.add("backport", "1.0", files={"json.py": "raise SystemExit('shadowed')"})
    for version, numpy in {"1.0": "numpy", "2.0": "numpy>=99"}.items():
        index.add("vision", version, requires=[numpy])
    index.add("numpy", "99.0")
    needs = ["torch>=3", "paddlepaddle-gpu<3", "has", "backport", "vision"]
    index.add("tool", "1.0", requires=needs, script="tool", files={"tool.pth": "import sys; sys.from_pth = True"})
    code = write(runs.folder / "code", {"more/base.txt": "-c pins.txt\npinned", "more/pins.txt": "pinned==3.0"})
    listed = "# 依赖\r\ntool  # why\r\npaddlepaddle-gpu==2.6.2\r\ntorch==3.0\r\n-r more/base.txt\r\n"
    (code / "requirements.txt").write_text(listed, encoding="utf-16")
    command = python("""
        import subprocess, has, pinned, tool, torch
        assert (has.version, pinned.version, torch.version) == ("1.0", "3.0", "2.3.0")
        assert sys.from_pth and sys.images_own and os.environ["PYTHONPATH"].split(":")[0].endswith("/site")
        subprocess.run(["tool"], check=True)
    """)
    resource = job(command=command, requirements="requirements.txt", volume=IN_CODE)

    first = runs.finish(resource)
    assert first.returncode == 0 and "[trainer-0] script of 1.0" in first.stdout, first.stdout
    for line in ("Installing requirements.txt", "keeping the image's paddlepaddle 3.0.0", "kept: torch>=3 (for tool"):
        assert line in first.stdout
    assert set(index.downloads) == {"tool-1.0", "pinned-3.0", "backport-1.0", "vision-2.0", "vision-1.0"}
    (folder,) = installs(runs)
    assert list(folder.rglob("vision/__pycache__/*.pyc")) and (image / "pinned-1.0.dist-info").exists()
    assert PASSWORD not in first.stdout
    assert not [path for path in runs.folder.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]

    index.downloads.clear()
    (code / "requirements.txt").write_text("\ufefftool\n-r more/base.txt")
    assert runs.finish(resource).returncode == 0 and not index.downloads

    write(image, files_of("vision", "0.1"))
    assert runs.finish(resource).returncode == 0
    assert len(installs(runs)) == 2 and "vision-1.0" not in index.downloads


def test_a_job_waits_for_another_that_installs_and_takes_over_when_that_is_killed(runs, index):
    index.add("tool", "1.0")
    index.open.clear()
    resource = job(command=["python", "-c", "import tool"], pip=["tool"], volume={})
    first = runs.start(resource)
    until(lambda: index.downloads)
    second = runs.start(resource)
    assert any("waiting for another job" in line for line in second.stdout)
    first.send_signal(signal.SIGKILL)
    until(lambda: len(index.downloads) == 2)
    index.open.set()
    assert second.wait() == 0 and len(installs(runs)) == 1


def test_prepare_has_the_packages_and_may_clone_the_code_with_its_requirements(runs, index):
    backend = f"""
import importlib.util, pathlib
def build_wheel(folder, *_, **__):
    assert not importlib.util.find_spec("paddle"), "the image's packages would outrank the build's own"
    name, content = {wheel("project", "1.0")!r}
    pathlib.Path("built").touch()
    pathlib.Path(folder, name).write_bytes(content)
    return name
"""
    build = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    origin = write(runs.folder / "origin", {"requirements.txt": "-e .", "pyproject.toml": build, "backend.py": backend})
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm code"
    subprocess.run(commit, shell=True, cwd=origin, check=True)
    index.add("tool", "1.0", script="tool")
    resource = job(
        command=["python", "-c", "import project, tool"],
        prepare={"command": ["sh", "-c", "tool && git clone origin code"]},
        requirements="requirements.txt",
        pip=["tool"],
        volume=IN_CODE,
    )
    result = runs.finish(resource)
    assert result.returncode == 0, result.stdout
    assert not (runs.folder / "code/built").exists()
    again = runs.finish(resource)
    assert again.returncode == 0 and "made code before" in again.stdout and "Collecting" not in again.stdout


def test_a_package_that_does_not_exist_fails_the_job_at_once_with_pips_words(runs, index):
    write(runs.folder / "code", {"requirements.txt": "# first\nno-such-thing==1"})
    result = runs.finish(job(requirements="requirements.txt", volume=IN_CODE), "-o", "json")
    status = json.loads(result.stdout)["status"]
    assert (status["phase"], status["reason"], status["restarts"]) == ("Failed", "RequirementsFailed", 0)
    assert "satisfies the requirement no-such-thing==1" in status["message"]
    assert os.listdir(runs.folder / "cache/requirements") == [".gitignore"]


def test_a_wrong_password_is_named_and_not_shown(runs, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace(PASSWORD, "an-old-one"))
    result = runs.finish(job(pip=["tool"], volume={}), "-o", "json")
    status = json.loads(result.stdout)["status"]
    assert status["restarts"] == 0 and "401" in status["message"] and "an-old-one" not in result.stdout + result.stderr
