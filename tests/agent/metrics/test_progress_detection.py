"""What is made of a program's lines, beside the count of its optimizer."""

import itertools
import json
import random
from types import SimpleNamespace

import pytest

from paddlecrew.agent.metrics.progress import ProgressFile
from paddlecrew.agent.metrics.progress_detection import ProgressDetector
from paddlecrew.agent.process.probe_reader import StepCount


class Run:
    def __init__(self, folder, batches=0, counts=True):
        self.counts = counts
        self.count, self.batches, self.path = None, batches, folder / "progress"
        self.detector = ProgressDetector(SimpleNamespace(count=lambda: self.count))
        self.progress = ProgressFile(self.path, draws=True)
        self.now = 1

    def at(self, step, /, *lines, events=(), **explicit):
        """A step takes a second."""
        self.now = max(self.now + 1e-6, step or 0)
        self.count = StepCount(step, step, 0, self.batches) if step and self.counts else None
        for line in lines:
            self.detector.see_line(line)
        with open(self.path, "a") as file:
            file.write(json.dumps(explicit) + "\n" if explicit else "")
        self.progress.poll(self.now, readings=self.detector.readings(list(events)))
        return self.progress.latest


STYLES = {
    "within an epoch": ["Epoch [{epoch}/{epochs}] Iter [{batch}/{batches}] loss: 0.512"],
    "from zero": ["Epoch: [{epoch0}] [{batch0}/{batches}] loss: 0.512"],
    "under a header": ["Epoch {epoch}/{epochs}", "step {batch}/{batches} - loss: 0.512"],
    "over the run": ["epoch: {epoch}, iter: {drawn}/{all}, loss: 0.512"],
    "over the run, with epochs": ["epoch {epoch}/{epochs}, step {drawn}/{all}, loss 0.512"],
    "with no epoch": ["step {drawn}/{all} loss=0.512"],
    "beside another bar": ["step {drawn}/{all} loss=0.512", " 43%|####      | 3/7 [00:01<00:02, 3.10it/s]"],
}


@pytest.mark.parametrize("style", STYLES)
def test_no_way_to_count_gives_a_wrong_total_or_pass(tmp_path, style):
    chance, totals = random.Random(style), 0
    for accumulate, knows_loader, _ in itertools.product((1, 4), (False, True), range(8)):
        epochs, batches, every = chance.randint(2, 5), 4 * chance.randint(5, 20), chance.choice([4, 8])
        run, all_batches = Run(tmp_path, batches * knows_loader), epochs * batches
        for drawn in range(every, all_batches + 1, every):
            epoch0, batch0 = divmod(drawn - 1, batches)
            values = {"epoch": epoch0 + 1, "batch": batch0 + 1, "all": all_batches, **locals()}
            seen = run.at(drawn // accumulate, *(line.format(**values) for line in STYLES[style]))
            assert (seen.step, seen.metrics) == (drawn // accumulate, {"loss": 0.512})
            assert seen.steps in (None, all_batches // accumulate), values
            assert seen.pass_ in (None, epoch0 + 1) and seen.passes in (None, epochs), values
            left = (all_batches - drawn) / accumulate
            assert seen.seconds_left is None or seen.seconds_left == pytest.approx(left, abs=2), values
        totals += seen.steps is not None
    assert totals >= (0 if style == "from zero" else 16)


@pytest.mark.parametrize(("eta", "left"), [("0:00:30", None), ("1:00:00", 3600)])
def test_a_printed_eta_counts_only_if_it_reaches_beyond_the_epoch(tmp_path, eta, left):
    run = Run(tmp_path, batches=50)
    run.at(10, "Epoch: [0] [10/50] loss: 0.512")
    assert run.at(20, f"Epoch: [0] [20/50] eta: {eta} loss: 0.512").seconds_left == left


def test_an_announced_evaluation_is_no_training_however_it_is_printed(tmp_path):
    run = Run(tmp_path, batches=8)
    run.at(8, "Epoch 1/2", "step 8/8 - loss: 0.5000 - 5ms/step")
    seen = run.at(8, "Eval begin...", "step 3/3 - loss: 0.9000 - acc: 0.7500 - 2ms/step")
    assert (seen.steps, seen.metrics) == (16, {"loss": 0.5, "eval_loss": 0.9, "eval_acc": 0.75})
    assert run.at(10, "Epoch 2/2", "step 2/8 - loss: 0.4000 - 5ms/step").curve == "loss=8:0.5 10:0.4"


# A line of training, and what follows the epoch's last. Training's figures are below 0.5, and the test's above.
ANNOUNCED = {
    "in another form": ("loss: 0.111 [{batch}/20]", ["Test Error: ", " Accuracy: 94.6%, Avg loss: 0.999"]),
    "in the same form": (
        "Epoch {epoch}/3 step {batch}/20 loss: 0.111",
        ["Evaluating on the validation set...", *(f"Epoch {{epoch}}/3 step {at}/5 loss: 0.999" for at in (1, 2, 3))],
    ),
    "as long as an epoch": (
        "step {batch}/20 [=>.....] - loss: 0.111",
        ["Eval begin...", *(f"step {at}/20 [=>.....] - loss: 0.999" for at in (10, 20))],
    ),
    "with a counter of its own": ("loss: 0.111, ppl: 0.125", ["Evaluation:", "step 90: loss: 0.999, ppl: 0.875"]),
    "before the epoch's mean": (
        "Epoch {epoch} | Step {batch}/20 | Loss: 0.111",
        ["Evaluation results:", "INFO: Loss: 0.999", "Epoch {epoch} done | Avg loss: 0.222"],
    ),
}
UNANNOUNCED = {
    "with no counter": ("Epoch {epoch}/3 iter {batch}/20 loss: 0.111", ["Loss: 0.999, mIoU: 0.875"]),
    "with another total": ("step {batch}/20 loss: 0.111", [f"step {at}/5 loss: 0.999" for at in (1, 2, 3)]),
    "on a further line": (
        "Epoch {epoch} [{batch}/20] loss 0.111\naux_loss 0.125",
        ["Test: loss 0.999", "aux_loss 0.875"],
    ),
}
ONLY_AT_AN_UNCHANGED_STEP = {
    "the same line": ("[==>..] Loss: 0.111 | Acc: 0.125", ["[==>..] Loss: 0.999 | Acc: 0.875"] * 30),
    "counting anew": ("iter {batch} loss: 0.111", [f"iter {at} loss: 0.999" for at in range(1, 30)]),
}
TESTS = {**ANNOUNCED, **UNANNOUNCED, **ONLY_AT_AN_UNCHANGED_STEP}


@pytest.mark.parametrize("style", TESTS)
def test_a_test_that_does_not_label_its_figures_never_passes_for_training(tmp_path, style):
    training, test = TESTS[style]
    for accumulate, counts in [(1, True), (4, True), (1, style in ONLY_AT_AN_UNCHANGED_STEP)]:
        run = Run(tmp_path, counts=counts)
        for epoch, batch in itertools.product((1, 2, 3), range(1, 21)):
            step, loss = (20 * epoch - 20 + batch) // accumulate, f"0.{epoch}11"
            lines = (
                [f"Epoch {epoch}"] * (batch == 1) + training.replace("0.111", loss).split("\n") + test * (batch == 20)
            )
            for line in lines:
                seen = run.at(step, line.format(epoch=epoch, batch=batch))
                for name, value in seen.metrics.items() if seen else ():
                    assert (value > 0.5) == name.startswith("eval_"), (line, accumulate, counts)
                assert not seen or seen.steps in (None, 60 // accumulate) or (epoch, seen.steps) == (1, 20)
            assert batch < 9 or seen.metrics["loss"] == float(loss), (epoch, batch, accumulate, counts)
        assert style not in ANNOUNCED or seen.metrics["eval_loss"] == 0.999


def test_lines_that_lag_behind_the_optimizer_still_give_the_loss_and_a_late_test_does_not(tmp_path):
    run = Run(tmp_path)
    for step in range(10, 60, 10):
        seen = run.at(step, *(f"loss: {at}.125" for at in range(step - 9, step + 1)))
        assert seen.metrics == {"loss": step + 0.125}
    run.at(50, "Test Error: ")
    assert run.at(51, "Accuracy: 94.6%, Avg loss: 0.999").metrics == {"loss": 50.125}
    assert run.at(52, "loss: 0.125").metrics == {"loss": 0.125}


def test_a_new_way_to_print_the_loss_is_followed_once_it_keeps_up_with_the_optimizer(tmp_path):
    run = Run(tmp_path)
    for step in range(1, 10):
        seen = run.at(step, "loss: 0.512" if step < 8 else f"step {step} loss: 0.256, acc: 0.125")
    assert seen.metrics == {"loss": 0.256, "acc": 0.125}


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "Epochs: 1/200 || Iters: {}/100 || Loss: 2.789"),
        ("", "[1/50] iter {}/100 loss: 0.125"),
        ("", "batch {}/100 loss: 0.125"),
        ("", "{}/100 [00:01<00:02, 3.10it/s]"),
        ("Training for 50 epochs", "step {}/100 loss: 0.125"),
        ("", "fold 1/5 epoch 2/2 step {}/100 loss: 0.125 eta: 0:00:09"),
        ("=== Fold 1 ===", "step {}/100 loss: 0.125"),
        ("Run 1 of 3", "step {}/100 loss: 0.125"),
    ],
)
def test_the_total_of_an_epoch_or_a_fold_is_not_the_runs(tmp_path, header, line):
    run = Run(tmp_path)
    run.at(None, header)
    for step in range(1, 101):
        seen = run.at(step, line.format(step))
        assert seen.steps in (None, 20_000) and (seen.seconds_left is None or seen.seconds_left > 10_000)


def test_a_slow_first_batch_does_not_make_an_epochs_eta_the_runs(tmp_path):
    run = Run(tmp_path, batches=40)
    for epoch, batch in itertools.product((0, 1), range(40)):
        eta = round((30 / (batch + 1) + 1) * (40 - batch))
        assert not run.at(40 * epoch + batch + 1, f"Epoch: [{epoch}] [{batch}/40] eta: {eta}s loss: 0.5").seconds_left


def test_a_pass_whose_start_was_not_seen_sets_no_pace(tmp_path):
    run = Run(tmp_path, counts=False)
    run.at(1, "Epoch 1/10")
    run.at(100, "loss: 0.512")
    assert run.at(100, "Epoch 2/10").seconds_left is None
    assert run.at(200, "loss: 0.512", "Epoch 3/10").seconds_left == pytest.approx(800)


def test_epochs_that_are_counted_in_two_ways_give_no_wrong_pass(tmp_path):
    run = Run(tmp_path)
    for epoch in (1, 2, 3):
        run.at(9 * epoch, f"Epochs: {epoch - 1}/3 [00:01<00:02, 3.10it/s]")
        assert run.at(9 * epoch + 1, f"Epoch {epoch} loss: 0.512").pass_ == epoch
    assert Run(tmp_path).at(9, "Epoch 1", "epoch 0 loss: 0.512", "Epoch 2").pass_ is None


@pytest.mark.parametrize(
    ("writers", "metrics"),
    [
        ({"logs/val": 0.9, "logs/train": 0.1}, {"loss": 0.1, "eval_loss": 0.9}),
        ({"runs/test": 0.1, "runs/test/eval": 0.9}, {"loss": 0.1, "eval_loss": 0.9}),
        ({"runs/test": 0.1}, {"loss": 0.1}),
        ({"runs/a": 0.1, "runs/b": 0.9}, {"loss": 0.1}),
    ],
)
def test_writers_that_give_the_same_tag_are_told_apart_by_their_folders(tmp_path, writers, metrics):
    run = Run(tmp_path)
    for step in (1, 2, 3):
        events = [{"kind": "scalars", "step": step, "folder": at, "values": {"loss": writers[at]}} for at in writers]
        assert run.at(step, events=events).metrics == metrics


def test_a_program_that_trains_nothing_shows_nothing(tmp_path):
    assert Run(tmp_path).at(None, "epochs: 12", "step 3/10", " 43%|#### | 3/7 [00:01<00:02, 3.10it/s]") is None


def test_without_an_optimizer_the_printed_step_is_the_step(tmp_path):
    seen = Run(tmp_path).at(None, "step 30/100, loss: 0.512")
    assert (seen.step, seen.steps, seen.metrics) == (30, 100, {"loss": 0.512})


@pytest.mark.parametrize(("printed", "step"), [(lambda at: 500 + at, 540), (lambda at: 4 * at, 40)])
def test_a_program_that_resumes_by_itself_counts_on_and_one_that_counts_batches_does_not(tmp_path, printed, step):
    run = Run(tmp_path)
    seen = [run.at(at, f"step {printed(at)}/1000 loss: 0.512") for at in (10, 20, 30, 40)]
    assert seen[-1].step == step


def test_what_a_rank_reports_itself_outranks_what_is_inferred(tmp_path):
    run = Run(tmp_path)
    seen = run.at(5, "step 5/10, loss: 0.512, acc: 0.25", acc=0.75)
    assert (seen.step, seen.steps, seen.metrics) == (5, 10, {"acc": 0.75, "loss": 0.512})
    seen = run.at(6, "step 6/10, loss: 0.412", step=600, loss=2.0)
    assert (seen.step, seen.steps, seen.metrics) == (600, None, {"acc": 0.75, "loss": 2.0})
