import re
import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest

from tests.jobs import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["make", "dist", f"DIST={folder}"], cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(dist):
    """It is built from the source package, so what it holds is in both."""
    return zipfile.ZipFile(next(dist.glob("*.whl")))


def metadata_of(wheel):
    return message_from_bytes(wheel.read(next(name for name in wheel.namelist() if name.endswith("/METADATA"))))


def test_packages_chart_and_images_have_one_version(dist, wheel):
    version = metadata_of(wheel)["Version"]
    built = {path.name for path in dist.glob("paddlecrew-*")}
    assert built == {f"paddlecrew-{version}{end}" for end in ("-py3-none-any.whl", ".tar.gz", ".tgz")}
    plan = subprocess.run(["make", "-n", "images", "ENGINE=docker"], cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"-t \S+:(\S+)", plan) == [version] * 3


def test_the_wheel_carries_every_template_and_every_file_of_the_packages(wheel):
    sources = {
        "operator/": "",
        "trainer/paddlecrew_trainer/": "paddlecrew_trainer/",
        "trainer/jobs/": "paddlecrew_jobs/",
    }
    for source, target in sources.items():
        files = subprocess.run(["git", "ls-files"], cwd=ROOT / source, capture_output=True, text=True).stdout.split()
        assert files and {target + name for name in files} <= set(wheel.namelist())


def test_the_base_install_needs_neither_paddle_nor_kopf(wheel):
    base = [each for each in metadata_of(wheel).get_all("Requires-Dist") if "extra ==" not in each]
    assert base and not [each for each in base if each.startswith(("paddle", "kopf"))]


def test_an_image_never_asks_the_index_for_our_own_name():
    command = [sys.executable, "images/requirements.py", "trainer"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "soundfile" in listed and "paddlecrew" not in listed
