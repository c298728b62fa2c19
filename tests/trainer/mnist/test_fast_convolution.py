import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("layer", "size", "batched"),
    [
        ({"kernel_size": 5, "stride": 2}, (28, 28), True),
        ({"kernel_size": (3, 2), "stride": (1, 3), "bias_attr": False}, (7, 12), True),
        ({"kernel_size": 4}, (4, 4), True),
        ({"kernel_size": 3}, (40, 40), False),
        ({"kernel_size": 3, "padding": 1}, (8, 8), False),
        ({"kernel_size": 3, "dilation": 2}, (8, 8), False),
        ({"kernel_size": 3, "groups": 2}, (8, 8), False),
    ],
)
def test_a_batched_convolution_has_paddles_results_and_gradients(monkeypatch, layer, size, batched):
    import paddle

    from paddlecrew_trainer.recipes.mnist import fast_convolution as module

    paddle.seed(1)
    convolution, images, unfoldings = paddle.nn.Conv2D(2, 4, **layer), paddle.randn([3, 2, *size]), []
    images.stop_gradient = False
    view = module.sliding_window_view
    monkeypatch.setattr(module, "sliding_window_view", lambda *args, axis: unfoldings.append(1) or view(*args, axis))

    def results():
        output = convolution(images)
        output.sin().sum().backward()
        tensors = [images, *convolution.parameters()]
        found = [output.numpy(), *(each.grad.numpy() for each in tensors)]
        for each in tensors:
            each.clear_grad()
        return found

    with module.batched_convolutions(convolution):
        ours = results()
    for found, expected in zip(ours, results(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
    assert len(unfoldings) == batched
