import errno
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor

import pytest

from paddlecrew_trainer.derived import derived_file, derived_folder
from paddlecrew_trainer.errors import TrainerError

FORK = multiprocessing.get_context("fork")


def derive(kind, root, suffix="", die=False):
    """The source in capitals. Each build leaves a line in `builds`."""

    def write(file):
        with (root / "builds").open("a") as builds:
            builds.write("built\n")
        file.write_text("half")
        if die:
            os.kill(os.getpid(), signal.SIGKILL)
        file.write_text((root / "source").read_text().upper() + suffix)

    sources, settings = [root / "source"], {"suffix": suffix}
    if kind == "file":
        return derived_file(root / "made/text", sources, settings, write).read_text()
    folder = derived_folder(root / "made", "upper", sources, settings, lambda draft: write(draft / "text"))
    return (folder / "text").read_text()


def elsewhere(*arguments):
    process = FORK.Process(target=derive, args=arguments)
    process.start()
    process.join()


def builds(root):
    return len((root / "builds").read_text().splitlines())


@pytest.fixture
def root(tmp_path):
    (tmp_path / "source").write_text("one")
    return tmp_path


@pytest.fixture(params=["file", "folder"])
def kind(request):
    return request.param


def test_it_is_built_again_only_for_another_source_or_other_settings(kind, root):
    assert (derive(kind, root), derive(kind, root), builds(root)) == ("ONE", "ONE", 1)
    (root / "source").write_text("three")
    assert (derive(kind, root), derive(kind, root, "!"), builds(root)) == ("THREE", "THREE!", 3)


@pytest.mark.parametrize("locks", ["working", "refused", "granted to all"])
def test_twenty_at_once_all_get_it_whole(kind, root, monkeypatch, locks):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if locks != "working":
        monkeypatch.setattr("fcntl.flock", refuse if locks == "refused" else lambda *_: None)
    with ProcessPoolExecutor(20, FORK) as pool:
        assert list(pool.map(derive, [kind] * 20, [root] * 20)) == ["ONE"] * 20
    assert builds(root) == 1 or locks != "working"


def test_a_builder_that_is_killed_leaves_nothing_for_long(kind, root):
    elsewhere(kind, root, "", True)
    os.utime(next(root.rglob("*-draft-*")), (0, 0))
    assert derive(kind, root) == "ONE"
    assert len(list(root.rglob("text"))) == 1


def test_a_stale_folder_goes_unless_a_job_still_uses_it(root):
    for text, run in (("two", elsewhere), ("three", derive), ("eleven", elsewhere)):
        (root / "source").write_text(text)
        run("folder", root)
    assert {file.read_text() for file in root.rglob("text")} == {"THREE", "ELEVEN"}


@pytest.mark.parametrize("was_ours", [True, False])
def test_a_file_that_the_user_made_or_edited_is_left_alone(root, was_ours):
    derive("file", root) if was_ours else (root / "made").mkdir()
    (root / "made/text").write_text("mine")
    assert derive("file", root, "!") == "mine"


def test_a_missing_source_is_named(kind, tmp_path):
    with pytest.raises(TrainerError, match=r"cannot open .*source"):
        derive(kind, tmp_path)


def test_nothing_is_made_from_a_source_that_changes_meanwhile(kind, root):
    def build(draft):
        (draft if kind == "file" else draft / "text").write_text("ONE")
        (root / "source").write_text("one, two")

    place = (root / "made/text",) if kind == "file" else (root / "made", "upper")
    with pytest.raises(TrainerError, match="changed while it was read") as caught:
        (derived_file if kind == "file" else derived_folder)(*place, [root / "source"], {}, build)
    assert caught.value.retry and not list(root.rglob("text"))
