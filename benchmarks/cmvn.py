"""Feature statistics of ten hours of speech against lhotse, their memory, and training's wait for features."""

import json
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from benchmarks.api import wait_until_quiet
from benchmarks.marks import PROGRAMS
from benchmarks.results import US, Bound, Comparison, Result
from paddlecrew_trainer.speech.prompts import SOUNDS, write_prompts
from tests.speech.recordings import ROOT, write_manifest

LHOTSE = [ROOT.parent / "lhotse/bin/python", PROGRAMS / "lhotse_cmvn.py"]
RATE, SECONDS = 16000, 36_000
# A child's peak counts that of the process that started it, so a small one does.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure(folder: Path, options: Namespace) -> Iterator[Result]:
    speech = read_speech()
    for seconds, suffix, kinds in (
        (3, "wav", ["fbank", "mfcc", "linear"]),
        (600, "wav", ["fbank"]),
        (12, "flac", ["fbank"]),
    ):
        loose, packed = write_corpus(folder / "corpus", speech, SECONDS // seconds, seconds, suffix)
        for kind in kinds:
            yield from compare(f"{suffix} files of {seconds} s", kind, loose, packed, options.runs)
    yield from memory(folder / "corpus", speech)
    yield data_wait(folder / "prompts")


def read_speech() -> NDArray[np.int16]:
    """All of the prompts, end to end."""
    prompts = [soundfile.read(path, dtype="int16")[0] for path in sorted((ROOT / SOUNDS).rglob("*.wav"))]
    return soxr.resample(np.concatenate(prompts), 8000, RATE)


def write_corpus(folder: Path, speech: NDArray[np.int16], count: int, seconds: float, suffix: str) -> tuple[Path, Path]:
    """Stretches from random places, in files of their own. Returns the manifests of the loose and the packed set."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    length, paths = int(seconds * RATE), [folder / f"{number}.{suffix}" for number in range(count)]
    for path, start in zip(paths, np.random.default_rng(0).integers(len(speech) - length, size=count), strict=True):
        with path.open("wb") as stream:  # Given a name, libsndfile waits for the disk.
            soundfile.write(stream, speech[start : start + length], RATE, format=suffix)
    loose, packed = write_manifest(folder / "loose", paths), folder / "packed"
    _run("paddlecrew-speech", "pack", "--manifest", loose, "--out-tar", folder / "a.tar", "--out-manifest", packed)
    os.sync()
    return loose, packed


def compare(files: str, kind: str, loose: Path, packed: Path, runs: int) -> Iterator[Result]:
    """Lhotse reads the loose files in both rows."""
    ours, theirs = loose.with_name("ours.npz"), loose.with_name("theirs.npz")
    must = {"lhotse": 2.5}
    rows = {each: Comparison(f"cmvn, {kind}, ten hours in {each.name} {files}", "s", must) for each in (loose, packed)}
    for _ in range(runs):
        seconds = _time(*LHOTSE, loose, theirs, kind)
        for manifest, row in rows.items():
            row.add("lhotse", seconds)
            row.add(US, _time(*_cmvn(manifest, ours), "--specgram-type", kind))
    yield from rows.values()
    our, their = np.load(ours), np.load(theirs)
    # Lhotse has one floor for all bins, and the definition another for the first and the last.
    bins = slice(1, -1) if kind == "linear" else slice(None)
    gaps = [np.abs(our[name].ravel() - their[name])[bins].max() for name in ("mean", "std")]
    gap = max(*gaps, np.abs(our["frame_num"] - their["frame_num"]).max())
    yield Bound("  Their means, deviations and frame counts differ by", "at most", float(gap), 1e-3)


def memory(folder: Path, speech: NDArray[np.int16]) -> Iterator[Result]:
    for manifest in write_corpus(folder, speech, 120_000, 0.1, "wav"):
        tenth = manifest.with_name("tenth")
        tenth.write_text("".join(manifest.read_text().splitlines(keepends=True)[:12_000]))
        few, many = (
            int(_run(sys.executable, "-c", PEAK, *_cmvn(each, folder / "ours.npz"))) * 1024 / 1e6
            for each in (tenth, manifest)
        )
        yield Bound(f"cmvn's largest process, 12,000 {manifest.name} utterances", "MB", few)
        yield Bound(f"cmvn's largest process, 120,000 {manifest.name} utterances", "MB", many, 1.05 * few)


def data_wait(folder: Path) -> Result:
    """The small model has the quickest steps, and 8 kHz audio needs resampling."""
    write_prompts(ROOT, folder)
    command = ["paddlecrew-train", "deepspeech2", "--data=train.jsonl", "--passes=5", "--batch-size=8", "--cache=cache"]
    wait_until_quiet()
    environment = os.environ | {"PADDLECREW_PROGRESS": "progress"}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    lines = map(json.loads, (folder / "progress").read_text().splitlines())
    share = [line["data_wait"] for line in lines if "data_wait" in line][-1]
    return Bound("deepspeech2's wait for data, of its training time", "%", 100 * share, 5)


def _cmvn(manifest: Path, output: Path) -> list[str | Path]:
    return ["paddlecrew-speech", "cmvn", "--manifest", manifest, "--output", output]


def _run(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


def _time(*command: str | Path) -> float:
    wait_until_quiet()
    began = time.perf_counter()
    _run(*command)
    return time.perf_counter() - began
