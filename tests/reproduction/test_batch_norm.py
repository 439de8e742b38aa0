import numpy as np
import pytest
import torch

from models import StagedUNet
from models.norm import BatchNorm


def like_shapes(*shape):
    """Mostly one value, whose rounding errors add up instead of cancelling."""
    return torch.where(torch.rand(shape) < 0.1, torch.randn(shape), 3.3).contiguous(memory_format=torch.channels_last)


def results(norm, x, gradient):
    x = x.clone().requires_grad_()
    output = norm(x)
    return [output, *torch.autograd.grad(output, [x, *norm.parameters()], gradient), *norm.buffers()]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 1e-2)], ids=str)
@pytest.mark.parametrize("shape", [(32, 2, 256, 256), (3, 5, 130, 97), (1, 3, 1, 40_000)], ids=str)
def test_values_gradients_and_averages_equal_float64s(shape, dtype, tolerance):
    torch.manual_seed(0)
    norm, exact = BatchNorm(shape[1], 1e-3, 0.3), torch.nn.BatchNorm2d(shape[1], 1e-3, 0.3).double()
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    exact.load_state_dict(norm.state_dict())
    x = like_shapes(*shape).to(dtype)
    gradient = (torch.randn_like(x) + x / 4).to(dtype)
    for found, expected in zip(results(norm, x, gradient), results(exact, x.double(), gradient.double()), strict=True):
        assert (found - expected).double().norm() < tolerance * expected.double().norm()


@pytest.mark.parametrize("design", ["paper", "best"])
def test_every_layer_of_a_unet_is_accurate_over_a_large_batch(design):
    torch.manual_seed(0)
    model, errors = StagedUNet(design, width=2, levels=3).to(memory_format=torch.channels_last), []

    def compare(norm, inputs, output):
        values = inputs[0].detach().double().numpy()
        mean, variance = values.mean((0, 2, 3), keepdims=True), values.var((0, 2, 3), keepdims=True)
        expected = (values - mean) / np.sqrt(variance + norm.eps)
        errors.append(np.linalg.norm(output.detach().numpy() - expected) / np.linalg.norm(expected))

    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_hook(compare)
    image = torch.zeros(8, 3, 256, 256).contiguous(memory_format=torch.channels_last)
    image[..., 90:150, 70:200] = 1
    model(image)
    assert max(errors) < 1e-3
