"""F1, M-CCORR and the Hausdorff distances against brute force and worked values."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import signal
from scipy.spatial.distance import cdist

from geoskel_ops import metrics
from geoskel_ops.metrics import correlation


def line(y, start=10, stop=30, shape=(80, 90)):
    mask = np.zeros(shape, bool)
    mask[y, start:stop] = True
    return mask


def random_pair(shape, density=0.1, seed=0):
    pair = np.random.default_rng(seed).random((2, *shape)) < density
    pair[0].flat[0] = pair[1].flat[-1] = True
    return pair


def test_f1_counts_exact_overlap():
    assert metrics.f1_score(line(5, 10, 20), line(5, 15, 35)) == pytest.approx(2 * 5 / 30)
    assert metrics.f1_score(line(5), line(6)) == 0


@pytest.mark.parametrize(
    ("shape", "margin"), [((1, 1), 0), ((1, 130), 0), ((7, 5), 0), ((53, 61), 0), ((4, 9), (3, 60)), ((30, 8), (9, 1))]
)
def test_m_ccorr_equals_a_search_over_all_shifts(shape, margin):
    predicted, true = (np.pad(mask, margin) for mask in random_pair(shape))
    shape = true.shape
    padded = np.pad(predicted, 50)
    best = 0
    for y, x in itertools.product(range(101), repeat=2):
        shifted = padded[y : y + shape[0], x : x + shape[1]]
        if shifted.any():
            best = max(best, (shifted & true).sum() / math.sqrt(shifted.sum() * true.sum()))
    assert metrics.m_ccorr(predicted, true) == pytest.approx(best, rel=1e-12)


@pytest.mark.parametrize("side", [362, 1500])
def test_m_ccorr_counts_exactly_on_large_filled_masks(side):
    true = np.ones((side, side), bool)
    predicted = true.copy()
    predicted[side // 2, side // 2] = False
    assert metrics.m_ccorr(predicted, true) == pytest.approx(math.sqrt(1 - 1 / side**2), rel=1e-12)


@pytest.mark.parametrize(
    ("shape", "density"), [((701, 903), 0.97), ((1300, 1100), 0.01), ((1300, 1100), 4e-6), ((3, 200_000), 0.9)]
)
def test_every_shifts_counts_are_exact_across_tiles(shape, density):
    moved, fixed = random_pair(shape, density)
    fixed[: shape[0] // 3, shape[1] // 2 :] = False
    reach = min(50, shape[0] - 1), 50
    padded = np.pad(moved, np.c_[reach, reach]).astype(np.float64)
    for counts, weights in [
        (correlation.count_shared(moved, fixed, reach), fixed),
        (correlation.count_in_frame(moved, reach), np.ones(shape)),
    ]:
        expected = signal.correlate(padded, weights.astype(np.float64), "valid", "fft")[::-1, ::-1]
        np.testing.assert_array_equal(counts, expected.round())


def test_m_ccorr_forgives_fifty_pixels_and_its_printed_form_does_not():
    assert metrics.m_ccorr(line(55), line(5)) == 1
    assert metrics.m_ccorr(line(56), line(5)) == 0
    assert metrics.m_ccorr(line(11), line(5), printed=True) == pytest.approx(1 / 3)


def halves(shape, density):
    """Each mask keeps to its own end."""
    predicted, true = random_pair(shape, density)
    predicted[len(true) // 4 :] = true[: -len(true) // 4] = False
    return predicted, true


@pytest.mark.parametrize(
    ("pair", "spacing"),
    [
        (random_pair((31, 17), 0.05), None),
        (random_pair((1, 40), 0.05), 2.0),
        (random_pair((20, 23), 0.05), (3, 0.5)),
        (random_pair((5, 9, 7), 0.05), (2.5, 1, 0.7)),
        (random_pair((301, 270), 1e-3), None),
        (random_pair((40, 51, 33), 1e-3), (2.5, 1, 0.7)),
        (random_pair((900, 700), 2e-5), (3, 0.5)),
        (halves((900, 700), 8e-3), (3, 0.5)),
    ],
    ids=["map", "row", "uneven", "volume", "sparse map", "sparse volume", "a few far apart", "many far apart"],
)
def test_hausdorff_distances_equal_brute_force(pair, spacing):
    predicted, true = pair
    distances = cdist(*(np.argwhere(mask) * np.array(spacing or 1) for mask in (predicted, true)))
    sides = distances.min(axis=0), distances.min(axis=1)
    assert metrics.hausdorff_distance(predicted, true, spacing=spacing) == pytest.approx(max(map(max, sides)))
    assert metrics.hausdorff_distance(predicted, true, 95, spacing) == pytest.approx(
        max(np.percentile(side, 95) for side in sides)
    )
    assert metrics.average_hausdorff_distance(predicted, true, spacing) == pytest.approx(sum(map(np.mean, sides)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [(30, 34), (9, 12, 14)])
def test_surface_distances_equal_monai(shape):
    monai_metrics = pytest.importorskip("monai.metrics")
    predicted, true = torch.from_numpy(random_pair(shape, 0.85))[:, None, None]
    predicted[..., :6] = False
    expected = monai_metrics.compute_hausdorff_distance(predicted, true, include_background=True, percentile=95)
    assert metrics.hausdorff_distance(predicted, true, 95, surface=True) == pytest.approx(expected.item())
    one_way = partial(monai_metrics.compute_average_surface_distance, include_background=True)
    expected = one_way(predicted, true) + one_way(true, predicted)
    assert metrics.average_hausdorff_distance(predicted, true, surface=True) == pytest.approx(expected.item())


def test_empty_maps():
    empty, full = line(5, 0, 0), line(5)
    for score in (metrics.f1_score, metrics.m_ccorr):
        assert [score(empty, empty), score(empty, full), score(full, empty)] == [1, 0, 0]
    for distance in (metrics.hausdorff_distance, metrics.average_hausdorff_distance):
        assert [distance(empty, empty), distance(empty, full), distance(full, empty)] == [
            0,
            math.inf,
            math.inf,
        ]
    assert metrics.hausdorff_distance(empty, full, 95) == math.inf


def test_a_data_set_averages_its_images_and_counts_an_empty_prediction_as_the_diagonal():
    diagonal = math.hypot(80, 90)
    assert metrics.evaluate([(line(11), line(5)), (line(5, 0, 0), line(5))], "shapes") == pytest.approx(
        {
            "images": 2,
            "f1": 0,
            "m_ccorr": 1 / 2,
            "m_ccorr_printed": 1 / 6,
            "hausdorff": (6 + diagonal) / 2,
            "hausdorff_95": (6 + diagonal) / 2,
            "average_hausdorff": 6 + diagonal,
        }
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda mask: mask.astype(np.uint8),
        lambda mask: mask.astype(np.int64) * 255,
        lambda mask: mask * 255.0,
        lambda mask: mask * 0.2 + 0.4,
        lambda mask: mask * 1.0000002,
        lambda mask: (mask * np.uint8(255)).view(bool),  # as Pillow gives 1-bit images
        lambda mask: mask.tolist(),
        np.asfortranarray,
        lambda mask: torch.tensor(mask)[None, None],
        lambda mask: torch.tensor(mask, dtype=torch.bfloat16, requires_grad=True),
        lambda mask: torch.tensor(mask, dtype=torch.float16),
    ],
)
def test_every_form_of_a_mask_scores_the_same(convert):
    predicted, true = random_pair((20, 30))
    radii = true * np.arange(1, 31)
    expected = metrics.evaluate([(predicted, true)], "shapes")
    assert metrics.evaluate([(convert(predicted), radii)], "shapes") == expected


@pytest.mark.parametrize(
    ("prediction", "truth", "message"),
    [
        (line(5) * 8.0 - 4, line(5), "logits"),
        (np.full((80, 90), np.nan), line(5), "nan"),
        (line(5) * np.arange(90), line(5), "several integer levels"),
        (line(5), np.full((80, 90), np.nan), "NaN"),
        (line(5).T, line(5), r"\(90, 80\).*\(80, 90\)"),
        (np.stack([line(5)] * 2), np.stack([line(5)] * 2), "one map"),
        (np.zeros((0, 4)), np.zeros((0, 4)), "one map"),
        ("a.png", "b.png", "numbers"),
        (np.broadcast_to(False, (8193, 8192)), line(5), "limit"),
    ],
)
def test_bad_maps_are_refused(prediction, truth, message):
    with pytest.raises(ValueError, match=message):
        metrics.f1_score(prediction, truth)


EVERY_METRIC = [
    metrics.f1_score,
    metrics.m_ccorr,
    metrics.hausdorff_distance,
    metrics.average_hausdorff_distance,
    *(lambda *pair, protocol=protocol: metrics.evaluate([pair], protocol, 3) for protocol in metrics.PROTOCOLS),
]
BOTH_WAYS_OUT = r"truth > 0` for a faint or resized mask.*truth > 0\.5` for a soft label"
WITH_VOID = line(5) + 255 * line(0)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (0.9 * line(5) + 0.05, BOTH_WAYS_OUT),
        (torch.tensor(line(5)) / 255, BOTH_WAYS_OUT),
        (line(5) + 0.999 * line(70), BOTH_WAYS_OUT),
        (torch.tensor(7 * line(5) + 0.5 * line(70)).bfloat16(), BOTH_WAYS_OUT),
        (line(5) + 1e-40 * line(70).astype(np.float32), BOTH_WAYS_OUT),
        *(((1 * line(5) - line(70)).astype(dtype), "negative") for dtype in ("i1", ">i2", "i8", "f4")),
        *((WITH_VOID.astype(dtype), "0, 1 and 255.*void") for dtype in (np.uint8, np.uint16, np.int64, np.float32)),
        (WITH_VOID[::-1].astype(np.uint8), "void"),
    ],
)
def test_every_metric_refuses_an_ambiguous_truth(truth, message):
    for metric in EVERY_METRIC:
        with pytest.raises(ValueError, match=message):
            metric(line(5), truth)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
@pytest.mark.parametrize("levels", [[0], [1], [2], [255], [1, 2], [1, 200], [1, 200, 255], [1, 7, 255], [2, 128]])
def test_masks_and_radii_of_any_levels_score_as_their_marks(levels, dtype):
    predicted, true = random_pair((20, 30))
    truth = (true * np.resize(levels, true.shape)).astype(dtype)
    for metric in (*EVERY_METRIC, lambda *pair: metrics.hausdorff_distance(*pair, surface=True)):
        assert metric(predicted, truth) == metric(predicted, truth != 0)


@pytest.mark.parametrize("shape", [(20, 30, 1), (20, 30, 3), (1, 20, 30, 1), (2, 20, 30, 3)], ids=str)
def test_every_metric_refuses_channels_at_the_end(shape):
    image, plane = np.ones(shape, bool), np.ones((20, 30), bool)
    for metric, pair in itertools.product(EVERY_METRIC, [(image, image), (plane, image)]):
        with pytest.raises(ValueError, match="channels-last"):
            metric(*pair)
    with pytest.raises(ValueError, match="channels-last"):
        metrics.suppress_non_maxima(image)


@pytest.mark.parametrize("shape", [(1, 20, 30), (20, 1, 30), (20, 30, 1), (20, 30, 3), (1, 1, 30)], ids=str)
def test_three_spacings_or_five_axes_make_a_volume(shape):
    predicted, true = random_pair(shape)
    for spacing, front in [((3, 0.5, 2), ()), ((3, 0.5, 2), (None,)), ([[3, 0.5, 2]], (None, None)), (2, (None, None))]:
        distances = cdist(*(np.argwhere(mask) * np.array(spacing) for mask in (predicted, true)))
        expected = distances.min(0).mean() + distances.min(1).mean()
        assert metrics.average_hausdorff_distance(predicted[front], true[front], spacing) == pytest.approx(expected)
    assert metrics.f1_score(predicted[None, None], true[None, None]) == metrics.f1_score(
        predicted.reshape(1, -1), true.reshape(1, -1)
    )


def test_a_volume_of_one_slice_is_all_surface():
    full = np.ones((1, 1, 1, 11, 11), bool)
    holed = full.copy()
    holed[..., 5, 5] = False
    assert metrics.hausdorff_distance(holed, full, surface=True) == 1
    assert metrics.hausdorff_distance(holed[0, 0], full[0, 0], spacing=(1, 1, 1), surface=True) == 1
    assert metrics.hausdorff_distance(holed[0], full[0], surface=True) == 4  # a map, from the hole's rim to the edge
    for metric in (metrics.m_ccorr, lambda *pair: metrics.evaluate([pair], "skeleton")):
        with pytest.raises(ValueError, match="shape of a volume"):
            metric(holed, full)


def test_a_percentile_out_of_range_is_refused():
    with pytest.raises(ValueError, match="percentile"):
        metrics.hausdorff_distance(line(5), line(5), 101)


@pytest.mark.parametrize("density", [0, 0.5], ids=["sparse", "dense"])
def test_every_form_of_spacing_is_read_or_refused(density):
    pair = random_pair((60, 50), density)
    expected = metrics.average_hausdorff_distance(*pair, (3, 0.5))
    array, tensor = np.array([3, 0.5]), torch.tensor([3, 0.5])
    for spacing in ([[3, 0.5]], array, [array], tensor, tensor[None], [tensor], tuple(tensor)):
        assert metrics.average_hausdorff_distance(*pair, spacing) == expected
    for spacing in (0, [1], (1, 1, 1), [[1, 1], [1, 1]], torch.tensor([1, -1]), tuple(-tensor), "1"):
        with pytest.raises(ValueError, match="spacing"):
            metrics.hausdorff_distance(*pair, spacing=spacing)


@pytest.mark.parametrize("protocol", metrics.PROTOCOLS)
def test_a_one_bit_image_from_pillow_scores_as_its_mask(protocol):
    pair = random_pair((20, 30))
    from_pillow = [np.asarray(Image.fromarray(mask)) for mask in pair]
    assert metrics.evaluate([from_pillow], protocol) == metrics.evaluate([pair], protocol)
