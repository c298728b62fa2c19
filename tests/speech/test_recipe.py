"""deepspeech2 with real Paddle, alone."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile

from paddlecrew_trainer.cli import predict
from paddlecrew_trainer.cli.options import parse_settings
from paddlecrew_trainer.main import main
from paddlecrew_trainer.recipes import RECIPES
from paddlecrew_trainer.recipes.deepspeech2.sizes import SIZES
from tests.speech.recordings import short_prompts, write_manifest, write_noise

pytestmark = pytest.mark.slow


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_manifest(tmp_path / "m", short_prompts(4))

    def run(*options, fails=False):
        code = main(["deepspeech2", "--data=m", "--cache=cache", "--passes=1", "--loaders=0", *options])
        said = "".join(capsys.readouterr())
        assert code == int(fails), said
        return said

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


def test_the_exported_model_alone_writes_what_it_learnt_and_scores_as_reported(train, tmp_path, capsys):
    def transcribe(*arguments):
        assert predict.main(["deepspeech2", "--model=moved", *arguments]) == 0
        return capsys.readouterr().out

    prompts = short_prompts(8)
    write_manifest(tmp_path / "dev", prompts)
    write_manifest(tmp_path / "m", prompts[:6])
    train("--held-out=dev", "--passes=40", "--spec-augment=0", "--learning-rate=0.003", "--feat-dim=40")
    shutil.move("output/model", "moved")
    shutil.rmtree("cache")
    reported = json.loads(Path("moved/metrics.json").read_text())
    assert json.loads(transcribe("--score", "dev")) == {"cer": reported["cer"], "wer": reported["wer"]}
    assert reported["cer"] > 0
    soundfile.write("empty.wav", [], 8000)
    files = [prompt["audio_filepath"] for prompt in prompts[:6]]
    *lines, last = transcribe(*files, "empty.wav").splitlines()
    assert lines == [f"{prompt['audio_filepath']}\t{prompt['text']}" for prompt in prompts[:6]]
    assert last == "empty.wav\t"


@pytest.mark.parametrize("size", SIZES)
def test_padding_changes_no_score(size):
    import paddle

    from paddlecrew_trainer.recipes.deepspeech2.model import DeepSpeech2Model

    paddle.seed(1)
    model, lengths = DeepSpeech2Model(SIZES[size]._replace(cells=16), 21, 5), [31, 20, 12, 1]
    model.eval()
    features = paddle.randn([4, 31, 21])
    together, steps = model(features, paddle.to_tensor(lengths))
    assert steps.tolist() == [SIZES[size].steps(length) for length in lengths]
    for row, length in enumerate(lengths):
        alone = model(features[row : row + 1, :length], paddle.to_tensor([length]))[0].numpy()[0]
        np.testing.assert_allclose(together.numpy()[row, : int(steps[row])], alone, atol=1e-4)


def test_only_the_first_pass_goes_from_short_to_long(train, tmp_path):
    from paddlecrew_trainer.recipes.deepspeech2.recipe import DeepSpeech2

    write_manifest(tmp_path / "m", short_prompts(40)[::-1])
    settings = parse_settings(["deepspeech2", "--data=m", "--cache=cache", "--batch-size=4"], {}, RECIPES)
    recipe, random = DeepSpeech2(settings, settings.own), np.random.default_rng(0)
    first, second = (
        recipe.training_batch(recipe.order(number, random), random).inputs[1].tolist() for number in (1, 2)
    )
    assert first == sorted(second) != second
    assert (recipe.training_samples, recipe.held_out_samples) == (38, 2)


def test_utterances_that_ctc_cannot_learn_from_are_named_and_left_out(train, tmp_path):
    first, second, third = short_prompts(3)
    write_manifest(
        tmp_path / "m", [first, first, second | {"text": "far too many words for half a second"}, third | {"text": ""}]
    )
    said = train()
    assert f"m:3: {second['audio_filepath']} is too short for its text" in said and "1 samples to train on" in said
    assert f"m:4: {third['audio_filepath']} is without text" in said


def test_held_out_audio_obeys_max_duration(train, tmp_path):
    long = write_noise(tmp_path / "long.wav", seconds=3)
    write_manifest(tmp_path / "dev", [long])
    assert "all that dev holds out is longer than" in train("--held-out=dev", "--max-duration=2", fails=True)
    write_manifest(tmp_path / "dev", [*short_prompts(1), long])
    said = train("--held-out=dev", "--max-duration=2")
    assert "1 held out" in said and "the first is dev:2" in said


def test_another_vocabulary_cannot_resume_a_run_and_can_start_from_it(train, tmp_path):
    [first] = short_prompts(1)
    write_manifest(tmp_path / "m", [first, first])
    train()
    write_manifest(tmp_path / "m", [first | {"text": first["text"].upper()}] * 2)
    assert "was trained with vocabulary" in train("--passes=2", fails=True)
    assert "with new weights for scores" in train("--start-from=output", "--output=tuned")


def test_files_that_do_not_fit_are_refused_before_the_first_step(train, speech, tmp_path):
    (tmp_path / "mean_std.npz").write_text("import numpy\n")
    assert "mean_std.npz does not hold statistics" in train("--cmvn=mean_std.npz", fails=True)
    speech("cmvn", "--manifest", "m", "--output", "s.json", "--sample-rate", 22050, "--num-workers", 1)
    assert "--sample-rate 22050 where this run has 16000" in train("--cmvn=s.json", fails=True)
    (tmp_path / "v").write_text("<blank>\n<unk>\n的\n<sos/eos>\n")
    assert "v lacks" in train("--vocab=v", fails=True)
    assert "the vocabulary mistyped does not exist" in train("--vocab=mistyped", fails=True)
    assert not (tmp_path / "output").exists()


def test_padding_changes_no_gradient():
    import paddle

    from paddlecrew_trainer.recipes.deepspeech2.model import DeepSpeech2Model

    paddle.seed(1)
    model, lengths = DeepSpeech2Model(SIZES["small"]._replace(cells=16), 21, 5), [31, 20, 12]
    features, labels = paddle.randn([3, 31, 21]), paddle.to_tensor([[1, 2], [3, 3], [4, 1]], "int32")

    def gradients(*batches):
        model.clear_gradients()
        for rows in batches:
            scores, steps = model(features[rows, : max(lengths[rows])], paddle.to_tensor(lengths[rows]))
            arguments = scores.transpose([1, 0, 2]), labels[rows], steps, paddle.full_like(steps, 2)
            paddle.nn.functional.ctc_loss(*arguments, reduction="sum").backward()
        return np.concatenate([weight.grad.numpy().ravel() for weight in model.parameters()])

    np.testing.assert_allclose(gradients(slice(3)), gradients(*map(slice, range(3), range(1, 4))), atol=1e-3)
