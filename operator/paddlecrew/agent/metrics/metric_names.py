"""Gives one name to a metric, however a program spells it."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from paddlecrew.protocol.messages import MAX_METRIC_NAME


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRAINING = word_set("train training trn tr")
EVALUATION = word_set(
    "eval evaluate evaluating evaluation val vali valid validate validating validation dev test testing sanity"
)
SCORES = word_set(
    "acc accu accuracy acc1 acc5 top1 top5 prec1 prec5 auc f1 precision recall hmean map miou iou dice kappa "
    "ppl perplexity bleu wer cer psnr ssim mae mse rmse"
)
RECORDS = word_set("best min max minimum maximum lowest highest previous prev last old")
# Timings, memory, throughput, counters and settings.
_NOT_METRICS = RECORDS | word_set(
    "time times runtime elapse elapsed eta etc remaining duration took latency wall sec secs second seconds ms s "
    "minutes hours speed throughput ips fps wps ups wpb bsz tps sps qps mfu flos flops tflops per data reader load "
    "mem memory gb mb gib mib gpu cpu cuda samples tokens images examples words size num number count total progress "
    "step steps iter iters iteration iterations epoch epochs batch batches pass updates id idx rank pid seed version "
    "update ntokens nsentences fold "
    "scale scaler scaling weight weights coef coeff coefficient factor lambda alpha beta gamma eps epsilon decay "
    "momentum dropout threshold thresh patience delta margin smoothing warmup base initial init target hp wd"
)
_PLAIN = word_set("the current cur batch minibatch step iter iteration global value is info metrics losses reduced")
_MEAN = word_set("avg avr average mean running smoothed smooth moving epoch")
_TOTAL = word_set("total tot all sum overall")
# What a model with one objective calls it.
_OBJECTIVES = word_set("lm mlm ce nll ctc mse bce xent crossentropy")
_WORD = re.compile(r"[^\W_]+(?:\.\d+)?")
_JOINED_LOSS = re.compile(r"\b(train|valid|val|test|eval|avg|mean|total)(?=loss|acc)")


class Spelling(IntEnum):
    """Where a line has several figures that could be the loss, the first of these is."""

    PLAIN = 0
    MEAN = 1
    TOTAL = 2
    OBJECTIVE = 3
    COST = 4


class Tag(NamedTuple):
    name: str
    # None if the tag does not say.
    evaluating: bool | None
    spelling: Spelling = Spelling.PLAIN

    def full_name(self, evaluating: bool) -> str:
        own = evaluating if self.evaluating is None else self.evaluating
        return "eval_" + self.name if own and self.name != "learning_rate" else self.name


def metric_name(tag: str, evaluating: bool = False) -> str | None:
    """None for what is no metric, such as a timing or a counter."""
    found = read_tag(tag) if len(tag) < 256 else None
    return found.full_name(evaluating) if found else None


@lru_cache(maxsize=1024)
def read_tag(tag: str) -> Tag | None:
    words = _WORD.findall(_JOINED_LOSS.sub(r"\1 ", tag.lower().replace("@", "")))
    # Hugging Face's train/train_loss is the mean of the whole run.
    if words == ["train", "train", "loss"]:
        return None
    evaluating = True if EVALUATION.intersection(words) else False if TRAINING.intersection(words) else None
    words = list(dict.fromkeys(word for word in words if word not in EVALUATION and word not in TRAINING))
    if words[:2] == ["learning", "rate"]:
        words[:2] = ["lr"]
    if words[:1] in (["lr"], ["learningrate"]):
        return None if _NOT_METRICS.intersection(words) - _PLAIN else Tag("learning_rate", evaluating)
    if words in (["xent"], ["nll"], ["cross", "entropy"]):
        words.append("loss")
    others = set(words) - _PLAIN - _MEAN - _TOTAL
    if others == {"loss"}:
        spelling = Spelling.MEAN if _MEAN.intersection(words) else Spelling.PLAIN
        return Tag("loss", evaluating, spelling or (Spelling.TOTAL if _TOTAL.intersection(words) else spelling))
    if "cost" in words:
        # batch_cost and reader_cost are timings.
        return Tag("loss", evaluating, Spelling.COST) if set(words) <= {"cost", "avg", "average", "mean"} else None
    if others & SCORES or "loss" in others:
        words = [word for word in words if word in others or word == "mean"]
    name = "_".join(words)
    if not name or name[0].isdigit() or _NOT_METRICS.intersection(words) or len(name) > MAX_METRIC_NAME - len("eval_"):
        return None
    objective = "loss" in name and name.replace("loss", "").replace("_", "") in _OBJECTIVES
    return Tag(name, evaluating, Spelling.OBJECTIVE if objective else Spelling.PLAIN)
