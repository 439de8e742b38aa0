"""The segmentation protocol: scores each class that a pair of maps holds, and averages over a data set."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from geoskel_ops.checks import MOST_PIXELS
from geoskel_ops.metrics.distances import steps_of
from geoskel_ops.metrics.inputs import Map, check_levels, cut_at_half, require_same_size, thinning_box, to_array
from geoskel_ops.metrics.mask_scores import score_masks, score_names
from geoskel_ops.spacing import Spacing, spacing_as_numbers

MAX_CLASSES = 1000
MASK_LEVELS = {1, 255, 65535}
_MID_GREY = 128

type Scores = dict[str, float]


class ClassScores(NamedTuple):
    """Of one pair."""

    scores: dict[int, Scores]
    when_absent: Scores  # Of a class that neither map holds.
    predicted: set[int]
    true: set[int]


def classes_in(values: np.ndarray) -> set[Any]:
    """The values other than 0. Sorting only each run's first is many times quicker than sorting a scan."""
    pixels = values.ravel("K")
    return {pixels[0].item(), *np.unique(pixels[1:][pixels[1:] != pixels[:-1]]).tolist()} - {0}


def score_classes(prediction: Map, truth: Map, spacing: Spacing = None, *, tolerance: float) -> ClassScores:
    is_volume = np.shape(spacing_as_numbers(spacing))[-1:] == (3,) or np.ndim(truth) == 5
    prediction, truth = to_array(prediction, "prediction", 3, is_volume), to_array(truth, "truth", 3, is_volume)
    require_same_size(prediction.shape, truth.shape)
    if truth.size > MOST_PIXELS:
        raise ValueError(f"the shape is {truth.shape}, past the limit of {MOST_PIXELS:,} voxels")
    steps, names = steps_of(spacing, truth.ndim)[0], score_names(truth.ndim)
    true = _checked_classes(truth, "truth")
    if prediction.dtype.kind == "f" and (prediction != np.floor(prediction)).any():
        if len(true) > 1:
            raise ValueError("the truth holds classes, but the prediction holds fractions; save each pixel's class")
        prediction = cut_at_half(prediction)
    if prediction.dtype == bool and true - {1}:  # Beside a mask, radii are a mask too.
        truth, true = truth != 0, {1}
    predicted = _checked_classes(prediction, "prediction")
    if len(predicted) == len(true) == 1 and predicted != true and predicted | true <= MASK_LEVELS:
        prediction, predicted = np.where(prediction, truth.max(), truth.dtype.type(0)), true
    scores = {}
    for label in predicted | true:
        box = thinning_box((prediction == label) | (truth == label))
        scores[label] = score_masks(prediction[box] == label, truth[box] == label, names, steps, tolerance, truth.shape)
    empty = np.zeros((1,) * truth.ndim, bool)
    return ClassScores(scores, score_masks(empty, empty, names, steps, tolerance, truth.shape), predicted, true)


def summarise_classes(images: Sequence[ClassScores]) -> tuple[dict[str, Any], list[Scores]]:
    """The data set's scores, and each image's."""
    predicted, true = (set().union(*side) for side in zip(*(image[2:] for image in images), strict=True))
    if predicted | true <= MASK_LEVELS and all(len(image.scores) < 2 for image in images):
        rows = [next(iter(image.scores.values()), image.when_absent) for image in images]
        return _means(rows), rows
    if true <= MASK_LEVELS and len(predicted) > 1 and max(predicted) >= _MID_GREY:
        raise ValueError("the labels are masks, but the predictions hold grey levels; cut them into masks first")
    if predicted and true and not predicted & true:
        raise ValueError(
            f"the predictions hold the classes {sorted(predicted)} and the labels {sorted(true)}, which share none; "
            "number them alike, or save masks as 0/1 or 0/255"
        )
    labels = sorted(predicted | true)
    table = [{label: image.scores.get(label, image.when_absent) for label in labels} for image in images]
    classes = {
        label: {"labelled": sum(label in image.true for image in images)} | _means([row[label] for row in table])
        for label in labels
    }
    means = [_means([*row.values()]) for row in table]
    rows = [
        mean | {f"class_{label}_{name}": value for label in labels for name, value in row[label].items()}
        for mean, row in zip(means, table, strict=True)
    ]
    return _means(means) | {"classes": classes}, rows


def _checked_classes(values: np.ndarray, role: str) -> set[int]:
    classes = classes_in(values)
    check_levels(np.array([*classes]), role)
    if fractions := [value for value in classes if value % 1 != 0]:
        raise ValueError(f"the {role} must hold classes, which are whole numbers, but holds {fractions[0]:g}")
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"the {role} holds {len(classes):,} classes, past the limit of {MAX_CLASSES:,}")
    return set(map(int, classes))


def _means(rows: Sequence[Scores]) -> Scores:
    """Among maps and volumes, only the volumes have a `betti_2_error`."""
    return {name: fmean(row[name] for row in rows if name in row) for name in max(rows, key=len)}
