"""A copy is one whole version of its source, or it fails."""

import random
import shutil

import pytest

from paddlecrew.errors import PaddlecrewError
from paddlecrew.staging.remote.scanning import BLOCK
from paddlecrew.staging.transfer import sync
from tests.staging.harness import contents, fill


def shards(letter, count=3):
    return {f"part/{n}": letter * 4 * BLOCK for n in range(count)}


def during_the_copy(action, after=1, times=1):
    """Acts in that many rounds, once so many bytes have been copied."""
    state = {"left": times, "armed": False}

    def progress(stage, done, total):
        if stage == "Copying" and not done:
            state["armed"] = True
        elif stage == "Copying" and done >= min(after, total) and state["armed"] and state["left"]:
            state.update(left=state["left"] - 1, armed=False)
            action()

    return progress


def swap(folder, files):
    fresh = fill(folder.with_name("fresh"), files)
    shutil.rmtree(folder.rename(folder.with_name("old")))
    fresh.rename(folder)


@pytest.mark.parametrize("change", [swap, fill], ids=["by a rename", "in place"])
@pytest.mark.parametrize("count", [3, 4])
def test_a_folder_that_is_replaced_meanwhile_arrives_as_its_new_version(way, change, count):
    origin, copy, run = way
    fill(origin, shards(b"a"))
    summary = run(progress=during_the_copy(lambda: change(origin, shards(b"b", count)), after=5 * BLOCK))
    assert contents(copy) == shards(b"b", count)
    assert summary.files == summary.sent_files == count


@pytest.mark.parametrize(
    "change",
    [shutil.rmtree, lambda at: (at / "part/0").unlink(), lambda at: swap(at, {"other": b"b"})],
    ids=["all", "one", "for other names"],
)
@pytest.mark.parametrize("after", [1, 12 * BLOCK], ids=["early", "at the last byte"])
def test_files_that_go_away_meanwhile_fail_the_copy(way, change, after):
    origin, _, run = way
    fill(origin, shards(b"a"))
    with pytest.raises(PaddlecrewError, match="went away while it was being copied"):
        run(progress=during_the_copy(lambda: change(origin), after))


def test_a_source_that_never_rests_fails_the_copy(way):
    origin, _, run = way
    fill(origin, {"model": b"a"})
    with pytest.raises(PaddlecrewError, match="model changed while it was being copied"):
        run(progress=during_the_copy(lambda: fill(origin, {"model": random.randbytes(8)}), times=99))


def test_a_folder_that_is_listed_between_its_two_renames_is_not_taken_for_empty(volume, source, monkeypatch):
    def plan_while_away(*arguments):
        monkeypatch.setattr(sync.Transfer, "plan", plan)
        away = (source / "part").rename(source.with_name("away"))
        made = plan(*arguments)
        away.rename(source / "part")
        return made

    volume.put(fill(source, {"part/a": b"1"}), "set")
    plan = sync.Transfer.plan
    monkeypatch.setattr(sync.Transfer, "plan", plan_while_away)
    assert volume.put(source, "set", delete=True).deleted == 0
    assert contents(volume.root) == {"set/part/a": b"1"}


@pytest.mark.parametrize(("name", "arrives"), [("log.txt", b"start"), ("model.pdparams", b"start and more")])
def test_a_log_may_arrive_as_it_was_but_no_other_file_that_grows(way, name, arrives):
    origin, copy, run = way
    with fill(origin, {name: b"start"}).joinpath(name).open("ab", buffering=0) as file:
        run(progress=during_the_copy(lambda: file.write(b" and more")))
    assert contents(copy) == {name: arrives}


def test_a_text_that_is_replaced_by_a_longer_one_is_no_growing_log(way):
    origin, copy, run = way
    fill(origin, {"vocab.txt": b"a"})
    run(progress=during_the_copy(lambda: fill(origin, {"vocab.txt": b"b c"})))
    assert contents(copy) == {"vocab.txt": b"b c"}


def test_a_file_that_is_only_touched_is_no_new_version(way):
    origin, copy, run = way
    fill(origin, {"model": b"a"})
    run(progress=during_the_copy(lambda: (origin / "model").chmod(0o600), times=99))
    assert contents(copy) == {"model": b"a"}


@pytest.mark.parametrize("size", [5 * BLOCK, BLOCK])
def test_one_file_that_is_rewritten_meanwhile_never_arrives_as_a_mix(volume, source, size):
    fill(source, {"model": b"a" * 5 * BLOCK})
    volume.put(source / "model", progress=during_the_copy(lambda: fill(source, {"model": b"b" * size})))
    assert contents(volume.root) == {"model": b"b" * size}


def test_what_only_the_destination_has_is_counted(way):
    origin, copy, run = way
    fill(origin, {"0": b"new"})
    fill(copy, {"0": b"old", "1": b"old"})
    assert run().kept == 1


def test_cp_fails_if_its_source_changes_and_names_what_it_leaves_out(volume):
    def interfere(child, content):
        if b'["folders"' in content and (volume.root / "second").exists():
            swap(volume.root / "model", {"a": b"2"})
        return content

    fill(volume.root, {"model/a": b"1"}).joinpath("model/best").symlink_to("nothing")
    assert list(volume.cp("model", "first")) == ["model/best"]
    volume.on_the_way = interfere
    with pytest.raises(PaddlecrewError, match="model/a changed while it was being copied"):
        volume.cp("model", "second")


def saves(*steps):
    names = ("checkpoint.json", "state.npz")
    return {f"checkpoints/step-{step:09}/{name}": bytes([step]) * 4 * BLOCK for step in steps for name in names}


def test_a_running_job_is_copied_without_its_signs_of_life(way):
    def go_on():
        beat = random.randbytes(4).hex()
        drafts = [f".staging-0-8dcd6a22-fd579ef33961d102/{beat}", f".paddlecrew/trainer-0/drafts/{beat}/model"]
        marks = [".paddlecrew/owners/1.job.0", f"logs/trainer-0/.open-{beat}"]
        fill(origin, dict.fromkeys([*drafts, *marks, "logs/trainer-0/log.txt"], beat.encode()))

    origin, copy, run = way
    fill(origin, {"model": b"a", "owners/list": b"b", ".paddlecrew/trainer-0/saves.jsonl": b"c"})
    expected = {*contents(origin), "logs/trainer-0/log.txt"}
    go_on()
    run(progress=during_the_copy(go_on, times=99))
    assert set(contents(copy)) == expected


@pytest.mark.parametrize(("after", "steps"), [(1, (2, 3)), (16 * BLOCK, (1, 2))], ids=["early", "at the last byte"])
def test_the_trainer_may_save_meanwhile_and_each_checkpoint_arrives_whole(way, after, steps):
    def save():
        shutil.rmtree(fill(origin, saves(3)) / "checkpoints/step-000000001")

    origin, copy, run = way
    fill(origin, saves(1, 2))
    assert not run(progress=during_the_copy(save, after)).kept
    assert contents(copy) == saves(*steps) and len(list(copy.glob("checkpoints/*"))) == 2


@pytest.mark.parametrize("lost", ["step-000000002", "step-000000002/state.npz"])
def test_the_newest_checkpoint_must_not_go_away(way, lost):
    def lose(stage, *_):
        if stage == "Comparing" and (path := origin / "checkpoints" / lost).exists():
            path.rename(origin.with_name("away"))

    origin, _, run = way
    fill(origin, saves(1, 2))
    with pytest.raises(PaddlecrewError, match="went away while it was being copied"):
        run(progress=lose)


def test_checkpoints_that_are_replaced_by_namesakes_are_not_mixed(way):
    origin, copy, run = way
    fill(origin, saves(1, 2))
    other = dict.fromkeys(saves(1, 2), b"other")
    run(progress=during_the_copy(lambda: swap(origin, other), after=9 * BLOCK))
    assert contents(copy) == other


def test_a_checkpoint_that_comes_during_the_listing_is_not_left_out(way, monkeypatch):
    def save_and_plan(*arguments):
        fill(origin, {} if list(origin.glob("checkpoints/*2")) else saves(2))
        return plan(*arguments)

    origin, copy, run = way
    fill(origin, saves(1))
    plan = sync.Transfer.plan
    monkeypatch.setattr(sync.Transfer, "plan", save_and_plan)
    assert not run().skipped
    assert contents(copy) == saves(1, 2)
