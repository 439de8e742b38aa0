import numpy as np
import pytest
import torch
from cases import blobs
from skimage import morphology

from geoskel_ops import reference, thin


def check_against_skimage(masks, device):
    expected = np.stack([morphology.thin(mask) for mask in masks.numpy()])
    assert torch.equal(thin(masks.to(device)).cpu(), torch.from_numpy(expected))


@pytest.mark.parametrize("sides", [(1, 1), (1, 64), (40, 1), (33, 30), (21, 61), (100, 95)], ids=str)
def test_equals_skimage(sides, device):
    masks = [blobs(*sides, share=0.6), torch.rand(sides) < 0.7, torch.zeros(sides).bool(), torch.ones(sides).bool()]
    check_against_skimage(torch.stack(masks), device)


def test_a_tall_map_that_outlasts_the_sweeps(device):
    masks = torch.zeros(2, 260, 104, dtype=torch.bool)
    masks[0, 5:130], masks[1, 200:240, 60:] = True, blobs(40, 44, share=0.7)
    check_against_skimage(masks, device)


def test_the_reference_equals_skimage():
    masks = torch.stack([blobs(31, 40, share=0.6), torch.rand(31, 40) < 0.7])
    assert torch.equal(
        reference.thin(masks), torch.from_numpy(np.stack([morphology.thin(each) for each in masks.numpy()]))
    )


def test_every_neighbourhood(real_device):
    bits = torch.arange(512)[:, None] >> torch.arange(9) & 1
    check_against_skimage(bits.view(-1, 3, 3).bool(), real_device)


def test_takes_any_dtype_and_strides(device):
    masks = blobs(2, 3, 20, 25, share=0.5).to(device).transpose(2, 3)
    assert torch.equal(thin(masks * -0.5), thin(masks.contiguous().flatten(0, 1)).view(masks.shape))
