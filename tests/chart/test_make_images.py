"""What `make images push` asks of a container engine. `make check-images` really builds."""

import shutil
import subprocess

import pytest

from tests.chart.helm import CHECKOUT, config, render

pytestmark = pytest.mark.slow


def plan(tmp_path, engines, *args):
    """A dry run of make on a machine that has only these engines."""
    (tmp_path / "sed").symlink_to(shutil.which("sed"))
    for engine in engines:
        (tmp_path / engine).touch(0o755)
    command = [shutil.which("make"), "--dry-run", *args]
    return subprocess.run(command, cwd=CHECKOUT, env={"PATH": str(tmp_path)}, capture_output=True, text=True)


@pytest.mark.parametrize("engine", ["docker", "podman", "buildah"])
def test_the_engine_at_hand_builds_and_pushes_the_images_that_the_chart_pulls(tmp_path, engine):
    objects = render({"registry": "example.com/team"})
    operator = objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["image"]
    images = [operator, config(objects)["cpuImage"], config(objects)["gpuImage"]]
    lines = plan(tmp_path, [engine], "images", "push", "REGISTRY=example.com/team").stdout.splitlines()
    assert [line.split(" -t ")[1].split()[0] for line in lines if f"{engine} build " in line] == images
    assert lines[3:] == [f"{engine} push {image}" for image in images]


@pytest.mark.parametrize("args", [[], ["REGISTRY=team"], ["REGISTRY=team/v1.0"]])
def test_a_push_to_no_host_is_refused_before_the_build(tmp_path, args):
    done = plan(tmp_path, ["docker"], "images", "push", *args)
    assert "Name the registry's host" in done.stderr
    assert not done.stdout


def test_a_machine_with_no_engine_is_told_what_to_install(tmp_path):
    assert "docker, podman or buildah" in plan(tmp_path, [], "images").stderr
