"""The far-field expansion's error bound, on maps large enough to use it. The first term would hide errors."""

import pytest
import torch
from cases import blobs, value_and_gradient

from geoskel_ops import functional, reference


def prediction(kind, target):
    shape, noise = target.shape, torch.rand(target.shape)
    columns = torch.arange(shape[-1]).expand(shape)
    kinds = {
        "untrained": lambda: (0.3 * torch.randn(shape)).sigmoid(),
        "trained": lambda: (torch.randn(shape) - 6 + 10 * target.roll(1, -1) * (noise > 0.3)).sigmoid(),
        "uniform": lambda: noise,
        "zero": lambda: torch.zeros(shape),
        "constant": lambda: torch.full(shape, 0.74),
        "binary": lambda: (noise > 0.99).float(),
        "ramp": lambda: columns / shape[-1],
        # These put the expansion's errors all on one side: at the rim of the calm range, and in step with the tiles.
        "rim": lambda: (noise > 0.7) * 0.53,
        "low rim": lambda: (noise > 0.8) * 0.24,
        "stripes": lambda: 0.44 + 0.12 * (columns % 16 < 3),
    }
    return kinds[kind]()


KINDS = ["untrained", "trained", "uniform", "zero", "constant", "binary", "ramp", "rim", "low rim", "stripes"]


def check_second_term(device, input, target, mask=None, **options):
    def second(module, on, dtype):
        moved = [points.to(on) for points in target] if isinstance(target, list) else target.to(on)
        arguments = (input.to(on, dtype), moved, None if mask is None else mask.to(on))
        return value_and_gradient(lambda *given: module.weighted_hausdorff_terms(*given, **options)[1], *arguments)

    value, gradient = second(functional, device, torch.float32)
    expected, expected_gradient = second(reference, "cpu", torch.float64)
    assert value.item() == pytest.approx(expected.item(), rel=1e-5)
    assert (gradient - expected_gradient).norm() <= 1e-4 * expected_gradient.norm()


def few_targets(shape, count=6):
    """Few, so that errors cannot average out."""
    target = torch.zeros(shape, dtype=torch.bool)
    target.view(-1)[torch.randperm(target.numel())[:count]] = True
    return target


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("soft_min", [-0.1, -1, -2.5, -9, -20])
@pytest.mark.parametrize(
    ("shape", "spacing"), [((97, 130), None), ((300, 256), (0.6, 1.5)), ((1, 1, 40, 70, 66), (1.2, 1, 1))], ids=str
)
def test_error_bound(kind, soft_min, shape, spacing, real_device):
    target = few_targets(shape, 3)
    check_second_term(real_device, prediction(kind, target), target, soft_min=soft_min, spacing=spacing)


@pytest.mark.parametrize("kind", ["untrained", "trained", "rim"])
@pytest.mark.parametrize("soft_min", [-1, -9])
@pytest.mark.parametrize("shape", [(1030, 770), (17, 3000), (1, 1, 130, 70, 100)], ids=str)
def test_many_levels(kind, soft_min, shape, real_device):
    target = few_targets(shape, 2)
    check_second_term(real_device, prediction(kind, target), target, soft_min=soft_min)


@pytest.mark.parametrize("soft_min", [-1, -9])
def test_many_targets(soft_min, real_device):
    target = blobs(150, 170, share=0.03)
    check_second_term(real_device, prediction("trained", target), target, soft_min=soft_min)


@pytest.mark.parametrize("soft_min", [-1, -9])
@pytest.mark.parametrize("level", [0.2, 0.5, 0.7])
def test_single_pixels_left_by_a_mask(soft_min, level, real_device):
    """The error at one pixel, with no neighbours to cancel it."""
    for _ in range(8):
        target = few_targets((256, 256), 1)
        mask = few_targets((256, 256), 3) | target
        mask[0, 0] = mask[-1, -1] = True
        check_second_term(real_device, torch.full((256, 256), level).where(~target, 0), target, mask, soft_min=soft_min)


@pytest.mark.parametrize(
    ("shape", "kind", "soft_min"),
    [
        ((40, 270), "trained", -1),
        ((20, 200), "trained", -9),
        ((20, 150), "uniform", -0.5),
        ((1, 1, 2, 17, 260), "rim", -1),
    ],
    ids=str,
)
def test_pyramid_on_every_backend(shape, kind, soft_min, device):
    target = few_targets(shape, 200 if soft_min == -9 else 40)
    check_second_term(device, prediction(kind, target), target, soft_min=soft_min)


@pytest.mark.parametrize("corner", [-0.9, -500])
def test_points_and_logits(corner, real_device):
    points = torch.cat([torch.rand(50, 2) * 199, torch.full((1, 2), corner)])
    check_second_term(real_device, 2 * torch.randn(200, 200) - 3, [points], soft_min=-1, activation="sigmoid")
