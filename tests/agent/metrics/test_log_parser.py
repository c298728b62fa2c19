import math
import random
import time

import pytest

from paddlecrew.agent.metrics.log_parser import LogEntry, outer_loop, parse_line
from paddlecrew.agent.metrics.metric_names import metric_name

BAR = " 25%|██▌       | 40/160 [00:10<00:30,  4.00it/s"


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        (
            "[2027/03/04 10:00:01] ppcls INFO: [Train][Epoch 3/9][Iter: 5/40]lr(Cosine): 0.025, top1: 0.5, "
            "CELoss: 1.25, loss: 1.5, batch_cost: 0.07s, reader_cost: 0.002, ips: 90.1 samples/s, eta: 0:01:05",
            LogEntry({"loss": 1.5, "learning_rate": 0.025, "top1": 0.5, "celoss": 1.25}, 5, 40, 3, 9, 65),
        ),
        (
            "[2027/03/04 10:00:01] ppocr INFO: epoch: [2/50], global_step: 70, lr: 0.001, loss: 2.5, "
            "avg_reader_cost: 0.3 s, avg_samples: 8.0, eta: 1:00:00, max_mem_reserved: 900 MB",
            LogEntry({"loss": 2.5, "learning_rate": 0.001}, 70, None, 2, 50, 3600),
        ),
        (
            "[03/04 10:00:01] ppdet.engine INFO: Epoch: [0] [ 20/500] learning_rate: 0.01 loss_bbox: 0.5 loss: 9.5 "
            "eta: 2 days, 0:00:10 batch_cost: 2.1 data_cost: 1.1 ips: 9.9 images/s",
            LogEntry({"loss": 9.5, "learning_rate": 0.01, "loss_bbox": 0.5}, 20, 500, 0, None, 172_810),
        ),
        (
            f"TrainProcess:{BAR}]\x1b[32m[2027-03-04 10:00:01,020] [    INFO]\x1b[0m - loss: 0.125, "
            "global_step: 40, interval_runtime: 1.25, progress_or_epoch: 2.5\x1b[0m",
            LogEntry({"loss": 0.125}, 40, 160),
        ),
        ("{'loss': 0.512, 'grad_norm': 0.25, 'epoch': 1.0}", LogEntry({"loss": 0.512, "grad_norm": 0.25})),
        ("{'loss': '0.7', 'learning_rate': '3e-05', 'epoch': '0.3'}", LogEntry({"loss": 0.7, "learning_rate": 3e-5})),
        ("{'loss': 0.0, 'learning_rate': 0.001, 'epoch': 2.5}", LogEntry({"loss": 0, "learning_rate": 0.001})),
        (f"{BAR}]", LogEntry({}, 40, 160, is_bar=True)),
        (
            f"Epoch 4:{BAR}, v_num=3, val_loss=0.75, train_loss=0.5]",
            LogEntry({"loss": 0.5, "eval_loss": 0.75}, 40, 160, 4, is_bar=True),
        ),
        (f"Epochs:{BAR}, loss=0.5]", LogEntry({"loss": 0.5}, epoch=40, epochs=160, is_bar=True)),
        (
            "step  3/80 [=>........] - loss: 0.5 - acc: 1.0000e-01 - ETA: 7s - 90ms/step",
            LogEntry({"loss": 0.5, "acc": 0.1}, 3, 80, is_bar=True),
        ),
        ("3/80 ━━━━━━━━━━ 7s 90ms/step - loss: 0.5", LogEntry({"loss": 0.5}, 3, 80, is_bar=True)),
        ("80/80 - 7s - loss: 0.5 - val_loss: 0.6 - 90ms/step", LogEntry({"loss": 0.5, "eval_loss": 0.6}, 80, 80)),
        ("[1/5][30/90] Loss_D: 0.5", LogEntry({"loss_d": 0.5}, 30, 90, 1, 5)),
        ("epochs: 100%|##########| 3/3 [00:09<00:00,  3.00s/it]", LogEntry({}, epoch=2, epochs=3, is_bar=True)),
        ("Epoch 2/10", LogEntry({}, epoch=2, epochs=10)),
        ("Epochs: 2/10 | Iters: 3/50 | Loss: 0.5", LogEntry({"loss": 0.5}, 3, 50, 2, 10)),
        ("[INFO] - begin training epoch 2", LogEntry({}, epoch=2)),
        ("10:00:01 epoch 2 lr 2.5e-02", LogEntry({}, epoch=2)),
        ("第 2 轮", LogEntry({}, epoch=2)),
        ("[03/04 10:00:01 events]: eta: 0:00:09 iter: 59 total_loss: 1.5", LogEntry({"loss": 1.5}, 59, seconds_left=9)),
        (
            "iteration 30/ 900 | global batch size: 8 | lm loss: 7.5E+00 | loss scale: 4096.0 | nan iterations: 0",
            LogEntry({"loss": 7.5}, 30, 900),
        ),
        ("| epoch 2 | 50/ 700 batches | ms/batch 8.5 | loss 6.5", LogEntry({"loss": 6.5}, 50, 700, 2)),
        ("Train Epoch: 2 [320/9000 (4%)]\tLoss: 0.5", LogEntry({"loss": 0.5}, epoch=2)),
        ("step 1,200/10,000 loss 1,234.5", LogEntry({"loss": 1234.5}, 1200, 10_000)),
        ("Pass 1, Batch 30, Cost 0.75", LogEntry({"loss": 0.75}, 30, epoch=1)),
        ("step 9: train loss 1.5, val loss 1.75", LogEntry({"loss": 1.5, "eval_loss": 1.75}, 9)),
        (
            "Epoch 3 Train Loss: 0.5 Acc: 80.5% Val Loss: 0.6 Acc: 75.5% best acc: 79.5%",
            LogEntry({"loss": 0.5, "eval_loss": 0.6, "acc": 80.5, "eval_acc": 75.5}, epoch=3),
        ),
        ("step 9 d_loss: 0.5 g_loss: 1.5", LogEntry({"d_loss": 0.5, "g_loss": 1.5}, 9)),
    ],
)
def test_a_training_line_gives_its_figures_and_position(line, entry):
    assert parse_line(line) == entry


@pytest.mark.parametrize(
    "text",
    [
        "loss is: [0.625]",
        "Loss 0.625 (0.875)",
        "train/loss=6.25e-01",
        "avg_cost: 0.625",
        "loss train: 0.625 | loss val: 0.875",
        "reduced_train_loss: 0.625",
        "acc: 40.5; xent: 0.625;",
        "loss: tensor(0.625, grad_fn=<NllLossBackward0>)",
        "loss: Tensor(shape=[1], dtype=float32, place=Place(gpu:0), stop_gradient=False, [0.625])",
        "'loss': np.float32(0.625)",
        "total_loss: 62.5, avg_loss: 0.625",
        "loss: 0.625, best loss: 0.125, loss_weight: 2.5",
        "loss: 0.625, saved to out/epoch=2-loss=0.125.ckpt",
        "loss: 0.625 /code/data.py:9: UserWarning: slow",
        "训练损失：0.625，验证损失：0.875",
    ],
)
def test_the_loss_is_found_however_it_is_written(text):
    entry = parse_line(f"step 7, {text}")
    assert (entry.step, entry.metrics["loss"]) == (7, 0.625)


@pytest.mark.parametrize("text", ["nan", "NaN", "inf", "-inf", "tensor(nan)"])
def test_a_loss_that_is_not_finite_is_given(text):
    assert not math.isfinite(parse_line(f"loss: {text}").metrics["loss"])


@pytest.mark.parametrize(
    ("line", "metrics"),
    [
        ("ppcls INFO: [Eval][Epoch 1][Iter: 2/9]loss: 0.5, top1: 0.75", {"eval_loss": 0.5, "eval_top1": 0.75}),
        ("{'eval_loss': 0.512, 'eval_runtime': 1.5, 'epoch': 1.0}", {"eval_loss": 0.512}),
        ("Test set: Average loss: 0.0512, Accuracy: 950/1000 (95%)", {"eval_loss": 0.0512}),
        ("ppocr INFO: cur metric, hmean: 0.625, fps: 30.5", {"eval_hmean": 0.625}),
        ("epoch 2 test_loss: 0.5, acc: 0.75", {"eval_loss": 0.5, "eval_acc": 0.75}),
        (f"Validation DataLoader 0:{BAR}]", {}),
        ("Eval begin...", {}),
        ("Test Error: ", {}),
        ("Evaluating on the validation set...", {}),
        ("INFO:__main__:** Final evaluation results:", {}),
        ("2027-03-04 10:00:01 Start evaluating (samples: 500)", {}),
    ],
)
def test_validation_never_passes_for_training(line, metrics):
    entry = parse_line(line)
    assert (entry.metrics, entry.evaluating) == (metrics, True)


@pytest.mark.parametrize(
    "line",
    [
        "loss_scale: 1024",
        "[2027/03/04 10:00:01] ppcls INFO:         learning_rate : 0.1",
        "[2027/03/04 10:00:01] ppcls INFO:     scale_loss : 128.0",
        "[2027/03/04 10:00:01] ppcls INFO:     loss : 1.0",
        "epochs: 12",
        "ppcls INFO: Eval : ",
        "TestReader:",
        "weights: {loss_cls: 1.0, loss_iou: 2.5}",
        "Metrics: {'loss': 0.0625, 'acc': 0.975}",
        "epoch: 12",
        "eval_steps: 500",
        "Namespace(epoch=3, loss=0.125, lr=0.1)",
        "{'epoch': 30, 'batch_size': 8, 'lr': 0.1, 'cls_loss': 0.5}",
        "python train.py --epoch 3 --loss 0.125",
        '  File "train.py", line 3, in step',
        "    loss = 0.125 * first + second",
        "    running_loss = 0.0",
        "ValueError: loss 0.125 at step 3 is too small",
        "Best loss: 0.125 at epoch 3, acc: 0.875",
        "ppocr INFO: best metric, hmean: 0.625, best_epoch: 3",
        "Epoch 3: val_loss improved from 0.625 to 0.125, saving model",
        "Loss inf --> 0.1111, saving",
        "step 3 loss: inf => 0.1111",
        "Reduced loss inf to 0.1111",
        "Skips a batch whose loss is nan or inf",
        "step 3 acc, loss: 0.875, 0.125",
        "The rate will decay at epoch 30",
        "Evaluating every 100 steps",
        "Saving epoch=3-step=40-val_loss=0.125.ckpt",
        "Resuming from epoch 3, step 40",
        "5 packets sent, packet loss: 12.5%",
        "epoch 3 time cost: 12.625",
        "step 3 loss: 0,625",
        "step 3 loss: [0.625, 0.125]",
        "{'train_runtime': 9.5, 'train_loss': 0.625, 'epoch': 3.0}",
        "[    INFO] -   train_loss               =     0.6251",
        f"Loading checkpoint shards:{BAR}]",
        f"Downloading:{BAR}]",
        "model.bin:  25%|██▌       | 40.0M/160M [00:10<00:30, 4.00MB/s]",
        "Map: 100%|██████████| 900/900 [00:01<00:00, 900.00 examples/s]",
        "4096/8192 [=====>......] - ETA: 1s - 2us/step",
        "     ━━━━━━━━━━━━━━━━ 1.5/9.5 MB 3.0 MB/s eta 0:00:03",
    ],
)
def test_what_only_looks_like_progress_gives_nothing(line):
    assert parse_line(line) is None


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("loss", ["Train/loss", "train_loss", "Loss/train", "total_loss", "avg_cost", "train_loss_step"]),
        ("eval_loss", ["val_loss", "Loss/test", "eval/loss"]),
        ("eval_accuracy", ["eval/accuracy", "Accuracy/validation"]),
        ("learning_rate", ["lr(Cosine)", "Train/lr", "lr-SGD", "train/learning_rate"]),
        (None, ["batch_cost", "eval/runtime", "train/epoch", "ips", "max_mem", "loss_scale", "train/train_loss", ""]),
    ],
)
def test_a_metric_has_one_name(name, tags):
    assert [metric_name(tag) for tag in tags] == [name] * len(tags)


def test_only_the_learning_rate_keeps_its_name_in_validation():
    assert [metric_name(tag, evaluating=True) for tag in ("loss", "lr")] == ["eval_loss", "learning_rate"]


PIECES = [
    *("loss", "epoch", "step", "iter", "val", "best", "lr", "eta", "cost", "acc", "tensor(", "it/s", "损失", ".pt"),
    *("nan", "1", "25", "0.5", "1e9", "1,000", "٣", "²"),
    *" \t:=,/[]()|%'-_.━\x1b",
    *(" [00:01<00:02, 3it/s", " [00:01, ", "[====>.]", "9" * 50, "1/2 "),
]


def test_no_line_raises():
    chance = random.Random(1)
    for _ in range(20_000):
        line = "".join(chance.choices(PIECES, k=chance.randint(1, 25)))
        entry = parse_line(line)
        assert not entry or entry.steps is None or entry.steps >= 0
        metric_name(line)


def test_a_long_line_that_repeats_itself_takes_little_time():
    chance = random.Random(2)
    units = [*PIECES, *("".join(chance.choices(PIECES, k=chance.randint(2, 4))) for _ in range(300))]
    for unit in units:
        began = time.thread_time()
        line = "loss " + unit * (8000 // len(unit))
        parse_line(line), outer_loop(line)
        assert time.thread_time() - began < 0.25, unit
