"""`segmentation_scores` and `betti_numbers` against worked values, SciPy, scikit-image and MONAI."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import measure, morphology
from torch.nn import functional as F

from geoskel_ops import metrics, thin
from geoskel_ops.metrics import mask_scores, nearest

SURFACE = ["hausdorff", "hausdorff_95", "assd", "surface_dice"]


def box(shape, index):
    mask = np.zeros(shape, bool)
    mask[index] = True
    return mask


def blobs(shape, seed, share=0.3, blur=1.5):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), blur)
    return field > np.quantile(field, 1 - share)


def scores_of(predicted, true, *names, **options):
    scores = metrics.segmentation_scores(predicted[None, None], true[None, None], names or None, **options)
    return {name: score.item() for name, score in scores.items()}


def betti(mask):
    return metrics.betti_numbers(mask[None, None])[0, 0].tolist()


def assert_same(scores, expected):
    torch.testing.assert_close(scores, expected, rtol=0, atol=0, check_dtype=False)


def test_worked_betti_numbers():
    for axes, expected in ((2, [1, 1]), (3, [1, 0, 1])):
        neighbours = ndimage.generate_binary_structure(axes, 1)
        neighbours[(1,) * axes] = False
        assert betti(neighbours) == expected
    assert betti(np.ones((2, 2, 12))) == [1, 0, 0]
    assert betti(~box((3, 9, 9), np.s_[:, 3:6, 3:6])) == [1, 1, 0]
    assert betti(~box((9, 9, 9), np.s_[3:6, 3:6, 3:6])) == [1, 0, 1]
    assert betti(np.zeros((1, 4, 4))) == [0, 0, 0]


def test_worked_scores():
    small, large = box((12, 12), np.s_[4:7, 4:7]), box((12, 12), np.s_[1:11, 1:11])
    assert scores_of(small, large, "assd") == pytest.approx({"assd": 3.837206})
    block = box((7, 8, 8), np.s_[1:4, 2:6, 2:6])
    moved = scores_of(np.roll(block, 1, 0), block, "surface_dice", spacing=(2.5, 0.5, 0.5))
    assert moved == pytest.approx({"surface_dice": 56 / 88})
    bar = box((7, 24), np.s_[2:5, 2:22])
    assert scores_of(bar & ~box((7, 24), np.s_[:, 10:14]), bar, "cldice") == {"cldice": 0.875}


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (45, 61), (1, 9, 9), (9, 9, 1), (14, 17, 33)])
@pytest.mark.parametrize("stretch", [1, 6], ids=["noise", "runs"])
def test_betti_numbers_equal_labelling_and_the_euler_number(shape, stretch):
    for seed, share in enumerate((0.05, 0.2, 0.5, 0.7, 0.9)):
        mask = blobs(shape, seed, share, blur=0).repeat(stretch, -1)
        mask = np.roll(mask, 1, -1) | mask if seed % 2 else mask
        pieces = ndimage.label(mask, np.ones((3,) * mask.ndim))[1]
        enclosed = ndimage.label(~np.pad(mask, 1))[1] - 1
        loops = [pieces + enclosed - measure.euler_number(mask, 3)] if mask.ndim == 3 else []
        assert betti(mask) == [pieces, *loops, enclosed]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spacing", [[[1.0, 1.0], [0.7, 2.0]], [[1.0, 1.0, 1.0], [2.5, 0.5, 0.8]]])
def test_a_batch_equals_monai(spacing):
    monai = pytest.importorskip("monai.metrics")
    shape = (2, 2, 11, 21, 18)[: 2 + len(spacing[0])]
    pair = [torch.from_numpy(blobs(shape, seed, blur=(0, 0, 1, 1, 1)[: len(shape)])) for seed in (0, 1)]
    options = {"include_background": True, "spacing": spacing}
    expected = {
        "dice": monai.compute_dice(*pair),
        "hausdorff": monai.compute_hausdorff_distance(*pair, **options),
        "hausdorff_95": monai.compute_hausdorff_distance(*pair, percentile=95, **options),
        "assd": monai.compute_average_surface_distance(*pair, symmetric=True, **options),
        "surface_dice": monai.compute_surface_dice(*pair, [2.0, 2.0], **options),
    }
    scores = metrics.segmentation_scores(*pair, list(expected), spacing=torch.tensor(spacing), tolerance=2)
    torch.testing.assert_close(scores, expected)


@pytest.mark.parametrize(
    ("shape", "spacing", "stray", "ways"),
    [
        ((700, 650), (1, 1), 0, ["around"]),
        ((70, 80, 90), (1, 1, 1), 2, ["around"]),
        ((70, 80, 90), (2.5, 0.7, 0.8), 5, ["around"]),
        ((2, 700, 650), (1, 1, 1), 5, ["around"]),
        ((70, 80, 90), (1, 1, 1), 25, ["around", "transform"]),
    ],
)
def test_large_surfaces_equal_scipy_whichever_way_they_are_searched(shape, spacing, stray, ways, monkeypatch):
    taken = set()
    for way, name in (("around", "_look_around"), ("transform", "distance_transform")):
        step = getattr(nearest, name)
        monkeypatch.setattr(nearest, name, lambda *a, way=way, step=step, **k: taken.add(way) or step(*a, **k))
    true = np.zeros(shape, bool)
    band = np.s_[..., : 9 if shape[-1] < 100 else 60, :]
    true[band] = blobs(true[band].shape, 0, blur=2)
    true[..., -1, -1] = True
    predicted = np.roll(true, 2, -1)
    predicted[..., -5 - stray : -5, 30 : 30 + stray][: stray if len(shape) == 3 else None] = True
    outlines = [mask & ~ndimage.binary_erosion(mask) for mask in (predicted, true)]
    sides = [ndimage.distance_transform_edt(~to, spacing)[start] for start, to in (outlines, outlines[::-1])]
    pooled = np.concatenate(sides)
    expected = [pooled.max(), max(np.percentile(side, 95) for side in sides), pooled.mean(), np.mean(pooled <= 1)]
    assert list(scores_of(predicted, true, *SURFACE, spacing=spacing).values()) == pytest.approx(expected)
    assert taken >= set(ways)


def test_cldice_of_maps_equals_its_formula_on_scikit_images_thinning():
    predicted, true = (np.pad(blobs((40, 50), seed), ((3, 0), (5, 2))) for seed in (0, 1))
    shares = true[morphology.thin(predicted)].mean(), predicted[morphology.thin(true)].mean()
    assert scores_of(predicted, true, "cldice")["cldice"] == pytest.approx(2 / sum(1 / share for share in shares))
    assert scores_of(true, ~true, "cldice") == {"cldice": 0}


@pytest.mark.parametrize("margin", range(4))
def test_cldice_of_volumes_uses_the_skeletons_of_the_whole_volumes(margin):
    pair = np.pad([blobs((12, 14, 16), seed) for seed in (0, 1)], ((0, 0), (margin, 0), (1, 20), (3 * margin, 0)))
    skeletons = thin(torch.from_numpy(pair)[None])[0].numpy()
    shares = pair[1][skeletons[0]].mean(), pair[0][skeletons[1]].mean()
    assert scores_of(*pair, "cldice")["cldice"] == pytest.approx(2 / sum(1 / share for share in shares))


@pytest.mark.filterwarnings("error")
def test_reversed_and_read_only_arrays_score_as_their_copies():
    pair = np.array([blobs((1, 14, 16), seed) for seed in (0, 1)])[:, ::-1, :, ::-1]
    pair.flags.writeable = False
    assert scores_of(*pair) == scores_of(*pair.copy())
    assert scores_of(*pair[..., ::-1]) == scores_of(*pair[..., ::-1].copy())


def test_a_vessel_of_even_width_matches_itself():
    bar = box((6, 6, 14), np.s_[2:4, 2:4, 1:13])
    assert scores_of(bar, bar, "cldice") == {"cldice": 1}


def test_an_empty_mask_scores_worst_and_two_score_best():
    empty, ring = np.zeros((6, 8), bool), ~box((6, 8), np.s_[2:4, 2:4])
    assert list(scores_of(empty, empty).values()) == [1, 1, 0, 0, 0, 0, 0, 1]
    for pair in ((empty, ring), (ring, empty)):
        assert list(scores_of(*pair, spacing=2).values()) == [0, 0, 1, 1, 20, 20, 20, 0]


@pytest.mark.parametrize("step", [0.1, 0.3, 0.7, float(np.float32(0.8))])
def test_a_distance_equal_to_the_tolerance_is_within_it(step):
    pair = box((9, 60), np.s_[2]), box((9, 60), np.s_[5])
    for tolerance, expected in ((round(3 * step, 3), 1), (2.999 * step, 0)):
        assert scores_of(*pair, "surface_dice", spacing=step, tolerance=tolerance) == {"surface_dice": expected}


@pytest.fixture
def class_maps():
    return torch.tensor(np.array([blobs((2, 1, 20, 24), s) * 1 + blobs((2, 1, 20, 24), s + 2) for s in (0, 1)]))


def one_hot(classes):
    return F.one_hot(classes[:, 0], 3).movedim(-1, 1)


def test_every_form_of_classes_gives_the_same_scores(class_maps):
    prediction, truth = class_maps
    expected = metrics.segmentation_scores(one_hot(prediction).bool(), one_hot(truth).bool())
    assert expected["dice"].shape == (2, 3)
    assert expected["dice"][1, 2] == pytest.approx(metrics.f1_score(prediction[1] == 2, truth[1] == 2))
    soft = (0.1 + 0.4 * one_hot(prediction)).requires_grad_()
    for pair in (
        (soft, truth),
        (soft.bfloat16(), truth[:, 0].float()),
        (prediction.numpy(), (255 * one_hot(truth)).byte()),
        ((255 * one_hot(prediction)).byte().view(torch.bool), 7.0 * one_hot(truth)),
    ):
        assert_same(metrics.segmentation_scores(*pair), expected)
    foreground = metrics.segmentation_scores(prediction.half(), truth, num_classes=3, include_background=False)
    assert_same(foreground, {name: score[:, 1:] for name, score in expected.items()})
    single = metrics.segmentation_scores(prediction[0, 0], truth[0, 0], num_classes=3)
    assert_same(single, {name: score[0] for name, score in expected.items()})


@pytest.mark.parametrize("void", [-100, 255])
@pytest.mark.parametrize("form", [one_hot, torch.clone])
def test_void_padding_changes_nothing(class_maps, void, form):
    prediction, truth = one_hot(class_maps[0]).float(), form(class_maps[1])
    prediction[0, 1] = 0
    padded = F.pad(prediction, (0, 5, 0, 3), value=math.nan), F.pad(truth, (0, 5, 0, 3), value=void)
    assert_same(metrics.segmentation_scores(*padded, ignore_index=void), metrics.segmentation_scores(prediction, truth))


def test_shapes_and_dtypes_of_the_results():
    for shape, leading in (((5, 6), ()), ((0, 2, 5, 6), (0, 2)), ((2, 3, 1, 5, 6), (2, 3))):
        masks, axes = torch.ones(shape, dtype=torch.float64), len(shape) - len(leading)
        scores = metrics.segmentation_scores(masks, masks, ["dice", f"betti_{axes - 1}_error"])
        assert [(score.shape, score.dtype) for score in scores.values()] == [(leading, torch.float64)] * 2
        numbers = metrics.betti_numbers(masks)
        assert (numbers.shape, numbers.dtype) == ((*leading, axes), torch.int64)


def test_what_is_not_asked_for_is_not_computed(monkeypatch):
    for name in ("thin", "count_betti", "measure_masks"):
        monkeypatch.delattr(mask_scores, name)
    assert metrics.segmentation_scores(torch.eye(4), torch.eye(4), "dice") == {"dice": 1}


ONES = torch.ones(2, 1, 6, 6)
CLASSES = torch.arange(72).reshape(ONES.shape) % 3


@pytest.mark.parametrize(
    ("prediction", "truth", "options", "words"),
    [
        (ONES[:, 0], ONES[:, 0], {}, r"\[:, None\].*\[None, None\]"),
        (ONES, ONES[..., :5], {}, r"\(2, 1, 6, 6\).*\(2, 1, 6, 5\)"),
        (ONES.expand(2, 2, 6, 6), ONES.expand(2, 3, 6, 6), {}, "shape"),
        (torch.ones(1, 16, 16, 3), torch.ones(1, 16, 16, 3), {}, "channels-last"),
        (CLASSES, CLASSES, {}, "num_classes"),
        (CLASSES.float(), CLASSES, {}, "num_classes"),
        (CLASSES, CLASSES, {"num_classes": 2}, "from 0 to 1"),
        (ONES.expand(2, 2, 6, 6), CLASSES, {"num_classes": 3}, "2 channels"),
        (ONES / 2, CLASSES, {"num_classes": 3}, "argmax"),
        (CLASSES - 1.5, ONES, {}, "logits"),
        (ONES * math.nan, ONES, {}, "nan"),
        (ONES, ONES / 2, {}, "truth > 0.5"),
        (ONES, CLASSES.where(CLASSES < 2, 255), {}, "ignore_index"),
        (ONES, ONES, {"scores": ["betti_2_error"]}, "2-D.*betti_2_error"),
        (ONES, ONES, {"include_background": False}, "two or more"),
        (ONES, ONES, {"tolerance": -1}, "tolerance"),
        (ONES, ONES, {"spacing": (1, 1, 1)}, "2 axes"),
        (ONES, ONES, {"spacing": torch.zeros(2)}, "spacing"),
    ],
)
def test_bad_input_is_refused_by_its_cause(prediction, truth, options, words):
    with pytest.raises(ValueError, match=words):
        metrics.segmentation_scores(prediction, truth, **options)


@pytest.mark.parametrize(("mask", "words"), [(ONES[:, 0], r"mask\[None, None\]"), (ONES / 2, "mask > 0.5")])
def test_betti_numbers_refuse_what_is_ambiguous(mask, words):
    with pytest.raises(ValueError, match=words):
        metrics.betti_numbers(mask)
