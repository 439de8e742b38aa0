"""Values worked out apart from the kernels and the references, which must both give them."""

import math

import pytest
import torch

from geoskel_ops import functional, reference


@pytest.fixture(params=[functional, reference], ids=["kernels", "reference"])
def losses(request):
    return request.param


def picture(shape, *pixels):
    image = torch.zeros(shape)
    for pixel in pixels:
        image[pixel] = 1
    return image


def check(loss, device, input, target, expected, **options):
    input = input.to(device).requires_grad_()
    value = loss(input, target.to(device), **options)
    value.backward()
    assert value.item() == pytest.approx(expected, rel=2e-6)
    assert input.grad.isfinite().all()


@pytest.mark.parametrize(
    ("soft_min", "expected"), [(None, 2.000015), (-1, 5.068718), (-9, 4.394896), (-50, 4.119511), (-math.inf, 4.061552)]
)
def test_hausdorff_on_a_row(losses, device, soft_min, expected):
    input = torch.tensor([[0.5, 0, 0, 1]])
    check(losses.weighted_hausdorff_loss, device, input, picture((1, 4), (0, 0)), expected, soft_min=soft_min)


def test_perfect_prediction(losses, device):
    target = picture((8, 8), (3, 4))
    check(losses.weighted_hausdorff_loss, device, target.clone(), target, 1.587401e-6, soft_min=-9)


@pytest.mark.parametrize("soft_min", [None, -20, -50, -math.inf])
def test_nothing_predicted(losses, real_device, soft_min):
    target = picture((256, 256), (100, 30))
    check(losses.weighted_hausdorff_loss, real_device, torch.zeros(256, 256), target, 362.03867, soft_min=soft_min)


def test_half_precision(losses, real_device):
    input = torch.full((512, 512), 0.5, dtype=torch.float16)
    check(losses.weighted_hausdorff_loss, real_device, input, picture((512, 512), (10, 10)), 873.7587, soft_min=-9)


@pytest.mark.parametrize(("spacing", "expected"), [(None, 21.16841), (10, 211.68405)])
def test_opposite_corners(losses, device, spacing, expected):
    input, target = picture((8, 8), (7, 7)), picture((8, 8), (0, 0))
    check(losses.weighted_hausdorff_loss, device, input, target, expected, soft_min=-9, spacing=spacing)


def test_hausdorff_without_a_target(losses, device):
    check(losses.weighted_hausdorff_loss, device, torch.full((3, 4), 0.5), torch.zeros(3, 4), 2.5)


@pytest.mark.parametrize(("pixels", "expected"), [([(0, 0)], 1.238353), ([], 1.407465)])
def test_cross_entropy(losses, device, pixels, expected):
    check(losses.geometric_cross_entropy_loss, device, torch.full((1, 4), 0.5), picture((1, 4), *pixels), expected)


def test_patches(losses, device):
    check(losses.patch_point_loss, device, torch.full((3, 3), 0.96), picture((3, 3), (0, 0)), 7.64, patch_size=2)


def test_distances(losses, device):
    distances = losses.distance_transform(picture((2, 3), (0, 0)).to(device), spacing=(3, 0.5))
    torch.testing.assert_close(distances.cpu(), torch.tensor([[0, 0.5, 1], [3, 3.04138, 3.16228]]))


@pytest.mark.parametrize(
    ("dtype", "on"),
    [
        *((dtype, 1) for dtype in (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)),
        *((dtype, 1.5) for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float8_e5m2)),
        (torch.uint8, 255),
        (torch.uint16, 65535),
        (torch.int64, 2**40),
        (torch.float64, 1e200),
    ],
    ids=str,
)
def test_hausdorff_dt_with_any_target_dtype(losses, device, dtype, on):
    target = (picture((1, 300), (0, 0)).double() * on).to(dtype)
    check(losses.hausdorff_dt_loss, device, picture((1, 300), (0, 0), (0, 299)), target, 298.00667)


@pytest.mark.parametrize("name", ["weighted_hausdorff_loss", "boundary_loss", "hausdorff_dt_loss"])
def test_a_moved_line_costs_more(losses, device, name):
    line = picture((24, 12), 3).to(device)
    values = [getattr(losses, name)(line.roll(shift, 0), line).item() for shift in (0, 2, 16)]
    assert values[0] < values[1] < values[2]


def test_skeleton_recall_thins_each_class_alone(losses, device):
    classes, p = torch.zeros(1, 12, 22, dtype=torch.long), torch.zeros(1, 3, 12, 22)
    classes[0, 1:4, 1:21], classes[0, 4:11, 1:21], p[0, 1, 1:4, 1:11] = 1, 2, 0.8
    values = losses.skeleton_recall_loss(p.to(device), classes.to(device), reduction="none")
    assert values[0].tolist() == pytest.approx([0.6, 1], rel=1e-5)
    assert [int(losses.thin(classes.to(device) == each).sum()) for each in (1, 2)] == [18, 14]


def test_skeleton_recall_scores_a_single_channel_and_an_empty_target(losses, device):
    target = torch.stack([picture((5, 5), (2, 2)), picture((5, 5))])[:, None].to(device)
    values = losses.skeleton_recall_loss(torch.full_like(target, 0.25), target, smooth=0, reduction="none")
    assert values.tolist() == [[0.75], [0]]
