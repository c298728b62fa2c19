import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew_trainer.data.sharding import Sharding
from paddlecrew_trainer.recipes.deepspeech2.data import Inputs, Sample, bucketed, why_left_out
from paddlecrew_trainer.recipes.deepspeech2.sizes import SIZES
from paddlecrew_trainer.speech.features.cmvn import Statistics
from paddlecrew_trainer.speech.features.featurizer import Featurizer
from paddlecrew_trainer.speech.features.settings import FeatureOptions
from paddlecrew_trainer.speech.manifest.entries import Source, Utterance
from tests.speech.recordings import sentences


@settings(max_examples=50)
@given(st.lists(st.floats(0, 30), min_size=1, max_size=40), st.integers(1, 50))
def test_a_pass_has_every_utterance_once(seconds, batch_size):
    assert sorted(bucketed(np.array(seconds), batch_size, np.random.default_rng(0))) == list(range(len(seconds)))


def test_batches_need_little_padding_load_ranks_alike_and_differ_from_pass_to_pass():
    seconds = np.random.default_rng(0).uniform(1, 20, 2010)
    first, second = (bucketed(seconds, 32, np.random.default_rng(seed)) for seed in (1, 2))
    shares = [[seconds[Sharding(2010, 32, rank, 4).share(first, batch)] for rank in range(4)] for batch in range(63)]
    work = np.array([[len(share) * share.max() for share in batch] for batch in shares])
    assert 4 * work.max(axis=1).sum() < 1.1 * seconds.sum()
    assert (work[:-1].min(axis=1) > 0.85 * work[:-1].max(axis=1)).all()
    assert abs(np.corrcoef(range(63), work[:, 0])[0, 1]) < 0.4
    batches = [{frozenset(order[start : start + 32]) for start in range(0, 2010, 32)} for order in (first, second)]
    assert len(batches[0] & batches[1]) < 3


@pytest.mark.parametrize(
    ("seconds", "text", "reason"),
    [(0.135, "abcd", None), (0.135, "abbc", "too short"), (0.02, "a", "too short"), (31, "a", "longer than")],
)
def test_an_utterance_needs_a_step_for_each_character_and_each_repeat(seconds, text, reason):
    sample = Sample(Utterance("here", Source("a.wav"), text), seconds)
    found = why_left_out(sample, FeatureOptions().features(), SIZES["small"], 30)
    assert found is None if reason is None else reason in found


def test_a_text_that_ctc_cannot_take_on_a_gpu_is_left_out():
    samples = (Sample(Utterance("here", Source("a.wav"), ("ab" * 320)[:length]), 29) for length in (639, 640))
    longest, beyond = (why_left_out(sample, FeatureOptions().features(), SIZES["small"], 30) for sample in samples)
    assert longest is None and "640 characters" in beyond


def test_masks_hide_whole_bands_and_moments_and_leave_the_rest():
    features, utterance = FeatureOptions().features(), Utterance("here", Source(str(sentences()[-1])))
    raw = Featurizer(features).read(utterance)
    inputs = Inputs(features, Statistics(raw.mean(axis=0), raw.std(axis=0)))
    [plain], _ = inputs.batch([utterance])
    np.testing.assert_allclose([plain.mean(axis=0), plain.std(axis=0)], [[0] * 80, [1] * 80], atol=1e-4)
    [masked], [again] = (inputs.batch([utterance], np.random.default_rng(1))[0] for _ in range(2))
    moments, bands = (masked == 0).all(axis=1), (masked == 0).all(axis=0)
    assert 0 < moments.mean() <= 0.2 and 0 < bands.mean() <= 0.4
    np.testing.assert_array_equal(masked[~moments][:, ~bands], plain[~moments][:, ~bands])
    np.testing.assert_array_equal(masked, again)
