"""The vocabulary and the statistics of a run: made when they are missing or stale, and checked."""

from collections import Counter
from itertools import chain
from pathlib import Path

from paddlecrew_trainer.data.cache import Build, cached_file, cached_folder
from paddlecrew_trainer.recipes.deepspeech2.data import Sample, read_headers
from paddlecrew_trainer.recipes.deepspeech2.listing import Options
from paddlecrew_trainer.settings import Settings
from paddlecrew_trainer.speech.features.cmvn import Statistics, compute_sums, read_statistics, write_statistics
from paddlecrew_trainer.speech.manifest.reader import manifest_files, read_manifest
from paddlecrew_trainer.speech.vocabulary import Vocabulary, read_vocabulary, write_vocabulary

_FORMAT = 2
"""Raised whenever the same audio is read differently, so that older statistics are made anew."""


def prepare(settings: Settings, options: Options) -> tuple[list[Sample], list[Sample], Vocabulary, Statistics]:
    """Also gives the samples of --data and of --held-out. A prepare step refuses bad ones before a rank takes a GPU."""
    manifest, features = settings.data, options.features()
    samples = read_headers(read_manifest(manifest), manifest)
    held_out = read_headers(read_manifest(options.held_out), options.held_out) if options.held_out else []
    utterances = [sample.utterance for sample in samples]

    def find(named: Path | None, name: str, sources: list[Path], recipe: dict[str, object], build: Build) -> Path:
        if named is None:
            folder = cached_folder(settings.cache, "deepspeech2", sources, recipe, lambda temp: build(temp / name))
            return folder / name
        # For a rank, a named file that is missing is a mistake in the name.
        return cached_file(named, sources, recipe, build) if settings.only_create_dataset else named

    def build_statistics(path: Path) -> None:
        write_statistics(path, compute_sums(manifest, features), features)

    listings = manifest_files(manifest)
    path = find(options.vocab, "vocab.txt", listings, {}, lambda path: write_vocabulary([manifest], path))
    vocabulary = read_vocabulary(path)
    vocabulary.check_fit(Counter(chain.from_iterable(utterance.text for utterance in utterances)), path)
    audio = map(Path, sorted({utterance.source.path for utterance in utterances}))
    made_with = features.to_json() | {"format": _FORMAT}
    path = find(options.cmvn, "mean_std.json", [*listings, *audio], made_with, build_statistics)
    return samples, held_out, vocabulary, read_statistics(path, features, [sample.seconds for sample in samples])
