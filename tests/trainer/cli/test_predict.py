import numpy as np
import pytest

from paddlecrew_trainer.cli import predict
from paddlecrew_trainer.recipes.mnist.dataset import read_digits

pytestmark = pytest.mark.slow


def test_predictions_score_what_training_reported_and_a_wrong_model_is_named(train, digits, capsys):
    def run(recipe, model):
        capsys.readouterr()
        code = predict.main([recipe, "--model", str(model), str(digits / "t10k-images-idx3-ubyte")])
        return code, *capsys.readouterr()

    trained = train("mnist", "--passes", 1, data=digits)
    guesses = np.array(run("mnist", trained.output)[1].split(), int)
    assert (guesses == read_digits(digits, "t10k").labels).mean() == trained.lines[-1]["accuracy"]
    assert "was not saved by `paddlecrew-train textcnn`" in run("textcnn", trained.output)[2]
    assert "no model yet" in run("mnist", trained.output / "checkpoints")[2]
    for file in trained.output.glob("model/inference.*"):
        file.unlink()
    code, _, error = run("mnist", trained.output)
    assert (code, "cannot load" in error) == (1, True)
