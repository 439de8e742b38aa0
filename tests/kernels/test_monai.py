"""The two losses that MONAI also has."""

import pytest
import torch
from cases import blobs, value_and_gradient
from monai import losses

from geoskel_ops import HausdorffDTLoss, SoftClDiceLoss

each_shape = pytest.mark.parametrize("shape", [(2, 1, 30, 41), (2, 1, 9, 12, 17)], ids=str)


def assert_agree(ours, theirs, shape, device):
    input, target = torch.rand(shape), blobs(*shape, share=0.4).float()
    result = value_and_gradient(ours, input.to(device), target.to(device))
    torch.testing.assert_close(result, value_and_gradient(theirs, input, target), rtol=1e-4, atol=1e-7)


@each_shape
@pytest.mark.parametrize("alpha", [1.0, 2.0])
def test_hausdorff_dt(shape, alpha, device):
    theirs = losses.HausdorffDTLoss(alpha, include_background=True)
    assert_agree(HausdorffDTLoss(alpha), theirs, shape, device)


@each_shape
@pytest.mark.parametrize("iterations", [0, 3, 10])
def test_soft_cldice(shape, iterations, device):
    """Without equal inputs, ties are between copies of one pixel, so even the gradients agree."""
    assert_agree(SoftClDiceLoss(iterations), losses.SoftclDiceLoss(iterations), shape, device)
