"""DeepSpeech2 with its data, its loss and its error rates."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from paddlecrew_trainer.checksums import digest_of, short_hash
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipe import Batch, Indices, MakeEmbedding, Recipe
from paddlecrew_trainer.recipes.deepspeech2.data import Inputs, Sample, bucketed, why_left_out
from paddlecrew_trainer.recipes.deepspeech2.listing import Options
from paddlecrew_trainer.recipes.deepspeech2.model import DeepSpeech2Model
from paddlecrew_trainer.recipes.deepspeech2.predict import STATISTICS, VOCABULARY, transcripts
from paddlecrew_trainer.recipes.deepspeech2.prepare import prepare
from paddlecrew_trainer.recipes.deepspeech2.sizes import SIZES
from paddlecrew_trainer.settings import Settings
from paddlecrew_trainer.speech.audio.tar import open_source
from paddlecrew_trainer.speech.error_rates import count_errors, error_rates
from paddlecrew_trainer.speech.features.cmvn import write_npz
from paddlecrew_trainer.speech.manifest.entries import Utterance

HELD_OUT_EVERY = 20
_SAMPLED_BYTES = 4096

log = logging.getLogger(__name__)


class DeepSpeech2(Recipe):
    def __init__(self, settings: Settings, options: Options) -> None:
        self._options, self._batch_size = options, settings.batch_size
        self._features, self._size = options.features(), SIZES[options.size]
        samples, held_out, self._vocabulary, self._statistics = prepare(settings, options)
        self._inputs = Inputs(self._features, self._statistics)
        if not options.held_out:
            held_out = samples[::HELD_OUT_EVERY]
            del samples[::HELD_OUT_EVERY]
        self._training = self._trainable(samples, settings.data)
        held_out = self._testable(held_out, options.held_out or settings.data)
        self._held_out = [each.utterance for each in sorted(held_out, key=lambda each: each.seconds)]
        self.training_samples, self.held_out_samples = len(self._training), len(self._held_out)

    def _trainable(self, samples: list[Sample], manifest: Path) -> list[Sample]:
        kept = []
        for sample in samples:
            if reason := why_left_out(sample, self._features, self._size, self._options.max_duration):
                log.warning("%s: %s is %s", sample.utterance.place, sample.utterance.source, reason)
            else:
                kept.append(sample)
        if not kept:
            raise TrainerError(
                "BadData",
                f"{manifest} leaves nothing to train on: each utterance is held out, too short for its text, or longer "
                "than --max-duration; the log names those that were left out",
            )
        if len(kept) < len(samples):
            log.warning("%d of %d utterances are left out of training", len(samples) - len(kept), len(samples))
        return kept

    def _testable(self, samples: list[Sample], manifest: Path) -> list[Sample]:
        """A long one would pad its whole batch, and run out of memory only after a pass of training."""
        limit = self._options.max_duration
        kept = [sample for sample in samples if sample.seconds <= limit]
        if not kept:
            raise TrainerError("BadData", f"all that {manifest} holds out is longer than --max-duration, {limit:g} s")
        if len(kept) < len(samples):
            first = next(sample.utterance.place for sample in samples if sample.seconds > limit)
            finding = f"{len(samples) - len(kept)} of {len(samples)} held-out utterances are longer than --max-duration"
            log.warning("%s, and do not count in cer and wer; the first is %s", finding, first)
        return kept

    def model(self, embedding: MakeEmbedding) -> paddle.nn.Layer:
        return DeepSpeech2Model(self._size, self._features.width, len(self._vocabulary.tokens))

    def input_spec(self) -> list[paddle.static.InputSpec]:
        return [
            paddle.static.InputSpec([None, None, self._features.width], "float32", "features"),
            paddle.static.InputSpec([None], "int64", "lengths"),
        ]

    def order(self, pass_number: int, random: np.random.Generator) -> Indices:
        seconds = np.array([sample.seconds for sample in self._training])
        # The paper's SortaGrad: long utterances give large gradients while the model knows nothing.
        return np.argsort(seconds, kind="stable") if pass_number == 1 else bucketed(seconds, self._batch_size, random)

    def training_batch(self, indices: Indices, random: np.random.Generator) -> Batch:
        utterances = [self._training[index].utterance for index in indices]
        texts = [self._vocabulary.encode(utterance.text) for utterance in utterances]
        lengths = np.array([len(text) for text in texts], np.int64)
        labels = np.zeros((len(utterances), lengths.max()), np.int32)
        for row, text in zip(labels, texts, strict=True):
            row[: len(text)] = text
        return Batch(self._inputs.batch(utterances, random if self._options.spec_augment else None), [labels, lengths])

    def held_out_batch(self, indices: Indices) -> Batch:
        return Batch(self._inputs.batch([self._held_out[index] for index in indices]), [indices])

    def losses(self, output: Any, *targets: paddle.Tensor) -> paddle.Tensor:
        (scores, steps), (labels, lengths) = output, targets
        return paddle.nn.functional.ctc_loss(scores.transpose([1, 0, 2]), labels, steps, lengths, reduction="none")

    def score(self, output: Any, batch: Batch) -> list[list[int]]:
        heard = transcripts(self._vocabulary, *(part.numpy() for part in output))
        return [
            count_errors(self._held_out[index].text, text) for index, text in zip(*batch.targets, heard, strict=True)
        ]

    def metrics(self, scores: list[list[list[int]]]) -> dict[str, float]:
        return error_rates(counts for batch in scores for counts in batch)

    def facts(self) -> dict[str, Any]:
        return {
            "--size": self._options.size,
            "features": self._features.to_json(),
            "vocabulary": short_hash(self._vocabulary.to_text().encode(), 12),
            "statistics": short_hash(np.array(self._statistics, np.float32).tobytes(), 12),
        }

    def data_digest(self) -> str:
        return digest_of(_excerpt(sample.utterance) for sample in self._training)

    def adopt(self, facts: Mapping[str, Any], /) -> Sequence[str]:
        """A model may go on with other data. Another vocabulary needs a new last layer."""
        ours = self.facts()
        super().adopt({**facts, "vocabulary": ours["vocabulary"], "statistics": ours["statistics"]})
        return () if facts.get("vocabulary") == ours["vocabulary"] else ("scores.",)

    def save_files(self, folder: Path) -> None:
        (folder / VOCABULARY).write_text(self._vocabulary.to_text(), "utf-8")
        write_npz(folder / STATISTICS, self._statistics, self._features)


def _excerpt(utterance: Utterance) -> bytes:
    """Reading all the audio would hold up every restart, so a file stands as its size and its middle."""
    with open_source(utterance.source) as stored:
        stretch = None if utterance.offset is None else (utterance.offset, utterance.duration)
        return f"{stored.size} {stretch} {utterance.text}".encode() + stored.read_at(stored.size // 2, _SAMPLED_BYTES)
