import errno
import mmap
import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor

import pytest

from paddlecrew_trainer.data.cache import cached_file, cached_folder
from paddlecrew_trainer.errors import TrainerError
from tests.trainer.volumes import FORK, running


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
        return cached_file(root / "made/text", sources, settings, write).read_text()
    folder = cached_folder(root / "made", "upper", sources, settings, lambda temp: write(temp / "text"))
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
    assert builds(root) == 1


def test_a_builder_that_is_killed_leaves_nothing(kind, root):
    elsewhere(kind, root, "", True)
    assert derive(kind, root) == "ONE"
    assert len(list(root.rglob("text"))) == 1


def test_a_builder_that_is_frozen_on_another_node_holds_nobody_up_and_keeps_its_draft(root, short_lease):
    def build(pause):
        cached_folder(root / "made", "upper", [root / "source"], {"suffix": ""}, lambda temp: pause())

    with running(build, node="other") as builder:
        builder.freeze()
        assert derive("folder", root) == "ONE"
        builder.finish()


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_stale_folder_stays_while_a_node_whose_locks_we_do_not_see_reads_it(root, smb, is_frozen):
    def read(pause):
        derive("folder", root)
        with next(root.rglob("text")).open() as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ):
            pause()

    def versions_after(text):
        (root / "source").write_text(text)
        elsewhere("folder", root)
        return {file.read_text() for file in root.rglob("text")}

    with running(read, node="other") as reader:
        if is_frozen:
            reader.freeze()
        assert versions_after("three") == {"ONE", "THREE"}
    # The reader was killed, which only the end of its lease can show.
    assert versions_after("four") == {"ONE", "FOUR"}
    for mark in root.rglob("claim-*"):
        os.utime(mark, (0, 0))
    assert versions_after("eleven") == {"ELEVEN"}


def test_a_reader_who_may_not_write_uses_the_folder_and_keeps_it(root, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    elsewhere("folder", root)
    with monkeypatch.context() as patch:
        patch.setattr("paddlecrew_trainer.data.cache.Lease", refuse)
        assert (derive("folder", root), builds(root)) == ("ONE", 1)
    (root / "source").write_text("three")
    elsewhere("folder", root)
    assert {file.read_text() for file in root.rglob("text")} == {"ONE", "THREE"}


def test_a_stored_folder_with_no_inventory_is_used(root):
    elsewhere("folder", root)
    folder = next(root.rglob("text")).parent
    shutil.rmtree(folder / ".readers")
    (folder / ".inventory.json").unlink()
    folder.rename(folder.with_name(folder.name.partition("-")[0]))
    assert (derive("folder", root), builds(root)) == ("ONE", 1)


def test_a_users_file_in_a_stale_folder_stays(root):
    elsewhere("folder", root)
    (notes := next(root.rglob("text")).with_name("notes")).write_text("mine")
    (root / "source").write_text("three")
    derive("folder", root)
    assert list(notes.parent.iterdir()) == [notes]


def test_a_file_that_the_user_brings_during_the_build_stays(root):
    def build(temp):
        temp.write_text("ours")
        (root / "text").write_text("mine")

    assert cached_file(root / "text", [root / "source"], {}, build).read_text() == "mine"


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
    def build(temp):
        (temp if kind == "file" else temp / "text").write_text("ONE")
        (root / "source").write_text("one, two")

    place = (root / "made/text",) if kind == "file" else (root / "made", "upper")
    with pytest.raises(TrainerError, match="changed while it was read") as caught:
        (cached_file if kind == "file" else cached_folder)(*place, [root / "source"], {}, build)
    assert caught.value.retry and not list(root.rglob("text"))
