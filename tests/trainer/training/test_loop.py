import itertools
import math
import os
import pkgutil
import re
import shutil
import signal
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from tests.trainer.conftest import FORMAT_1, plan_fault

pytestmark = pytest.mark.slow


def test_progress_runs_from_the_first_step_to_the_final_figures(train):
    lines = train("tally").lines
    first = {"step": 1, "steps": 12, "pass": 1, "passes": 3, "samples": 4}
    last = {"step": 12, "pass": 3, "samples": 39, "scored": 13}
    assert first.items() <= lines[0].items()
    assert last.items() <= lines[-1].items()
    assert min(line["save"]["seconds"] for line in lines if "save" in line) > 0


def test_sigterm_saves_and_the_resumed_run_ends_bit_for_bit_as_an_unbroken_one(train, tmp_path):
    options = ("sequences", "--passes", 2, "--schedule", "cosine", "--weight-decay", 0.01)
    unbroken = train(*options, output="unbroken")
    plan_fault(tmp_path, rank=0, step=1, signal_number=signal.SIGTERM)
    stopped = train(*options)
    assert stopped.code == 128 + signal.SIGTERM
    assert not (stopped.output / "model").exists()
    resumed = train(*options)
    assert (resumed.code, resumed.lines[0]["step"], resumed.lines[0]["samples"]) == (0, 2, 32)
    np.testing.assert_equal(resumed.weights, unbroken.weights)


def test_a_finished_run_reports_its_figures_again_without_training(train):
    first = train("sequences", "--passes", 1)
    again = train("sequences", "--passes", 1)
    assert again.code == 0
    spent = [line.pop("spent") for line in first.lines if "spent" in line]
    assert sum(each["steps"] for each in spent) == 12 and all(
        each["computing"] > each["waiting"] == 0 for each in spent
    )
    first.lines[-1].pop("data_wait", None)
    assert again.lines == [first.lines[-1] | {"samples": 0}]


def test_a_finished_run_can_be_given_more_passes_but_not_fewer(train):
    train("tally", "--passes", 1, "--optimizer", "sgd")
    assert train("tally", "--passes", 2, "--optimizer", "sgd", "--learning-rate", 8).weights["dense"][0] == 1 + 2
    assert train("tally", "--passes", 1, "--optimizer", "sgd").error["reason"] == "CheckpointMismatch"


def test_a_checkpoint_of_another_model_is_refused(train, monkeypatch):
    import paddle

    train("tally", "--passes", 1)
    monkeypatch.setattr("tests.trainer.probes.Tally.model", lambda *_: paddle.nn.Linear(2, 1))
    assert "the checkpoint is of another model: they differ in bias" in train("tally").error["message"]


def test_the_seed_decides_the_weights(train):
    one, other = (train("tally", "--seed", seed, output=f"seed{seed}").weights["sparse.weight"] for seed in (0, 1))
    assert not np.allclose(one, other)


def test_the_schedule_and_weight_decay_take_effect(train):
    outcome = train("tally", "--passes", 1, "--optimizer", "sgd", "--schedule", "cosine", "--weight-decay", 0.01)
    rates = [4 * (1 + math.cos(math.pi * step / 4)) / 2 for step in range(4)]
    assert outcome.weights["idle"] == pytest.approx(math.prod(1 - 0.01 * rate for rate in rates))


def test_warm_up_momentum_and_clipping_take_effect(train):
    options = ("--optimizer", "momentum", "--momentum", 0.5, "--warmup-passes", 0.5, "--schedule", "cosine")
    dense = train("tally", "--passes", 1, "--clip-norm", 0.1, *options).weights["dense"]
    # The first batch's gradient has 4 dense and 16 sparse entries, all equal, and lives on as momentum.
    rates = np.array([2, 4, 4, 2])
    assert dense[0] == pytest.approx(0.1 / math.sqrt(20) * (rates * 0.5 ** np.arange(4)).sum())


def test_logging_and_testing_happen_every_so_many_steps(train, capsys):
    train("tally", "--passes", 1, "--batch-size", 2, "--log-steps", 2, "--test-steps", 3)
    lines = re.findall(r"step (\d)/7: .*(learning_rate|scored)", capsys.readouterr().out)
    assert [int(step) for step, kind in lines if kind == "learning_rate"] == [2, 4, 6]
    assert [int(step) for step, kind in lines if kind == "scored"] == [3, 6, 7]


def test_a_checkpoint_of_the_first_trainer_resumes(train, tmp_path):
    shutil.copytree(FORMAT_1 / "collective", tmp_path / "alone/checkpoints/step-000000004")
    resumed = train("tally")
    assert resumed.lines[0]["step"] == 5
    for name, expected in train("tally", output="unbroken").weights.items():
        np.testing.assert_allclose(resumed.weights[name], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "write",
    ["tensorboard.EventWriter.flush", "job_status.Progress._append", "reporter.Reporter._log"],
)
def test_a_write_that_hangs_keeps_no_rank_from_its_next_step(train, monkeypatch, write):
    name, last_step = f"paddlecrew_trainer.reporting.{write}", threading.Event()
    usual, update = (
        pkgutil.resolve_name(name),
        pkgutil.resolve_name("paddlecrew_trainer.engines.collective.CollectiveEngine.update"),
    )
    steps = itertools.count(1)

    def hang(*arguments):
        assert last_step.wait(120)
        usual(*arguments)

    def count(*arguments):
        update(*arguments)
        if next(steps) == 4:
            last_step.set()

    monkeypatch.setattr(name, hang)
    monkeypatch.setattr("paddlecrew_trainer.engines.collective.CollectiveEngine.update", count)
    monkeypatch.setattr("paddlecrew_trainer.reporting.tensorboard.SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr("paddlecrew_trainer.reporting.reporter.SECONDS_TO_WAIT", 0)
    outcome = train("tally", "--passes", 1, "--log-steps", 1)
    assert (outcome.code, outcome.lines[-1]["step"]) == (0, 4)
    assert list((outcome.output / "curves").iterdir())


def test_the_curves_of_a_restart_replace_those_of_the_work_that_was_lost(train):
    from tensorboardX.proto.event_pb2 import Event, SessionLog

    output = train("tally", "--passes", 2, "--log-steps", 1, "--save-steps", 6).output
    shutil.rmtree(output / "checkpoints/step-000000008")
    train("tally", "--passes", 3, "--log-steps", 1, "--learning-rate", 1)
    points = []
    for file in sorted((output / "curves").iterdir()):
        records = file.read_bytes()
        while records:  # A length, its checksum, an event, and its checksum.
            end = 12 + int.from_bytes(records[:8], "little")
            event, records = Event.FromString(records[12:end]), records[end + 4 :]
            if event.session_log.status == SessionLog.START:
                points = [point for point in points if point[0] < event.step]
            points += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
    assert [value for _, tag, value in points if tag == "training/learning_rate"] == [4] * 6 + [1] * 6
    assert (12, "held_out/scored", 13) in points


@pytest.mark.parametrize(("option", "kept"), [("--save-steps=2", [2, 4]), ("--save-seconds=1e-9", [1, 4])])
def test_saves_happen_inside_a_pass_when_asked(train, monkeypatch, option, kept):
    # With synchronizations far apart, the only one inside this pass is that after the first step.
    monkeypatch.setattr("paddlecrew_trainer.training.intervals.SECONDS_APART", 1e9)
    output = train("tally", "--passes", 1, option).output
    assert sorted(int(path.name.removeprefix("step-")) for path in (output / "checkpoints").iterdir()) == kept


def test_a_loss_that_is_not_finite_fails_for_good_and_is_not_saved(train, digits):
    outcome = train("mnist", "--optimizer", "sgd", "--learning-rate", 1e30, data=digits)
    assert (outcome.code, outcome.error["reason"], outcome.error["retry"]) == (1, "LossNotFinite", False)
    assert not (outcome.output / "checkpoints").exists()


def test_missing_data_is_one_line_with_no_traceback(train, tmp_path, capsys):
    outcome = train("mnist", data=tmp_path / "absent")
    assert (outcome.code, outcome.error["reason"]) == (1, "DataNotFound")
    assert capsys.readouterr().err == f"error: {outcome.error['message']}\n"


def test_a_gpu_job_on_a_cpu_build_says_so_before_reading_data_unless_told_to_use_the_cpu(train, monkeypatch):
    monkeypatch.setattr("paddle.is_compiled_with_cuda", lambda: False)
    monkeypatch.setenv("FLAGS_selected_gpus", "0")
    error = train("mnist").error
    assert (error["reason"], error["retry"]) == ("CudaNotAvailable", False)
    assert train("tally", "--device", "cpu").code == 0


def test_a_gpu_that_is_not_visible_is_named(train, monkeypatch):
    monkeypatch.setattr("paddle.is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr("paddle.device.cuda.device_count", lambda: 2)
    monkeypatch.setenv("FLAGS_selected_gpus", "3")
    assert "GPU 3 is not visible: this process sees 2" in train("tally").error["message"]


def test_a_paddle_without_a_parameter_server_says_so(train, monkeypatch):
    monkeypatch.delattr("paddle.base.core.DistFleetWrapper")
    monkeypatch.setenv("PADDLE_PSERVERS_IP_PORT_LIST", "127.0.0.1:1")
    assert train("tally").error["reason"] == "ParameterServerNotAvailable"


def test_momentum_is_refused_for_embeddings_on_pservers(train, monkeypatch):
    monkeypatch.setenv("PADDLE_PSERVERS_IP_PORT_LIST", "127.0.0.1:1")
    assert train("tally", "--optimizer", "momentum").error["reason"] == "UnsupportedSetting"


@pytest.fixture
def card(monkeypatch):
    stream = SimpleNamespace(query=lambda: True)
    monkeypatch.setattr("paddle.get_device", lambda: "gpu:0")
    monkeypatch.setattr("paddle.device.current_stream", lambda: stream)
    return stream


@pytest.mark.parametrize("is_idle", [True, False])
def test_loading_counts_only_if_the_card_has_run_out_of_work(train, card, is_idle):
    card.query = lambda: is_idle
    assert (max(line.get("data_wait", 0) for line in train("tally").lines) > 0) == is_idle


def test_a_card_whose_kernels_do_nothing_is_refused_before_training(train, card, monkeypatch):
    monkeypatch.setattr("paddle.device.cuda.get_device_name", lambda: "NVIDIA H100")
    assert train("tally", output="working").code == 0
    monkeypatch.setattr("paddle.Tensor.__add__", lambda self, _: self * 0)
    error = train("tally").error
    assert (error["reason"], error["retry"]) == ("CudaNotAvailable", False)
    assert "NVIDIA H100" in error["message"]


def test_ranks_told_to_use_gpus_that_the_job_does_not_count_each_take_their_own_and_nccl(train, monkeypatch):
    chosen, seen = [], []
    variables = {"DEVICE_ID": "1", "PADDLE_TRAINERS_NUM": "2", "PADDLE_DISTRI_BACKEND": "gloo"}
    monkeypatch.setattr(os, "environ", os.environ | variables)
    monkeypatch.setattr("paddle.is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr("paddle.device.cuda.device_count", lambda: 2)
    monkeypatch.setattr("paddle.set_device", chosen.append)
    monkeypatch.setattr("paddle.seed", lambda _: None)
    monkeypatch.setattr("paddle.get_device", lambda: chosen[-1])
    monkeypatch.setattr("paddle.distributed.init_parallel_env", lambda: sys.exit(seen.append(dict(os.environ))))
    with pytest.raises(SystemExit):
        train("tally", "--device", "gpu")
    assert (chosen, seen[0]["FLAGS_selected_gpus"], seen[0]["PADDLE_DISTRI_BACKEND"]) == (["gpu:1"], "1", "nccl")


def test_no_step_reads_its_loss_unless_the_ranks_meet_after_it(train, monkeypatch):
    import paddle

    from paddlecrew_trainer.training.loop import Loop

    reads, usual, step, seen = [], paddle.Tensor.__float__, Loop._train_step, []

    def watched(loop, *arguments):
        reads.clear()
        step(loop, *arguments)
        seen.append(len(reads))

    monkeypatch.setattr(paddle.Tensor, "__float__", lambda tensor: reads.append(1) or usual(tensor))
    monkeypatch.setattr(Loop, "_train_step", watched)
    monkeypatch.setattr("paddlecrew_trainer.training.intervals.SyncSchedule.propose_gap", lambda *_: 32)
    assert train("tally", "--passes", 2).code == 0
    assert seen == [1, 0, 0, 3, 0, 0, 0, 4]
