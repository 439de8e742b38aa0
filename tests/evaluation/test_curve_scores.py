"""Suppression, ODS, OIS and AP against a slow version of the protocol, and worked values."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage import draw, morphology

from geoskel_ops import metrics


def slow_suppression(strength):
    height, width = strength.shape
    kernel = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25
    smooth = np.pad(strength, 4, "symmetric")
    for axis in (0, 1):
        smooth = np.apply_along_axis(np.convolve, axis, smooth, kernel, "valid")
    sy, sx = np.gradient(smooth)
    sxx, (syy, sxy) = np.gradient(sx)[1], np.gradient(sy)
    angle = np.arctan(syy * np.sign(-sxy) / (sxx + 1e-5)) % np.pi
    result = strength.copy()
    for y, x, side in itertools.product(range(height), range(width), (-1, 1)):
        top, down = divmod(min(max(y + side * math.sin(angle[y, x]), 0), height - 1.001), 1)
        left, right = divmod(min(max(x + side * math.cos(angle[y, x]), 0), width - 1.001), 1)
        corners = strength[int(top) : int(top) + 2, int(left) : int(left) + 2]
        if 1.01 * strength[y, x] < [1 - down, down] @ corners @ [1 - right, right]:
            result[y, x] = 0
    for k in range(5):
        for border in (np.s_[k], np.s_[-1 - k], np.s_[:, k], np.s_[:, -1 - k]):
            result[border] *= k / 5
    return result


def slow_skeleton_counts(prediction, truth, thresholds, tolerance):
    """(matched, predicted, true) at each threshold."""
    strength = slow_suppression(prediction / prediction.max())
    true = np.argwhere(morphology.thin(truth))
    for threshold in thresholds:
        mask = morphology.thin(strength >= threshold)
        predicted = np.argwhere(mask & (ndimage.convolve(mask * 1, np.ones((3, 3)), mode="constant") > 1))
        near = cdist(predicted, true) <= tolerance * math.hypot(*truth.shape)
        yield near[linear_sum_assignment(near, maximize=True)].sum(), len(predicted), len(true)


def scene(seed, shape=(60, 75)):
    """Thick true strokes, and a blurred, displaced and noisy prediction of them."""
    rng = np.random.default_rng(seed)
    truth, prediction = np.zeros(shape, bool), np.zeros(shape)
    for _ in range(4):
        ends = rng.integers(3, np.tile(shape, 2) - 3)
        truth[draw.line(*ends)] = True
        prediction[draw.line(*(ends + rng.integers(-3, 3, 4)))] = rng.uniform(0.3, 1)
    prediction = ndimage.gaussian_filter(prediction + 0.3 * rng.random(shape) ** 4, 1.2)
    return prediction, ndimage.binary_dilation(truth)


def rows(strengths, shape=(120, 160)):
    """A map with a 100-pixel line in each given row. Its diagonal is 200."""
    canvas = np.zeros(shape)
    for y, strength in strengths.items():
        canvas[y, 20:120] = strength
    return canvas


@pytest.mark.parametrize("shape", [(60, 75), (9, 12), (150, 131)])
def test_suppression_equals_the_slow_version(shape):
    prediction, _ = scene(0, shape)
    np.testing.assert_allclose(metrics.suppress_non_maxima(prediction), slow_suppression(prediction), rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 2)])
def test_maps_that_are_all_border_score_zero(shape):
    assert not metrics.suppress_non_maxima(np.ones(shape)).any()
    assert metrics.evaluate([(np.ones(shape), np.ones(shape))], "skeleton")["ods"] == 0


def test_the_skeleton_protocol_equals_the_slow_version():
    pairs, thresholds = [scene(seed) for seed in range(3)], np.arange(1, 20) / 20
    counts = np.array([list(slow_skeleton_counts(*pair, thresholds, 0.025)) for pair in pairs])
    matched, predicted, true = counts.sum(axis=0).T
    best = [max(image, key=lambda count: count[0] / (count[1] + count[2])) for image in counts]

    scores = metrics.evaluate(iter(pairs), "skeleton", 19, tolerance=0.025)
    assert scores["curve"]["threshold"] == thresholds.tolist()
    assert scores["curve"]["precision"] == pytest.approx(matched / predicted)
    assert scores["curve"]["recall"] == pytest.approx(matched / true)
    assert scores["ods"] == pytest.approx(max(2 * matched / (predicted + true)), abs=1e-3)
    assert scores["ois"] == pytest.approx(2 * np.sum(best, axis=0)[0] / np.sum(best, axis=0)[1:].sum())


def test_ods_and_ap_interpolate_between_thresholds():
    # (precision, recall) is (1/2, 1) at the first threshold and (1, 1/2) at the second.
    prediction, truth = rows({20: 0.9, 40: 0.3, 60: 0.3, 80: 0.3}), rows({20: 1, 40: 1})
    scores = metrics.evaluate([(prediction, truth)], "edges", [0.2, 0.8])
    assert scores["ods"] == pytest.approx(0.75, abs=1e-4)
    assert scores["threshold"] == pytest.approx(0.5, abs=0.004)
    assert scores["ois"] == pytest.approx(2 / 3)
    assert scores["ap"] == pytest.approx(51 * 0.75 / 100)


@pytest.mark.parametrize(
    ("protocol", "offset", "ods"), [("skeleton", 2, 1), ("skeleton", 3, 0), ("edges", 1, 1), ("edges", 2, 0)]
)
def test_each_protocol_has_its_tolerance(protocol, offset, ods):
    assert metrics.evaluate([(rows({50 + offset: 1}), rows({50: 1}))], protocol)["ods"] == ods


def test_a_true_pixel_is_matched_once():
    scores = metrics.evaluate([(rows({49: 1, 51: 1}), rows({50: 1}))], "edges", 1, suppress=False)
    assert (scores["curve"]["precision"], scores["curve"]["recall"]) == ([0.5], [1])


def test_only_the_skeleton_protocol_rescales_drops_specks_and_thins_the_truth():
    prediction, truth = rows({50: 0.4}), rows({49: 1, 50: 1, 51: 1})
    prediction[90, 90] = 0.4
    skeleton = metrics.evaluate([(prediction, truth)], "skeleton", 3)["curve"]
    edges = metrics.evaluate([(prediction, truth)], "edges", 3)["curve"]
    assert (skeleton["precision"], skeleton["recall"]) == ([0.98] * 3, [1] * 3)
    assert (edges["precision"], edges["recall"]) == ([100 / 101, 0, 0], [1 / 3, 0, 0])


def test_each_annotator_takes_the_nearest_pixels():
    # The second annotator could take either line. Taking the nearer leaves no predicted pixel unmatched.
    prediction, truth = rows({50: 1, 53: 1}), np.stack([rows({50: 1}), rows({52: 1}), rows({90: 1})])
    curve = metrics.evaluate([(prediction, truth)], "edges", 1, tolerance=0.012, suppress=False)["curve"]
    assert (curve["precision"], curve["recall"]) == ([1], [2 / 3])


@pytest.mark.parametrize(("grey", "thresholds", "reached"), [(51, 99, 20), (85, 5, 1), (170, 5, 4)])
def test_a_grey_level_on_a_threshold_falls_as_in_matlab(grey, thresholds, reached):
    prediction = rows({50: grey, 90: 1}).astype(np.uint8)
    for form in (prediction, prediction / 255, prediction / np.float32(255)):
        curve = metrics.evaluate([(form, rows({50: 1}))], "edges", thresholds)["curve"]
        assert sum(curve["recall"]) == reached


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("protocol", ["skeleton", "edges"])
def test_empty_maps_score_zero(protocol):
    for pair in [(rows({}), rows({50: 1})), (rows({50: 1}), rows({})), (rows({}), rows({}))]:
        scores = metrics.evaluate([pair], protocol)
        assert (scores["ods"], scores["ois"], scores["ap"]) == (0, 0, 0)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_scores_depend_on_neither_threads_nor_a_reused_buffer(set_threads):
    pairs = [scene(seed) for seed in range(12)]
    buffer = torch.empty(60, 75, dtype=torch.float64)
    set_threads(1)
    expected = metrics.evaluate(pairs, "skeleton", 9)
    set_threads(4)
    refilled = ((buffer.copy_(torch.from_numpy(prediction)), truth) for prediction, truth in pairs)
    assert metrics.evaluate(refilled, "skeleton", 9) == expected


def test_the_callers_thread_count_is_left_alone(set_threads):
    def pairs():
        for seed in range(20):
            assert torch.get_num_threads() == 3
            yield scene(seed)

    set_threads(3)
    metrics.evaluate(pairs(), "skeleton", 1)
    with ThreadPoolExecutor(1) as new_thread:
        assert new_thread.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"protocol": "bsds"}, "protocol"),
        ({"pairs": []}, "no pairs"),
        ({"pairs": [scene(0), (rows({}), rows({}).T)]}, "pair 1: .*shape"),
        ({"pairs": [(np.broadcast_to(0.0, (10**5, 10**5)), rows({}))]}, "pair 0: .*limit"),
        ({"thresholds": 0}, "thresholds"),
        ({"thresholds": 10_001}, "thresholds"),
        ({"thresholds": []}, "thresholds"),
        ({"thresholds": [0.5, 0.2]}, "rise"),
        ({"thresholds": [0.5, 128]}, "at most 1"),
        ({"tolerance": 2}, "share of the diagonal"),
        ({"tolerance": math.nan}, "share of the diagonal"),
        ({"protocol": "shapes", "tolerance": 0.01}, "no tolerance"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.evaluate(**{"pairs": [scene(0)], "protocol": "skeleton"} | arguments)
