import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kernel", "stride", "size", "batched"),
    [(5, 2, (28, 28), True), (2, 3, (7, 12), True), (4, 1, (4, 4), True), (3, 1, (400, 400), False)],
)
def test_a_batched_convolution_has_paddles_results_and_gradients(monkeypatch, kernel, stride, size, batched):
    import paddle

    from paddlecrew_trainer.recipes.mnist import convolution as module

    paddle.seed(1)
    convolution, images, unfoldings = module.Conv2D(2, 4, kernel, stride), paddle.randn([3, 2, *size]), []
    images.stop_gradient = False
    view = module.sliding_window_view
    monkeypatch.setattr(module, "sliding_window_view", lambda *args, axis: unfoldings.append(1) or view(*args, axis))

    def results(forward):
        output = forward(convolution, images)
        output.sin().sum().backward()
        tensors = [images, *convolution.parameters()]
        found = [output.numpy(), *(each.grad.numpy() for each in tensors)]
        for each in tensors:
            each.clear_grad()
        return found

    for found, expected in zip(results(module.Conv2D.forward), results(paddle.nn.Conv2D.forward), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
    assert len(unfoldings) == batched


def test_the_optimizers_state_has_the_names_that_paddles_layer_gives_it():
    import paddle

    from paddlecrew_trainer.recipes.mnist.convolution import Conv2D

    with paddle.utils.unique_name.guard():
        assert Conv2D(1, 8, 5, 2).weight.name == "conv2d_0.w_0"
