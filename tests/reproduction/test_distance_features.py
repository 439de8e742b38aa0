import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from models.distances import distance_by_erosion, distance_features, solid_shape


def of_array(function, array):
    return function(torch.tensor(array)[None, None].float())[0].numpy()


@pytest.mark.parametrize(("shape", "holes"), [((1, 1), 0), ((3, 70), 0.1), ((97, 130), 0.002), ((290, 301), 0)])
def test_an_exported_nets_distances_are_euclidean(shape, holes):
    mask = np.random.default_rng(0).random(shape) >= holes
    expected = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    np.testing.assert_allclose(of_array(distance_by_erosion, mask)[0], expected, rtol=1e-6)


def test_a_shape_is_closed_with_its_faintest_edge():
    bright = np.random.default_rng(0).random((40, 50)) < 0.03
    edge = ndimage.binary_dilation(bright)
    expected = ndimage.binary_closing(np.pad(edge, 2), np.ones((3, 3)))[2:-2, 2:-2]
    assert (expected != edge).any()
    np.testing.assert_array_equal(of_array(solid_shape, np.where(bright, 1, edge / 255))[0], expected)


@pytest.mark.parametrize("background", [0, 30])
def test_ringing_and_a_grey_background_stay_out_of_the_shape(background):
    disc, file = np.hypot(*(np.indices((64, 64)) - 30)) < 19, io.BytesIO()
    Image.fromarray(np.where(disc, 255, background).astype(np.uint8)).save(file, "JPEG", quality=50)
    shape = of_array(solid_shape, np.array(Image.open(file)) / 255)[0] > 0
    assert shape[disc].all()
    assert not shape[~ndimage.binary_dilation(disc, np.ones((3, 3)))].any()


def test_every_step_away_from_a_bars_axis_is_level_or_down():
    bar = np.pad(np.ones((9, 40)), 3)
    distance, *steps = of_array(distance_features, bar)[:, :, 20]
    assert (32 * distance).tolist() == [0, 0, 0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0, 0, 0]
    assert [step[7] for step in steps] == [-1, -1, -1, 0, 0, -1, -1, -1]
    assert [step[5] for step in steps] == [-1, -1, -1, 0, 0, 1, 1, 1]


def test_a_part_of_any_thickness_has_its_ridge():
    distance, *steps = of_array(distance_features, np.ones((601, 700)))[:, 300, 350]
    assert (distance, steps) == (4, [-1, -1, -1, 0, 0, -1, -1, -1])


def test_trimming_a_frame_to_its_shape_changes_no_feature():
    grey = np.random.default_rng(0).random((20, 30)) ** 3
    framed = of_array(distance_features, np.pad(grey, 5))[:, 5:-5, 5:-5]
    np.testing.assert_array_equal(of_array(distance_features, grey), framed)
