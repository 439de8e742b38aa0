"""The two losses that MONAI also has."""

import pytest
import torch
from cases import blobs, value_and_gradient
from scipy import ndimage

from geoskel_ops import HausdorffDTLoss, SoftClDiceLoss

losses = pytest.importorskip("monai.losses")

each_shape = pytest.mark.parametrize("shape", [(2, 1, 30, 41), (2, 1, 9, 12, 17)], ids=str)


def assert_agree(ours, theirs, target, device):
    input, target = torch.rand(target.shape), target.float()
    result = value_and_gradient(ours, input.to(device), target.to(device))
    torch.testing.assert_close(result, value_and_gradient(theirs, input, target), rtol=1e-4, atol=1e-7)


@each_shape
@pytest.mark.parametrize("alpha", [1.0, 2.0])
def test_hausdorff_dt(shape, alpha, device):
    theirs = losses.HausdorffDTLoss(alpha, include_background=True)
    assert_agree(HausdorffDTLoss(alpha), theirs, blobs(*shape, share=0.4), device)


@each_shape
@pytest.mark.parametrize("iterations", [0, 3, 10])
def test_soft_cldice(shape, iterations, device):
    """Without equal inputs, ties are between copies of one pixel, so even the gradients agree."""
    target = blobs(*shape, share=0.4)
    for map in target[:, 0].numpy():  # MONAI finds no skeleton in what outlasts the erosions, so that is taken out.
        map &= ~ndimage.binary_erosion(map, iterations=iterations + 1, border_value=1)
    assert_agree(SoftClDiceLoss(iterations), losses.SoftclDiceLoss(iterations), target, device)


@pytest.mark.parametrize("sides", [(16, 24), (8, 12, 16)], ids=str)
def test_deep_supervision_resizes_a_floating_class_map(sides, real_device):
    criterion = HausdorffDTLoss(activation="softmax", include_background=False)
    classes = torch.randint(3, (2, 1, *sides), device=real_device)
    halved = classes[(..., *[slice(1, None, 2)] * len(sides))]
    heads = [torch.randn(2, 3, *each.shape[2:], device=real_device) for each in (classes, halved)]
    expected = criterion(heads[0], classes) + 0.5 * criterion(heads[1], halved)
    torch.testing.assert_close(losses.DeepSupervisionLoss(criterion)(heads, classes.float()), expected)
