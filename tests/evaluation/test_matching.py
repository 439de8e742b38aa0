"""The native matcher against SciPy's dense assignment."""

import math

import _geoskel_matching as matching
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def match(predicted, true, radius, least_distance=False):
    return matching.match(matching.PixelSet(predicted), matching.PixelSet(true), radius, least_distance)


def row(width, columns):
    return np.isin(np.arange(width), columns)[None]


@pytest.mark.parametrize("least_distance", [False, True])
def test_random_sets_match_as_the_dense_assignment_does(least_distance):
    rng = np.random.default_rng(0)
    for _ in range(400):
        shape = rng.integers(1, 28, 2)
        predicted, true = (rng.random(shape) < rng.uniform(0, 0.5) for _ in range(2))
        radius = rng.choice([0, 1, math.sqrt(2), 2, 2.5, 5, math.inf])
        distances = cdist(np.argwhere(predicted), np.argwhere(true))
        best = distances[linear_sum_assignment(np.where(distances <= radius, distances, 1e6))]
        best = best[best <= radius]

        partners = match(predicted, true, radius, least_distance)
        matched = np.flatnonzero(partners >= 0)
        lengths = distances[matched, partners[matched]]
        assert len(set(partners[matched])) == len(matched) == len(best)
        assert (lengths <= radius).all()
        if least_distance:
            assert lengths.sum() == pytest.approx(best.sum(), abs=1e-6)


def test_the_radius_is_inclusive():
    predicted, true = np.zeros((2, 5, 5), bool)
    predicted[0, 0] = true[3, 4] = True
    assert match(predicted, true, 5).tolist() == [0]
    assert match(predicted, true, 4.999).tolist() == [-1]


def test_more_pairs_beat_shorter_pairs():
    # Coinciding pixels cost nothing, but pairing them would leave both ends out.
    width = 3000
    partners = match(row(width, range(1, width)), row(width, range(width - 1)), 1, least_distance=True)
    assert partners.tolist() == list(range(width - 1))


def test_isolated_pixels_are_dropped_on_request():
    mask = np.array([[1, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]], bool)
    assert len(matching.PixelSet(mask)) == 6
    assert len(matching.PixelSet(mask, drop_isolated=True)) == 3


def test_strided_masks_are_read_in_row_major_order():
    mask = np.random.default_rng(1).random((9, 14)) < 0.3
    assert match(mask.T, mask.T.copy(), 0).tolist() == list(range(mask.sum()))


@pytest.mark.parametrize(
    ("predicted", "radius", "message"),
    [
        (row(4, [0]), 1, "differ in size"),
        (row(3, [0]), -1, "radius"),
        (row(3, [0]), math.nan, "radius"),
        (np.ones(3, bool), 1, "2-D"),
        (np.ones((0, 3), bool), 1, "non-empty"),
    ],
)
def test_bad_arguments_are_refused(predicted, radius, message):
    with pytest.raises(ValueError, match=message):
        match(predicted, row(3, [1]), radius)
