"""An output folder links to what its job wrote in the working folder, and a retry's copy to the copy before it."""

import pytest

from paddlecrew.errors import PaddlecrewError
from tests.staging.harness import contents, fill

RESULTS = {"epoch_3/weights": b"3", "best/weights": b"3", "latest": b"3"}


def link(volume, **targets):
    for path, target in targets.items():
        (volume.root / path).parent.mkdir(parents=True, exist_ok=True)
        (volume.root / path).symlink_to(target)


@pytest.fixture
def retried(volume):
    fill(volume.root, {"work/job/output/epoch_3/weights": b"3", "work/job/train.py": b""})
    links = {
        "work/job/output/best": "epoch_3",
        "work/job/output/latest": "epoch_3/weights",
        "work/retry/output": "../job/output",
        "runs/job/output": "../../work/retry/output",
    }
    link(volume, **links)
    return volume


@pytest.mark.parametrize(("path", "prefix"), [("runs/job", "output/"), ("runs/job/output", "")])
def test_get_and_ls_reach_the_results_through_every_link(retried, tmp_path, path, prefix):
    wanted = {prefix + name: content for name, content in RESULTS.items()}
    assert not retried.get(path, tmp_path / "got").skipped
    assert contents(tmp_path / "got") == wanted
    assert {entry.path for entry in retried.ls(path, True, follow_links=True) if entry.kind == "file"} == set(wanted)


def test_links_that_dangle_circle_or_leave_the_volume_are_left_out(retried, tmp_path):
    outside = fill(tmp_path / "outside", {"private": b"1"})
    bad = {"gone": "nothing", "self": "self", "back": "../../../runs/job", "up": "..", "out": outside}
    link(retried, **{f"work/job/output/{name}": target for name, target in bad.items()})
    summary = retried.get("runs/job", tmp_path / "got")
    assert set(summary.skipped) == {f"runs/job/output/{name}" for name in bad}
    assert set(contents(tmp_path / "got")) == {f"output/{name}" for name in RESULTS}
    kinds = {entry.path: entry.kind for entry in retried.ls("runs/job", True, follow_links=True)}
    assert [path for path in kinds if kinds[path] == "link"] == ["output/gone", "output/out", "output/self"]
    with pytest.raises(PaddlecrewError, match="leads out of the volume"):
        retried.ls("runs/job/output/out", follow_links=True)


def test_folders_that_link_to_each_other_do_not_multiply(volume):
    link(volume, **{f"all/{one}/{other}": f"../{other}" for one in range(12) for other in range(12)})
    assert len(volume.ls("all/0", True, follow_links=True)) <= 12**3
