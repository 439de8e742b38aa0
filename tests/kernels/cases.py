"""Inputs, and the comparison with the references, that the kernel tests share."""

import math

import pytest
import torch

from geoskel_ops import functional, reference

# The function's name and its own arguments.
LOSSES = {
    "whd": ("weighted_hausdorff_loss", {}),
    "whd-q1": ("weighted_hausdorff_loss", {"soft_min": -1}),
    "whd-q9": ("weighted_hausdorff_loss", {"soft_min": -9}),
    "whd-q2.5": ("weighted_hausdorff_loss", {"soft_min": -2.5}),
    "whd-qinf": ("weighted_hausdorff_loss", {"soft_min": -math.inf}),
    "ppl": ("patch_point_loss", {"patch_size": 5, "threshold": 0.6}),
    "gwc": ("geometric_cross_entropy_loss", {}),
    "geoskeleton": ("geoskeleton_loss", {"whd": 0.5, "ppl": 0.25, "gwc": 2.0, "patch_size": 4, "threshold": 0.6}),
    "boundary": ("boundary_loss", {}),
    "hausdorff-dt": ("hausdorff_dt_loss", {}),
    "cldice": ("soft_cldice_loss", {"iter_": 2}),
    "recall": ("skeleton_recall_loss", {"radius": 1, "include_background": True}),
}
WITH_DISTANCES = [name for name in LOSSES if name not in ("ppl", "cldice", "recall")]
HAUSDORFF = [name for name in LOSSES if name.startswith("whd")]

each_loss = pytest.mark.parametrize("loss", LOSSES)


def function(loss, module=functional):
    name, own = LOSSES[loss]
    return lambda *arguments, **options: getattr(module, name)(*arguments, **own | options)


def blobs(*shape, share=0.2):
    """A target with thin and thick parts."""
    noise = torch.rand(shape)
    for axis in range(-3 if len(shape) == 5 else -2, 0):
        noise = noise + noise.roll(1, axis) + noise.roll(2, axis)
    return noise >= noise.flatten().quantile(1 - share)


def moved(value, device):
    if isinstance(value, list) and all(isinstance(item, torch.Tensor) for item in value):
        return [item.to(device) for item in value]
    return value.to(device) if isinstance(value, torch.Tensor) else value


def value_and_gradient(loss, input, *arguments, **options):
    """With an upstream gradient that differs from map to map."""
    input = input.detach().requires_grad_()
    value = loss(input, *arguments, **options)
    upstream = torch.arange(value.numel(), device=value.device).view(value.shape) / 4 + 0.5
    return value.detach().cpu(), torch.autograd.grad(value, input, upstream.to(value))[0].cpu()


def assert_matches_reference(loss, device, input, target, mask=None, **options):
    """Holds the kernels to the documented accuracy, against the reference in float64."""
    options = {"reduction": "none"} | options
    expected, expected_gradient = value_and_gradient(function(loss, reference), input.double(), target, mask, **options)
    there = {name: moved(value, device) for name, value in options.items()}
    value, gradient = value_and_gradient(function(loss), *(moved(x, device) for x in (input, target, mask)), **there)

    is_double = input.dtype == torch.float64
    assert value.dtype == (torch.float64 if is_double else torch.float32)
    assert gradient.dtype == input.dtype
    tolerance = 1e-11 if is_double else 1e-5
    # These two are differences of terms of order 1, which set the scale of their rounding.
    scale = 0.1 if loss in ("boundary", "cldice") else 0
    torch.testing.assert_close(value.double(), expected, rtol=tolerance, atol=tolerance * scale)
    gradient_tolerance = 1e-9 if is_double else max(1e-4, torch.finfo(input.dtype).eps)
    assert (gradient - expected_gradient).norm() <= gradient_tolerance * expected_gradient.norm()
