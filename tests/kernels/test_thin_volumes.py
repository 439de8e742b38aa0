"""What `thin` promises of volumes, checked with SciPy and scikit-image."""

import itertools

import numpy as np
import pytest
import torch
from cases import blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure

from geoskel_ops import reference, thin

CUBE = np.ones((3, 3, 3), int)
MOST_RETREAT = 3  # of each end, on average, beyond the radius


def thinned(volume, device):
    return thin(torch.as_tensor(volume)[None, None].to(device))[0, 0].cpu().numpy()


def betti(volume):
    padded = np.pad(volume, 1)
    pieces, cavities = ndimage.label(padded, CUBE)[1], ndimage.label(~padded)[1] - 1
    return pieces, pieces + cavities - measure.euler_number(padded, 3), cavities


def neighbours(volume):
    return (ndimage.convolve(volume.astype(int), CUBE, mode="constant") - 1)[volume]


def is_simple(cube):
    """Its neighbours have the topology of a point, and so have they with it."""
    without = cube.copy()
    without[1, 1, 1] = False
    open_faces = ~cube & ndimage.generate_binary_structure(3, 1)
    gaps = ndimage.label(~cube & ndimage.generate_binary_structure(3, 2))[0]
    return ndimage.label(without, CUBE)[1] == 1 and len(set(gaps[open_faces])) == 1


@settings(max_examples=40)
@given(
    sides=st.tuples(*[st.integers(1, 11)] * 2, st.integers(1, 34)),
    share=st.floats(0.05, 0.95),
    seed=st.integers(0, 999),
)
def test_any_mask_keeps_its_topology_and_ends_thin(real_device, sides, share, seed):
    torch.manual_seed(seed)
    volume = (blobs(1, 1, *sides, share=share)[0, 0] if seed % 3 else torch.rand(sides) < share).numpy()
    curves = thinned(volume, real_device)
    assert not (curves & ~volume).any()
    assert betti(curves) == betti(volume)
    assert np.array_equal(thinned(curves, real_device), curves)
    padded = np.pad(curves, 1)
    for z, y, x in np.argwhere(curves)[neighbours(curves) != 1]:
        assert not is_simple(padded[z : z + 3, y : y + 3, x : x + 3])


def test_no_solid_box_vanishes(real_device):
    boxes = torch.zeros(512, 1, 9, 9, 9, dtype=torch.bool)
    for box, (depth, height, width) in zip(boxes, itertools.product(range(1, 9), repeat=3), strict=True):
        box[:, :depth, 1 : 1 + height, :width] = True
    assert all(betti(each[0]) == (1, 0, 0) for each in thin(boxes.to(real_device)).cpu().numpy())


@pytest.mark.parametrize("sides", [(2, 2, 12), (30, 2, 2), (2, 30, 2), (4, 4, 40), (1, 2, 30)], ids=str)
def test_a_bar_of_even_width_keeps_one_line(sides, real_device):
    line = thinned(np.pad(np.ones(sides, bool), 1), real_device)
    assert sorted(neighbours(line))[:3] == [1, 1, 2]
    assert neighbours(line).max() == 2
    assert line.sum() >= max(sides) - sorted(sides)[1] - 2 * MOST_RETREAT


def test_a_ring_and_a_hollow_cube(device):
    ring, hollow = np.ones((3, 12, 12), bool), np.ones((8, 8, 8), bool)
    ring[:, 3:9, 3:9] = hollow[3:5, 3:5, 3:5] = False
    assert betti(thinned(ring, device)) == (1, 1, 0)
    assert betti(thinned(hollow, device)) == (1, 0, 1)


@pytest.mark.parametrize("radius", [1, 1.5, 2, 3, 4, 6])
@pytest.mark.parametrize("is_capped", [False, True])
def test_a_tube_gives_its_axis(radius, is_capped, real_device):
    rng, half_length = np.random.default_rng(int(10 * radius)), 15
    for direction in [(1, 0, 0), (0, 0, 1), (1, 1, 0), (1, -1, 1), *rng.normal(size=(4, 3))]:
        direction = np.divide(direction, np.linalg.norm(direction))
        offsets = np.moveaxis(np.indices((46, 46, 46)), 0, -1) - 22 - rng.choice([0, 0.5, rng.random()], 3)
        along = offsets @ direction
        across = np.linalg.norm(offsets - along[..., None] * direction, axis=-1)
        beyond = (abs(along) - half_length).clip(0)
        curve = thinned(
            np.hypot(across, beyond) <= radius if is_capped else (across <= radius) & (beyond == 0), real_device
        )
        assert (neighbours(curve) == 1).sum() == 2
        assert betti(curve) == (1, 0, 0)
        assert across[curve & (abs(along) <= half_length - radius)].max() <= 1.5
        assert np.ptp(along[curve]) >= 2 * (half_length - radius - MOST_RETREAT)


@pytest.mark.parametrize(
    ("shape", "share"),
    [((2, 1, 1, 7, 9), 0.6), ((1, 2, 11, 18, 33), 0.5), ((1, 1, 4, 3, 185), 0.7), ((1, 1, 17, 9, 1), 0.8)],
    ids=str,
)
def test_every_backend_gives_the_same_bits(shape, share, device):
    volumes = blobs(*shape, share=share)
    assert torch.equal(thin(volumes.to(device)).cpu(), reference.thin(volumes))
