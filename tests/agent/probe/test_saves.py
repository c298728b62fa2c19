import os
import pickle
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from paddlecrew.agent.probe.suites.optimizer_keys import rekeyed
from tests.agent.harness import is_alive, until
from tests.agent.probe.programs import attempt, reasons, training

pytestmark = pytest.mark.slow


def read(path):
    return pickle.loads(path.read_bytes())


def test_a_kill_during_a_save_leaves_files_that_are_whole_and_of_one_save(start):
    source = """
        names = [str(out / "saves" / name) for name in ("latest.pdparams", "latest.pdopt")]
        if attempt:
            print("found", [paddle.load(name) for name in names], sorted(os.listdir(out / "saves")))
        for epoch in (1, 2, 3) if not attempt else (3,):
            step(5)
            paddle.save([epoch], names[0])
            paddle.save([epoch, Fatal()] if epoch == 3 and not attempt else [epoch], names[1])
    """
    pod = start(training(source))
    assert attempt(pod)["exit_code"] == 137
    assert read(pod.output / "saves/latest.pdopt") == [2]
    rank = attempt(pod, 1)
    assert b"found [[2], [2]] ['latest.pdopt', 'latest.pdparams']" in pod.log()
    assert (rank["resumed"]["checkpoint"], rank["resumed"]["step"]) == ("out/saves/latest.pdparams", 10)
    assert (rank["progress"]["step"], reasons(rank)) == (15, [])
    assert sorted(os.listdir(pod.output / ".paddlecrew/trainer-0")) == ["saves.jsonl"]
    assert not (pod.output / "kept").exists()


def test_links_devices_modes_errors_and_volumes_without_rename_save_as_before(start):
    source = """
        import io, pickle
        os.chdir(out)
        step()
        paddle.save([0], "real"), os.symlink("real", "soft"), paddle.save([1], "soft")
        paddle.save([0], "first"), os.link("first", "second"), paddle.save([2], "first")
        paddle.save([0], "private"), os.chmod("private", 0o600), paddle.save(obj=[3], path="private")
        paddle.save([4], os.devnull), paddle.save([4], io.BytesIO())
        assert pickle.loads(pickle.dumps(paddle.save)) is paddle.save
        for value, path, error in (([lambda: 0], "private", Exception), ([0], "a/", ValueError), ([0], 7, ValueError)):
            try:
                paddle.save(value, path)
                sys.exit(f"saved to {path}")
            except error:
                pass
        def refuse(*_):
            raise OSError(95, "Operation not supported")
        os.replace = refuse
        paddle.save([5], "bucket/model"), paddle.save([6], "bucket/model"), paddle.save([7], "real")
    """
    pod = start(training(source))
    rank, out = attempt(pod), pod.output
    assert (rank["state"], reasons(rank)) == ("succeeded", [])
    saved = [read(out / name) for name in ("soft", "second", "private", "bucket/model")]
    assert saved == [[7], [2], [3], [6]] and (out / "soft").is_symlink()
    assert stat.S_IMODE((out / "private").stat().st_mode) == 0o600 and stat.S_ISCHR(os.stat(os.devnull).st_mode)
    assert os.listdir(out / "bucket") == ["model"]


def test_an_attempt_that_starts_over_says_so_and_keeps_what_it_replaces_or_removes(start):
    source = """
        import shutil
        os.chdir(out)
        if attempt:
            shutil.copy("latest", "copy")
            shutil.rmtree("epochs")
        for epoch in (1, 2, 3)[: 3 - 2 * attempt]:
            step(2)
            paddle.save([attempt, epoch], f"epochs/{epoch}")
            paddle.save([attempt, epoch], "latest")
            paddle.save([attempt, epoch], "draft"), os.replace("draft", "renamed")
    """
    pod = start(training(source))
    assert reasons(attempt(pod)) == []
    rank, kept = attempt(pod, 1), pod.output / "kept/job-attempt-0"
    assert (rank["resumed"], rank["progress"]["step"]) == (None, 2)
    message = next(warning["message"] for warning in rank["warnings"] if warning["reason"] == "StartedOver")
    assert "at step 6" in message and "spec.resume" in message and "out/kept/job-attempt-0" in message
    assert [read(kept / name) for name in ("latest", "renamed", "epochs/1", "epochs/3")] == [
        [0, 3],
        [0, 3],
        [0, 1],
        [0, 3],
    ]
    assert read(pod.output / "latest") == [1, 1]


def test_spec_resume_passes_over_a_torn_save_and_tells_what_has_changed(start, tmp_path):
    source = """
        import settings
        if attempt:
            print("given", sys.argv[1:])
            paddle.load(sys.argv[2])
            step()
            sys.exit()
        for epoch in (1, 2, 3):
            step(2)
            paddle.save([epoch], f"output/{epoch}.pdparams")
            die() if epoch == 3 else paddle.save([epoch], f"output/{epoch}.pdopt")
    """
    code = tmp_path / "data/code"
    (code / "output").mkdir(parents=True)
    (code / "output/9.pdparams").write_bytes(pickle.dumps("of another job"))
    (code / "settings.py").write_text("rate = 1")
    resume = {"checkpoint_pattern": "output/*.pdparams", "resume_args": ["--resume", "$(CHECKPOINT)"]}
    pod = start(training(source), working_dir="code", **resume)
    assert attempt(pod)["resumed"] is None
    (code / "settings.py").write_text("rate = 2")
    rank = attempt(pod, 1)
    assert f"given ['--resume', '{code}/output/2.pdparams']".encode() in pod.log()
    expected = {"checkpoint": "code/output/2.pdparams", "step": 4, "code_changed": True, "arguments_changed": False}
    assert (rank["resumed"], rank["progress"]["step"], rank["results"]) == (expected, 5, ["code/output"])


def test_a_rank_that_is_superseded_during_a_save_does_not_publish_it(start):
    source = """
        class Slow:
            def __reduce__(self):
                os.kill(os.getppid(), signal.SIGSTOP)
                (out / "pid").write_text(str(os.getpid()))
                (out / ".paddlecrew/owners/2.job.1").touch()
                return int, ()
        paddle.save([1], str(out / "model"))
        paddle.save([2, Slow()], str(out / "model"))
    """
    pod = start(training(source)).run()
    rank = int(pod.wrote("pid"))
    until(lambda: not is_alive(rank))
    pod.agent.send_signal(signal.SIGCONT)
    assert read(pod.output / "model") == [1]


@pytest.mark.parametrize("copies", [False, True])
def test_a_model_on_the_pods_own_disk_is_rescued_unless_the_program_copies_it(start, tmp_path, copies):
    source = f"""
        step()
        paddle.save([1], "{tmp_path}/output/model")
        model = open("{tmp_path}/output/model", "rb").read()
        (out / "copy-or-metrics").write_bytes(model if {copies} else model[::-1])
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm") as volume:
        pod = start(training(source), env={"OUTPUT_DIR": volume}, watch_stdin=False)
        rank = pod.run().ended()
        pod.order("exit")
        pod.agent.wait()
        assert (rank["state"], reasons(rank)) == ("succeeded", ["SavesOutsideVolume"])
        assert [read(path) for path in Path(volume).glob("rescued/trainer-0/**/output/model")] == [[1]] * (not copies)


def test_a_file_that_we_keep_does_not_fail_a_job_with_no_volume(start, tmp_path):
    source = f"""
        step()
        paddle.save([attempt], "{tmp_path}/model")
    """
    pod = start(training(source), loses_output=True)
    attempt(pod)
    assert attempt(pod, 1)["state"] == "succeeded"
    assert (pod.output / "kept").exists()


def test_an_optimizers_state_follows_its_parameters_to_their_new_names():
    state = {
        "fc_1.w_0_moment1_1": 1,
        "fc_11.w_0_beta1_pow_acc_0": 2,
        "LR_Scheduler": 3,
        "master_weights": {"fc_1.w_0": 4},
    }
    assert rekeyed(state, {"fc_1.w_0": "fc_0.w_0", "fc_11.w_0": "fc_1.w_0"}, {"fc_1.w_0_beta1_pow_acc": 2}) == {
        "fc_0.w_0_moment1_0": 1,
        "fc_1.w_0_beta1_pow_acc_2": 2,
        "LR_Scheduler": 3,
        "master_weights": {"fc_0.w_0": 4},
    }
