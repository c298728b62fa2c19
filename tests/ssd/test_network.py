import math

import numpy as np
import pytest

from paddlecrew_trainer.recipes.ssd.model.priors import BACKGROUND, IGNORED, Objects, match, prior_boxes
from paddlecrew_trainer.recipes.ssd.model.sizes import SIZES, Convolution, Size, Stage

pytestmark = pytest.mark.slow

EVERY_KIND_OF_LAYER = (
    Stage((Convolution(4, 2), Convolution(6), Convolution(8, 2)), ((0.2, 1), (0.2, 2))),
    Stage((Convolution(4, kernel=1), Convolution(5, 2), Convolution(7)), ((0.5, 1),)),
)


@pytest.mark.parametrize("side", [19, 24])
def test_channels_last_gives_the_outputs_gradients_and_statistics_of_paddles_own_layers(side, monkeypatch):
    import paddle

    from paddlecrew_trainer.recipes.ssd.model.network import Detector

    monkeypatch.setattr("paddlecrew_trainer.recipes.ssd.model.channels_last._UNFOLDED", 6000)
    images, results = paddle.to_tensor(np.random.default_rng(0).normal(size=(5, side, side, 3)), "float32"), []
    for way, pixels in ((Detector.predict_channels_last, images), (Detector.predict, images.transpose([0, 3, 1, 2]))):
        paddle.seed(1)
        model = Detector(Size(side, EVERY_KIND_OF_LAYER, 1, side, "PPM"), 3)
        output = way(model, pixels)
        output[:, ::5].sin().sum().backward()
        model.eval()
        gradients = [weight.grad for weight in model.parameters() if not weight.stop_gradient]
        results.append([tensor.numpy() for tensor in (output, way(model, pixels), *gradients)])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(1, abs(theirs).max()))


def test_decoding_the_matched_offsets_gives_the_boxes_back():
    import paddle

    from paddlecrew_trainer.recipes.ssd.model.network import Decoder

    boxes = np.array([[0.1, 0.2, 0.3, 0.7], [0.4, 0.5, 0.95, 0.8]])
    offsets, labels = match(prior_boxes(SIZES["300"]), Objects(boxes, np.array([0, 1]), np.zeros(2, bool)))
    predictions = np.hstack([offsets, 20 * np.eye(3, dtype=np.float32)[labels]])
    decoded, probabilities = (part.numpy()[0] for part in Decoder(SIZES["300"])(paddle.to_tensor(predictions[None])))
    for label, box in enumerate(boxes):
        sure = decoded[probabilities[:, label] > 0.5]
        assert len(sure) > 1 and abs(sure - box).max() < 1e-5


@pytest.mark.parametrize(
    ("labels", "taught"),
    [
        ([1, 0, 0, 0, 0, 0, 0, IGNORED], [0, 4, 5, 6]),
        ([1, 1, 0, 0, IGNORED, 0, 0, 0], [0, 1, 2, 3, 5, 6, 7]),
        ([BACKGROUND] * 8, [5, 6, 7]),
    ],
)
def test_the_loss_takes_the_matches_and_three_times_as_many_of_the_worst_negatives(labels, taught):
    import paddle

    from paddlecrew_trainer.recipes.ssd.model.loss import multibox_losses

    # Prior n misses by 0.5 and by 3, and gives the only class the logit n.
    predictions = paddle.to_tensor([[[0.5, 3.0, 0, 0, 0, n] for n in range(8)]], stop_gradient=False)
    loss = multibox_losses(predictions, paddle.zeros([1, 8, 4]), paddle.to_tensor([labels]))
    loss.sum().backward()
    expected = sum(math.log1p(math.exp(-n)) + 0.125 + 2.5 if labels[n] else math.log1p(math.exp(n)) for n in taught)
    assert loss.item() == pytest.approx(expected, rel=1e-5)
    assert np.flatnonzero(predictions.grad.numpy()[0].any(axis=1)).tolist() == taught
