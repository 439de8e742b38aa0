import math
import tracemalloc

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from geoskel_ops.metrics import point_matching, point_scores


def pairs(found, truth, radius, **options):
    return round(point_scores([found], [truth], radius, **options)["recall"] * len(truth))


def slow_pairs(found, truth, radius):
    is_close = ((found[:, None] - truth) ** 2).sum(axis=-1) <= radius**2
    return is_close[linear_sum_assignment(is_close, maximize=True)].sum()


def test_the_matching_is_the_largest_and_not_the_shortest():
    assert pairs(torch.tensor([[0, 0], [0, 11], [0, 21]]), torch.tensor([[0, 10], [0, 20], [0, 30]]), 3) == 2


def test_a_true_point_is_matched_once():
    scores = point_scores([torch.tensor([[5, 4], [5, 6], [6, 5]])], [torch.tensor([[5, 5], [20, 20]])], 3)
    assert scores == {"precision": 1 / 3, "recall": 1 / 2, "f1": 2 / 5, "count_error": 1}
    assert {type(score) for score in scores.values()} == {float}


def test_counts_are_pooled_and_maps_stay_apart():
    found, truth = [[[0, 0], [9, 9], [5, 5]], [], [[1, 1]]], [[[0, 0]], [[9, 9]], [[1, 1]]]
    assert point_scores(found, truth, 1) == {"precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7, "count_error": 1}


@pytest.mark.parametrize("none", [[], torch.zeros(0), np.zeros((0, 2)), torch.zeros(0, 3)])
def test_no_points(none):
    assert point_scores([none], [none], 1) == {"precision": 1, "recall": 1, "f1": 1, "count_error": 0}
    wrong = {"precision": 0, "recall": 0, "f1": 0, "count_error": 1}
    assert point_scores([none], [[[1, 2]]], 1) == point_scores([[[1, 2]]], [none], 1) == wrong


def test_the_radius_is_inclusive():
    assert pairs([[0, 0]], [[3, 4]], 5) == 1
    assert pairs([[0, 0]], [[3, 4]], 4.9999) == 0
    assert pairs([[7, 7], [1, 1]], [[7, 7], [1, 2]], 0) == 1
    assert pairs([[100, 100]], [[103, 100]], 0.3, spacing=0.1) == 1


def test_spacing():
    found, truth = [[[0, 0, 0]]] * 2, [[[1, 0, 0]]] * 2
    assert point_scores(found, truth, 2, spacing=(3, 1, 1))["f1"] == 0
    assert point_scores(found, truth, 2, spacing=np.array([1, 3, 3]))["f1"] == 1
    assert point_scores(found, truth, 2, spacing=torch.tensor([[3.0, 1, 1], [1, 1, 1]]))["f1"] == 0.5


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float64])
def test_dtypes_and_stacked_lists(dtype):
    found = torch.tensor([[[0, 0], [200, 0]]], dtype=dtype, requires_grad=dtype.is_floating_point)
    assert point_scores(found, found.flip(2), 1, spacing=2)["f1"] == 0.5


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("side", [4, 30, 1000])
def test_random_points_against_an_assignment(axes, side):
    """Whole numbers, so that many coincide or lie exactly the radius apart."""
    rng = np.random.default_rng(side + axes)
    for _ in range(30):
        found, truth = (rng.integers(0, side, (rng.integers(1, 400), axes)) for _ in range(2))
        found += rng.integers(0, side // 2, axes)
        radius = int(side * rng.random() ** 2)
        assert pairs(found, truth, radius) == slow_pairs(found, truth, radius)


@pytest.mark.parametrize(
    ("found", "truth", "options", "error", "message"),
    [
        ([[], []], [[]], {}, ValueError, "found has 2 point lists, but truth has 1"),
        ([], [], {}, ValueError, "no maps"),
        (torch.zeros(2, 2), torch.zeros(2, 2), {}, TypeError, r"pass \[points\]"),
        ([torch.zeros(9, 9)], [[]], {}, ValueError, "find_points gives"),
        ([[]], [torch.zeros(2, 9)], {}, ValueError, r"true points must have shape \(M, 2\)"),
        ([[[1, 2]]], [[[1, 2, 3]]], {}, ValueError, "2 axes, but the true points have 3"),
        ([[], [[1, math.nan]]], [[], []], {}, ValueError, "map 1: the found points hold NaN"),
        ([[]], [[[1, math.inf]]], {}, ValueError, "past the limit"),
        ([[]], [[]], {"radius": -1}, ValueError, "radius must be"),
        ([[[1, 2]]], [[]], {"spacing": (1, 1, 1)}, ValueError, "each of the 2 axes"),
        ([[]], [[]], {"spacing": [(1, 1), (1, 1)]}, ValueError, "2 rows"),
        ([[]], [[]], {"spacing": 0}, ValueError, "spacing must be"),
    ],
)
def test_bad_input_is_refused(found, truth, options, error, message):
    with pytest.raises(error, match=message):
        point_scores(found, truth, **{"radius": 1} | options)


@pytest.mark.parametrize("side", [6, 1000])
def test_sampled_pairs_give_the_same_matching(side, monkeypatch):
    """With limits so low that small sets take many rounds, and drop pairs between them."""
    for name, value in {"_MOST_LISTED": 1, "_MOST_KEPT": 2, "_PROBES": 4}.items():
        monkeypatch.setattr(point_matching, name, value)
    rng = np.random.default_rng(side)
    for _ in range(30):
        found, truth = (rng.integers(0, side, (rng.integers(100, 200), 2)) for _ in range(2))
        found[:, 0] += (shift := rng.integers(side // 2))
        radius = int(shift + rng.integers(side // 4 + 1))
        assert pairs(found, truth, radius) == slow_pairs(found, truth, radius)


def test_one_long_chain_of_exchanges():
    line = np.c_[np.arange(5000), np.zeros(5000)]
    assert pairs(line, line + np.array([1, 0]), 1) == 5000


@pytest.mark.parametrize(("spread", "radius"), [(0, 1), (1, 10), (1000, 1e300), (1000, 100)])
def test_crowds_take_linear_memory(spread, radius):
    """All the close pairs would take up to 2.4 GB."""
    truth = np.random.default_rng(0).random((10_000, 2)) * spread
    tracemalloc.start()
    try:
        assert pairs(truth[::-1] + 0.5, truth, radius) == len(truth)
        assert tracemalloc.get_traced_memory()[1] < 3000 * len(truth)
    finally:
        tracemalloc.stop()
