import math

import numpy as np
import pytest
import torch
from cases import blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from geoskel_ops import distance_transform, reference


def scipy_distances(on, spacing):
    return ndimage.distance_transform_edt(~on, sampling=spacing) if on.any() else np.full(on.shape, math.inf)


def check_against_scipy(mask, device, spacing=None, signed=False):
    """`mask` is one map. Without spacing, the result must be SciPy's, correctly rounded."""
    on = mask.numpy() != 0
    expected = scipy_distances(on, spacing) - (scipy_distances(~on, spacing) if signed else 0)
    batch = mask[None, None].to(device)
    distances, indices = (
        x[0, 0].cpu() for x in distance_transform(batch, spacing=spacing, signed=signed, return_indices=True)
    )
    tolerance = 1e-14 if mask.dtype == torch.float64 else 0 if spacing is None else 4e-7
    torch.testing.assert_close(distances, torch.from_numpy(expected).to(distances), rtol=tolerance, atol=0)
    alone = distance_transform(batch, spacing=spacing, signed=signed)[0, 0].cpu()
    torch.testing.assert_close(alone, distances, rtol=0 if max(mask.shape) < 2896 else 2e-7, atol=0)

    if np.isinf(expected).any():
        assert (indices == -1).all()
        return
    nearest = np.unravel_index(indices.numpy(), on.shape)
    assert (on[nearest] == (~on if signed else True)).all()
    offsets = (np.stack(nearest, -1) - np.stack(np.indices(on.shape), -1)) * (spacing or 1)
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=-1), abs(expected), rtol=4e-7)


@pytest.mark.parametrize("sides", [(1, 1), (1, 150), (75, 1), (50, 99), (26, 5, 37), (3, 70, 4), (1, 9, 9)], ids=str)
@pytest.mark.parametrize("share", [0, 0.003, 0.3, 0.98, 1])
@pytest.mark.parametrize("signed", [False, True])
def test_equals_scipy(sides, share, signed, device):
    check_against_scipy(torch.rand(sides) < share, device, signed=signed)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("sides", "spacing"), [((30, 70), (2.3, 0.7)), ((9, 35, 18), (5.0, 0.3, 1.1))])
def test_spacing(sides, spacing, dtype, device):
    check_against_scipy((torch.rand(sides) < 0.004).to(dtype), device, spacing, signed=True)


def test_lines_too_long_for_shared_memory(device):
    check_against_scipy(torch.rand(1, 13000) < 0.0005, device)


@pytest.mark.parametrize("sides", [(1025, 1200), (1200, 1), (3, 9000), (70, 130, 65)], ids=str)
@pytest.mark.parametrize("pattern", ["corner", "diagonal", "sparse", "filled"])
def test_large_maps(sides, pattern, real_device):
    height = sum(torch.meshgrid(*(torch.arange(side) / side for side in sides), indexing="ij"))
    masks = {
        "corner": height == 0,
        "diagonal": height < 0.4,
        "sparse": torch.rand(sides) < 1e-3,
        "filled": height > 0.1,
    }
    check_against_scipy(masks[pattern], real_device, signed=pattern != "corner")


@settings(max_examples=150)
@given(sides=st.lists(st.integers(1, 70), min_size=2, max_size=3), share=st.floats(0, 1), data=st.data())
def test_any_mask(real_device, sides, share, data):
    torch.manual_seed(data.draw(st.integers(0, 1000)))
    spacing = data.draw(st.none() | st.tuples(*[st.floats(0.01, 100)] * len(sides)))
    check_against_scipy(torch.rand(sides) < share**6, real_device, spacing, data.draw(st.booleans()))


def test_nothing_crosses_maps(device):
    mask = torch.zeros(3, 30, 40, dtype=torch.int32)
    mask[0, -1, -1], mask[2, 0, 0] = -7, 1
    expected = np.stack([scipy_distances(each != 0, None) for each in mask.numpy()])
    assert torch.equal(distance_transform(mask.to(device)).cpu(), torch.from_numpy(expected).float())


@pytest.mark.parametrize("signed", [False, True])
def test_reference_agrees_with_per_sample_spacing(signed, device):
    mask, spacing = blobs(2, 2, 4, 6, 7), torch.rand(2, 3) + 0.5
    distances = distance_transform(mask.to(device), spacing=spacing, signed=signed).cpu()
    expected, indices = reference.distance_transform(mask, spacing=spacing, signed=signed, return_indices=True)
    torch.testing.assert_close(distances, expected)
    assert torch.equal(mask.flatten(2).gather(2, indices.flatten(2)), (~mask | (not signed)).flatten(2))


@pytest.mark.parametrize("offset", [0, 1])
def test_every_byte_but_zero_is_on(offset, device):
    values = torch.arange(1024 + offset, device=device)
    mask = ((values // 4 + 1) * (values % 5 == 0)).byte()[offset:].view(4, 16, 16)
    assert torch.equal(distance_transform(mask) == 0, mask != 0)


def test_empty_batch(device):
    assert distance_transform(torch.zeros(0, 4, 5, device=device)).shape == (0, 4, 5)
