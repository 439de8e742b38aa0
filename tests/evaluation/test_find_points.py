import math

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import measure, morphology

from geoskel_ops import find_points


def points_of(values, **options):
    (points,) = find_points(torch.as_tensor(values), **options)
    return points.tolist()


def slow_points(values, threshold, min_distance):
    """scikit-image's regional maxima, placed by a fitted parabola and thinned out one by one."""
    tops = morphology.local_maxima(np.pad(values, 1, constant_values=-1))[(slice(1, -1),) * values.ndim]
    peaks = []
    for region in measure.regionprops(measure.label(tops & (values > threshold))):
        first, centre = tuple(region.coords[0]), region.coords.mean(axis=0)
        for axis, place in enumerate(first):
            if len(region.coords) == 1 and 0 < place < values.shape[axis] - 1:
                line = values[(*first[:axis], slice(place - 1, place + 2), *first[axis + 1 :])]
                curvature, slope, _ = np.polyfit([-1, 0, 1], line, 2)
                centre[axis] -= slope / curvature / 2
        peaks.append((-values[first], first, centre))
    kept = []
    for *_, centre in sorted(peaks):
        if all(math.dist(centre, other) > min_distance for other in kept):
            kept.append(centre)
    return np.reshape(kept, (-1, values.ndim))


def test_a_flat_top_is_one_point_at_its_centre():
    values = torch.zeros(9, 12)
    values[3:5, 4:8] = 0.9
    assert points_of(values) == [[3.5, 5.5]]
    assert points_of(values, sigma=1.0, threshold=0.2) == [[3.5, 5.5]]


def test_peaks_on_the_border_count():
    values = torch.zeros(9, 12)
    values[[0, 4, 4], [0, 5, 11]] = 1
    assert points_of(values) == [[0, 0], [4, 5], [4, 11]]


def test_a_valley_above_the_threshold_parts_two_points():
    assert points_of([[0.9, 0.7, 0.6, 0.7, 0.9]]) == [[0, 0], [0, 4]]


def test_a_shoulder_is_no_peak():
    assert points_of([[0.6, 0.6, 0.6, 0.6, 0.6, 0.9]], min_distance=0) == [[0, 5]]


def test_the_threshold_is_exclusive_and_the_distance_inclusive():
    assert points_of([[0.0, 0.5, 0.0]]) == []
    assert points_of([[0.8, 0, 0, 0.9]]) == [[0, 3]]
    assert points_of([[0.8, 0, 0, 0.9]], min_distance=2.99) == [[0, 3], [0, 0]]


def test_rounding_past_the_range_is_no_logit():
    assert points_of([[-1e-6, 0, 1 + 1e-6]]) == [[0, 2]]


def test_a_dropped_peak_drops_no_other():
    assert points_of([[0.9, 0, 0, 0.8, 0, 0, 0.7]]) == [[0, 0], [0, 6]]


@pytest.mark.parametrize("centre", [(10.3, 7.8), (9.2, 10.6, 8.9)])
@pytest.mark.parametrize("sigma", [0, 1.5])
def test_a_blob_is_placed_to_a_fraction_of_a_pixel(centre, sigma):
    offsets = np.moveaxis(np.indices((20,) * len(centre)), 0, -1) - centre
    blob = np.exp(-(offsets**2).sum(axis=-1) / 8)
    np.testing.assert_allclose(points_of(blob[None, None], threshold=0.2, sigma=sigma), [centre], atol=0.02)


@pytest.mark.parametrize("shape", [(1, 30), (30, 1), (23, 31), (1, 9, 9), (7, 9, 11)])
@pytest.mark.parametrize("levels", [2, 3, 6, 2**30])
def test_random_maps_against_a_slow_search(shape, levels):
    rng = np.random.default_rng(levels)
    # No rational position lies exactly these distances from another, so rounding decides nothing.
    for min_distance in (0, math.e, math.pi * 3, 1000):
        for skew in (1, 6):
            values, threshold = np.floor(rng.random(shape) ** skew * levels) / levels, rng.random() / 2
            (found,) = find_points(torch.from_numpy(values)[None, None], threshold=threshold, min_distance=min_distance)
            np.testing.assert_allclose(found, slow_points(values, threshold, min_distance), atol=1e-6)


@pytest.mark.parametrize("shape", [(40, 50), (3, 70), (9, 20, 21)])
@pytest.mark.parametrize("sigma", [0.1, 0.7, 2.0])
def test_smoothing_is_scipys(shape, sigma):
    values = np.random.default_rng(0).random(shape)
    found = points_of(values[None, None], sigma=sigma, threshold=0.4)
    np.testing.assert_allclose(found, slow_points(ndimage.gaussian_filter(values, sigma), 0.4, 3), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "maps", "axes"),
    [((6, 7), 1, 2), ((3, 6, 7), 3, 2), ((2, 3, 6, 7), 6, 2), ((2, 2, 5, 6, 7), 4, 3), ((0, 6, 7), 0, 2)],
)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.bool])
def test_the_losses_shapes_and_dtypes(shape, maps, axes, dtype):
    values = torch.zeros(shape, dtype=dtype)
    for index, each in enumerate(values.view(maps, *shape[-axes:])[1:]):
        each[(1,) * (axes - 1)][index] = 1
    found = find_points(values.requires_grad_(dtype.is_floating_point))
    expected = [[[1] * (axes - 1) + [index - 1]] if index else [] for index in range(maps)]
    assert [points.tolist() for points in found] == expected
    for points in found:
        assert points.shape[1] == axes
        assert points.dtype == (torch.float64 if dtype == torch.float64 else torch.float32)


def test_strides_do_not_matter_and_the_input_is_left_alone():
    values = torch.rand(2, 30, 40, generator=torch.Generator().manual_seed(0)).mT[:, ::2]
    copy = values.contiguous()
    for sigma in (0, 1):
        assert all(
            map(torch.equal, find_points(values, sigma=sigma), find_points(copy.clone(), sigma=sigma), strict=True)
        )
    assert torch.equal(values, copy)


@pytest.mark.parametrize("sigma", [0, 3])
def test_a_constant_map_is_one_flat_top(sigma):
    assert points_of(torch.full((301, 400), 0.7), sigma=sigma) == [[150, 199.5]]
    assert points_of(torch.ones(1, 1, 20, 31, 40), sigma=sigma) == [[9.5, 15, 19.5]]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (torch.tensor([[-2.0, 0.5]]), {}, "sigmoid or softmax of logits"),
        (torch.tensor([[0.0, 3.0]]), {}, "spans 0.0 to 3.0"),
        (torch.tensor([[0.0, math.nan]]), {}, "holds NaN"),
        (torch.zeros(5), {}, r"must have shape \(H, W\)"),
        (torch.zeros(2, 32, 32, 1), {}, "channels-last"),
        (torch.zeros(4, 4, dtype=torch.complex64), {}, "real numbers"),
        (torch.zeros(4, 4), {"threshold": 128}, "threshold must be"),
        (torch.zeros(4, 4), {"min_distance": -1}, "min_distance must be"),
        (torch.zeros(4, 4), {"sigma": math.nan}, "sigma must be"),
    ],
)
def test_bad_input_is_refused(values, options, message):
    with pytest.raises(ValueError, match=message):
        find_points(values, **options)
