"""Targets whose meaning the values cannot tell are refused, and the others keep theirs."""

import ctypes
from functools import partial

import pytest
import torch
from cases import assert_matches_reference, blobs, each_loss, function

from geoskel_ops import distance_transform, functional, reference

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.fixture(params=["kernels", "reference"])
def refuses(request, backend, device, capfd):
    """CUDA cannot raise without waiting, so it prints the cause and gives NaN."""

    def check(cause, loss, input, target, **options):
        module = reference if request.param == "reference" else functional
        call = partial(function(loss, module), input.to(device), target.to(device), **options)
        if backend == "cpu" or module is reference:
            with pytest.raises(ValueError, match=cause):
                call()
        else:
            assert call().isnan().all()
            ctypes.CDLL(None).fflush(None)
            assert cause in capfd.readouterr().out

    return check


@each_loss
def test_smoothed_labels(loss, refuses):
    refuses("for a soft label", loss, torch.rand(9, 12), 0.05 + 0.9 * blobs(9, 12))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("value", ["subnormal", 1 / 255, 0.5, 0.99])
def test_one_fraction_anywhere(value, dtype, refuses):
    target = (3 * blobs(40, 61)).to(dtype)
    target[-1, -1] = torch.finfo(dtype).tiny / 2 if value == "subnormal" else value
    refuses("for a faint or resized mask", "ppl", torch.rand(40, 61), target)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float32], ids=str)
@pytest.mark.parametrize("sides", [(9, 11), (72, 64)], ids=str)
def test_void_beside_ones(sides, dtype, refuses):
    target = torch.zeros(sides, dtype=dtype)
    target[0, 1], target[-1, -2] = 1, 255
    refuses("ignore_index=255", "ppl", torch.rand(sides), target)


@pytest.mark.parametrize("value", [0.5, 1.25])
def test_a_fraction_in_a_class_map(value, refuses):
    target = torch.zeros(1, 5, 6)
    target[0, 2, 3] = value
    refuses("has a fraction", "boundary", torch.randn(1, 3, 5, 6), target, activation="softmax")


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
@pytest.mark.parametrize(
    "values", [(1,), (255,), (1, 2, 255), (1, 254, 255), (1, 128, 255), (1, 254), (3, 255)], ids=str
)
def test_masks_and_radii_are_on_wherever_not_zero(values, dtype, device):
    input, on = torch.rand(12, 16, device=device), blobs(12, 16, share=0.5).to(device)
    target = on * torch.tensor(values, dtype=dtype, device=device).repeat(192)[:192].view(12, 16)
    for module in (functional, reference):
        assert module.boundary_loss(input, target) == module.boundary_loss(input, on)


def test_each_map_has_its_own_scale(device):
    on = blobs(2, 8, 8)
    assert_matches_reference("ppl", device, torch.rand(2, 8, 8), on * torch.tensor([1, 255]).view(2, 1, 1).byte())


@pytest.mark.parametrize("value", [0.5, 255])
def test_pixels_that_do_not_count_may_hold_anything(value, device):
    target, mask = blobs(8, 8).float(), torch.ones(8, 8, dtype=torch.bool)
    target[:2], mask[:2] = value, False
    assert_matches_reference("gwc", device, torch.rand(8, 8), target, mask)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_floating_class_map_scores_as_the_integer_one(dtype, device):
    logits, classes = torch.randn(2, 3, 7, 9, device=device), torch.randint(3, (2, 1, 7, 9), device=device)
    classes[0, 0, 0] = -100
    values = [functional.boundary_loss(logits, each, activation="softmax") for each in (classes, classes.to(dtype))]
    assert values[0] == values[1]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_subnormal_mask_value_is_on(dtype, device):
    on = blobs(9, 12)
    faint = (on.double() * (torch.finfo(dtype).tiny / 2)).to(dtype)
    assert torch.equal(distance_transform(faint.to(device)).cpu() == 0, on)


@pytest.mark.parametrize("sides", [(30, 30), (30, 30, 11)], ids=str)
def test_cldice_sees_a_thick_structure_that_is_missed(sides, device):
    bar = torch.zeros(1, 1, *sides)
    bar[:, :, 2:11, 2:28] = 1
    missed = bar.roll(14, 2).to(device).requires_grad_()
    loss = functional.soft_cldice_loss(missed, bar.to(device))
    loss.backward()
    assert loss > 0.8
    assert missed.grad[0, 0, 6, 15].max() < 0
    assert functional.soft_cldice_loss(bar.to(device), bar.to(device)) < 1e-3
    assert_matches_reference("cldice", device, torch.rand(bar.shape), bar, iter_=3)
