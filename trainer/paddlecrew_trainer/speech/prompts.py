"""Manifests for Allison Smith's English prompts for Asterisk (CC BY-SA 3.0), as Debian packages them.

python -m paddlecrew_trainer.speech.prompts ROOT FOLDER, where ROOT is / if the packages are installed.
"""

import gzip
import json
import random
import re
import sys
from pathlib import Path
from typing import Any

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.speech.audio.decode import read_duration
from paddlecrew_trainer.speech.manifest.entries import Source, Utterance
from paddlecrew_trainer.storage.atomic_write import write_files

SOUNDS = "usr/share/asterisk/sounds/en_US_f_Allison"
SCRIPT = "usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz"
TRAINING = HELD_OUT = 100


def read_prompts(root: Path) -> list[dict[str, Any]]:
    """Those whose script is all words, and so says exactly what is spoken: no digits, symbols or remarks."""
    prompts = []
    for line in gzip.decompress((root / SCRIPT).read_bytes()).decode().splitlines():
        name, _, script = line.partition(": ")
        path = str(root.absolute() / SOUNDS / f"{name}.wav")
        if re.fullmatch(r"[A-Za-z' .,!?-]+", script) and Path(path).exists():
            text = " ".join(re.findall(r"[a-z']+", script.lower()))
            prompts.append(
                {"audio_filepath": path, "duration": read_duration(Utterance("", Source(path))), "text": text}
            )
    return prompts


def write_prompts(root: Path, folder: Path) -> None:
    """Two seeded draws, with no text in common."""
    distinct = list({prompt["text"]: prompt for prompt in read_prompts(root)}.values())
    drawn = random.Random(0).sample(distinct, TRAINING + HELD_OUT)
    parts = {folder / "train.jsonl": drawn[:TRAINING], folder / "dev.jsonl": drawn[TRAINING:]}
    write_files({file: "".join(json.dumps(each) + "\n" for each in part).encode() for file, part in parts.items()})


if __name__ == "__main__":
    try:
        write_prompts(*map(Path, sys.argv[1:]))
    except (TrainerError, OSError) as error:
        sys.exit(f"error: {error}")
