"""The real recordings that `make recordings` unpacks, and manifests of them."""

import json
from pathlib import Path

import numpy as np
import soundfile

from paddlecrew_trainer.speech.prompts import read_prompts

ROOT = Path(__file__).parents[2] / ".tools/recordings"


def sentences():
    """Ten, at 16 kHz."""
    data = ROOT / "usr/share/pocketsphinx/test/data"
    found = sorted([*data.glob("librivox/*.wav"), *data.glob("cards/*.wav")])
    assert len(found) == 10, "run `make recordings`"
    return found


def short_prompts(count):
    """Records of the shortest prompts, at 8 kHz."""
    return sorted(read_prompts(ROOT), key=lambda prompt: prompt["duration"])[:count]


def write_manifest(path, records):
    """A path stands for a record of it."""
    records = [each if isinstance(each, dict) else {"audio_filepath": str(each), "text": "a"} for each in records]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_noise(path, seconds=0.2, seed=0, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(seed).integers(-9999, 9999, int(seconds * rate), np.int16), rate)
    return path
