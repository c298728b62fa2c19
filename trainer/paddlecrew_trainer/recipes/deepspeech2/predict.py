"""`paddlecrew-predict deepspeech2`: audio to text, with nothing but the exported model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.deepspeech2.data import Inputs, read_headers
from paddlecrew_trainer.recipes.deepspeech2.listing import PredictOptions
from paddlecrew_trainer.speech.error_rates import count_errors, error_rates
from paddlecrew_trainer.speech.features.cmvn import read_statistics
from paddlecrew_trainer.speech.features.settings import FeatureSettings
from paddlecrew_trainer.speech.manifest.entries import Entry, Source, Utterance
from paddlecrew_trainer.speech.manifest.reader import read_manifest
from paddlecrew_trainer.speech.vocabulary import Vocabulary, read_vocabulary
from paddlecrew_trainer.training.export import SavedModel

VOCABULARY, STATISTICS = "vocab.txt", "mean_std.npz"
AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")
BATCH_SECONDS = 60


def transcripts(vocabulary: Vocabulary, scores: NDArray[Any], steps: NDArray[Any]) -> list[str]:
    return [vocabulary.decode(best[:count].tolist()) for best, count in zip(scores.argmax(axis=2), steps, strict=True)]


def transcribe(model: SavedModel, paths: Sequence[Path], options: PredictOptions) -> Iterator[str | dict[str, float]]:
    features = FeatureSettings(**model.facts["features"])
    vocabulary = read_vocabulary(model.folder / VOCABULARY)
    inputs = Inputs(features, read_statistics(model.folder / STATISTICS, features))
    samples = read_headers(_entries(paths, bool(options.score)), paths[0])
    heard: dict[int, str] = {}
    waiting = sorted(range(len(samples)), key=lambda number: samples[number].seconds)
    while waiting:
        room = int(BATCH_SECONDS / max(1, samples[waiting[-1]].seconds))
        batch = [waiting.pop() for _ in range(min(max(1, room), len(waiting)))]
        output = model(*inputs.batch([samples[number].utterance for number in batch]))
        heard.update(zip(batch, transcripts(vocabulary, *output), strict=True))
    pairs = [(sample.utterance, heard[number]) for number, sample in enumerate(samples)]
    if options.score:
        yield error_rates(count_errors(utterance.text, text) for utterance, text in pairs)
    else:
        yield from (f"{_name(utterance)}\t{text}" for utterance, text in pairs)


def _entries(paths: Sequence[Path], need_text: bool) -> Iterator[Entry]:
    for number, path in enumerate(paths, 1):
        if path.suffix.lower() not in AUDIO_SUFFIXES:
            yield from read_manifest(path, need_text=need_text)
        elif need_text:
            raise TrainerError("BadArguments", f"--score needs texts to compare with; list {path} in a manifest")
        else:
            yield Utterance(f"input {number}", Source(str(path)))


def _name(utterance: Utterance) -> str:
    extras, start = utterance.extras or {}, "" if utterance.offset is None else f"@{utterance.offset:g}"
    return str(extras.get("utt") or extras.get("key") or f"{utterance.source}{start}")
