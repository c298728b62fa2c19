"""The recipe's options and defaults."""

from dataclasses import dataclass, fields
from pathlib import Path

from paddlecrew_trainer.listing import POSITIVE, Listing, option
from paddlecrew_trainer.recipes.deepspeech2.sizes import SIZES
from paddlecrew_trainer.speech.features.settings import UPSTREAM_SPELLINGS, FeatureOptions

_PATH = {"type": Path, "metavar": "PATH"}


@dataclass(frozen=True)
class Options(FeatureOptions):
    held_out: Path | None = option(None, "a manifest to test on; by default every 20th utterance of --data", **_PATH)
    vocab: Path | None = option(None, "the vocabulary; by default one is made under --cache", **_PATH)
    cmvn: Path | None = option(None, "the feature statistics; by default they are made under --cache", **_PATH)
    size: str = option("small", "small trains on a CPU", choices=list(SIZES))
    spec_augment: bool = option(True, "mask random bands and moments while training")
    max_duration: float = option(30.0, "longer utterances are reported and left out", type=POSITIVE, metavar="SECONDS")


@dataclass(frozen=True)
class PredictOptions:
    # Not a switch that takes 0 or 1, which would swallow the first input.
    score: bool | None = option(None, "print the error rates in place of the transcripts", action="store_true")


LISTING = Listing(
    summary="turn speech into characters with convolutions, bidirectional GRUs and CTC",
    factory="paddlecrew_trainer.recipes.deepspeech2.recipe:DeepSpeech2",
    data="a manifest of JSON lines, or a Kaldi folder",
    passes=50,
    batch_size=16,
    learning_rate=0.0005,
    clip_norm=100.0,
    loaders=1,
    options=Options,
    free_options=("held_out", "vocab", "cmvn", "max_duration", *(each.name for each in fields(FeatureOptions))),
    aliases=UPSTREAM_SPELLINGS
    | {
        "--train_manifest": "--data",
        "--dev_manifest": "--held-out",
        "--vocab_path": "--vocab",
        "--mean_std_path": "--cmvn",
        "--num_passes": "--passes",
    },
    prepare="paddlecrew_trainer.recipes.deepspeech2.prepare:prepare",
    predictor="paddlecrew_trainer.recipes.deepspeech2.predict:transcribe",
    predict_inputs="WAV or FLAC files, or manifests",
    predict_options=PredictOptions,
)
