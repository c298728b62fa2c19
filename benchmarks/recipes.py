"""Samples a second of each recipe on one rank and one thread, beside a plain loop over paddle.io.DataLoader."""

import os
import re
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks import ssd
from benchmarks.api import wait_until_quiet
from benchmarks.marks import PROGRAMS
from benchmarks.results import US, Bound, Comparison, Result
from paddlecrew_trainer.speech.prompts import write_prompts
from tests.speech.recordings import ROOT as RECORDINGS
from tests.textcnn.debian import TITLES

# Each peer's arguments, and how many times better we must be. The last shows what is left without tuning.py.
PEERS = {
    "DataLoader": (["0", "as-is"], 1),
    "DataLoader, a loader process": (["1", "as-is"], 1),
    "DataLoader, our process tuning": (["0", "tuned"], None),
}
TEXT_STEPS = 24


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    yield from textcnn(folder, options)
    yield from deepspeech2(folder, options)
    yield from ssd.measure(folder, options)


def textcnn(folder: Path, options: Namespace) -> Iterator[Result]:
    """Some of the rows, with the model that all of them give."""
    cache = folder / "dictionaries"
    prepare = ["paddlecrew-train", "textcnn", f"--data={TITLES}", f"--cache={cache}", "--only-create-dataset"]
    subprocess.run(prepare, check=True, stdout=subprocess.DEVNULL)
    rows = (TITLES / "train.tsv").read_bytes().splitlines(keepends=True)[::8][: 128 * TEXT_STEPS]
    (folder / "train.tsv").write_bytes(b"".join(rows))
    (folder / "test.tsv").write_bytes(b"".join(rows[:8]))
    given = [f"--{file.stem}={file}" for file in cache.rglob("*.txt")]
    yield _compare(folder, options, "textcnn", 128, "--data=train.tsv", "--held-out=test.tsv", *given)[0]


def deepspeech2(folder: Path, options: Namespace) -> Iterator[Result]:
    write_prompts(RECORDINGS, folder)
    (folder / "one.jsonl").write_text((folder / "train.jsonl").read_text().splitlines()[0])
    row, wait = _compare(folder, options, "deepspeech2", 8, "--data=train.jsonl", "--held-out=one.jsonl")
    yield row
    yield Bound("deepspeech2's wait for data, of a step", "%", 100 * wait, 5)


def _compare(folder: Path, options: Namespace, recipe: str, batch: int, *more: str) -> tuple[Comparison, float]:
    """Also gives our worst share of time spent waiting for data."""
    must = {peer: lead for peer, (_, lead) in PEERS.items()}
    row, waits = Comparison(f"{recipe}, batch {batch}, on one rank", "samples/s", must), []
    arguments = [recipe, f"--batch-size={batch}", "--cache=cache", "--passes=2", "--log-steps=1", *more]
    for run in range(options.runs):
        rate, log = _second_pass(["paddlecrew-train", *arguments, f"--output={recipe}-{run}"], folder)
        row.add(US, rate)
        waits.append(float(re.findall(r"data_wait ([^,]+)", log)[-1]))
        for peer, (how, _) in PEERS.items():
            row.add(peer, _second_pass([sys.executable, str(PROGRAMS / "plain.py"), *how, *arguments], folder)[0])
    return row, max(waits)


def _second_pass(command: list[str], folder: Path) -> tuple[float, str]:
    """Its samples a second, without the save and the test, which a plain loop lacks. Also gives the log."""
    wait_until_quiet()
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as run:
        lines = [(time.monotonic(), line) for line in run.stdout or ()]
    log = "".join(line for _, line in lines)
    began = max(at for at, line in lines if line.startswith("pass 1/"))
    ended = min(at for at, line in lines if re.match(r"pass 2/2, step (\d+)/\1:", line))
    return int(re.findall(r"(\d+) samples to train on", log)[0]) / (ended - began), log
