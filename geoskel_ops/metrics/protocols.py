"""Scores a data set under one of the benchmarks' protocols."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from geoskel_ops.checks import check_range
from geoskel_ops.metrics.classes import score_classes, summarise_classes
from geoskel_ops.metrics.counting import count_matches
from geoskel_ops.metrics.curves import summarise_counts, summarise_image
from geoskel_ops.metrics.distances import nearest_distances
from geoskel_ops.metrics.inputs import Map, to_masks
from geoskel_ops.metrics.overlap import f1_score, m_ccorr, offset_penalty
from geoskel_ops.metrics.parallel import numbering, score_each
from geoskel_ops.spacing import Spacing

PROTOCOLS = ("shapes", "skeleton", "edges", "segmentation")
MAX_THRESHOLDS = 10_000
MAX_TOLERANCE = 0.1
_TOLERANCES = {"skeleton": 0.01, "edges": 0.0075}

type Results = tuple[dict[str, Any], list[dict[str, float]]]  # The data set's, and each image's.


def evaluate(
    pairs: Iterable[tuple[Map, Map] | tuple[Map, Map, Spacing]],
    protocol: str,
    thresholds: int | Sequence[float] = 99,
    *,
    tolerance: float | None = None,
    suppress: bool = True,
    per_image: bool = False,
) -> dict[str, Any]:
    """Scores (prediction, truth) pairs, a few at a time on `torch.get_num_threads()` threads.

    Args:
        pairs: (H, W) arrays or tensors. Predictions are masks or probabilities; a truth is on wherever it
            is not zero, and is (annotators, H, W) where there are several. For "segmentation", both are class
            maps or masks, (H, W) or (D, H, W), and a spacing may follow them.
        protocol: "shapes" (Pixel SkelNetOn), "skeleton" (SK-LARGE and its kin), "edges" (BSDS) or "segmentation".
        thresholds: A number n, for k / (n + 1) with k = 1..n, or the rising thresholds themselves.
        tolerance: How far matched pixels may lie apart, as a share of the diagonal, if not the protocol's.
            For "segmentation", that of `surface_dice`, in the spacing's unit.
        suppress: False for predictions whose non-maxima are already suppressed.
        per_image: Adds `per_image`, a list of each pair's scores.

    Returns:
        `images`, their number. For "shapes", the means `f1`, `m_ccorr`, `m_ccorr_printed`, `hausdorff`,
        `hausdorff_95` and `average_hausdorff`. For "segmentation", the means of `segmentation_scores` and, unless
        all maps are masks, each class's in `classes`. Otherwise `ods`, `ois`, `ap`, the `threshold` at ODS, and
        `curve`, which holds the lists `threshold`, `precision` and `recall`.
    """
    if protocol not in PROTOCOLS:
        raise ValueError(f"protocol must be one of {PROTOCOLS}, not {protocol!r}")
    if protocol == "shapes":
        summary, rows = _evaluate_shapes(pairs, tolerance)
    elif protocol == "segmentation":
        summary, rows = _evaluate_segmentations(pairs, 1.0 if tolerance is None else tolerance)
    else:
        summary, rows = _evaluate_curves(pairs, protocol, thresholds, tolerance, suppress)
    return {"images": len(rows)} | summary | ({"per_image": rows} if per_image else {})


def _evaluate_shapes(pairs: Iterable[Any], tolerance: float | None) -> Results:
    if tolerance is not None:
        raise ValueError("the shapes protocol compares exact pixels and takes no tolerance")
    rows = score_each(pairs, _score_shape)
    return {key: fmean(row[key] for row in rows) for key in rows[0]}, rows


def _evaluate_segmentations(pairs: Iterable[Any], tolerance: float) -> Results:
    """One pair at a time, since a scan takes gigabytes. The kernels share it among the threads."""
    check_range("tolerance", tolerance, 0)
    images = []
    for index, pair in enumerate(pairs):
        with numbering(index):
            images.append(score_classes(*pair, tolerance=tolerance))
    if not images:
        raise ValueError("there are no pairs to evaluate")
    return summarise_classes(images)


def _evaluate_curves(
    pairs: Iterable[Any], protocol: str, thresholds: int | Sequence[float], tolerance: float | None, suppress: bool
) -> Results:
    tolerance = _TOLERANCES[protocol] if tolerance is None else tolerance
    if not 0 <= tolerance <= MAX_TOLERANCE:
        raise ValueError(f"tolerance is a share of the diagonal, from 0 to {MAX_TOLERANCE}, not {tolerance}")
    levels = _threshold_levels(thresholds)
    count = partial(
        count_matches,
        thresholds=levels,
        skeleton=protocol == "skeleton",
        tolerance=tolerance,
        suppress=suppress,
    )
    counts = score_each(pairs, count)
    return summarise_counts(counts, levels), [summarise_image(image, levels) for image in counts]


def _threshold_levels(thresholds: int | Sequence[float]) -> np.ndarray:
    if isinstance(thresholds, int | np.integer):
        if not 1 <= thresholds <= MAX_THRESHOLDS:
            raise ValueError(f"the number of thresholds must be from 1 to {MAX_THRESHOLDS}, not {thresholds}")
        step = 1 / (thresholds + 1)
        return np.linspace(step, 1 - step, thresholds)  # Rounded as in the official evaluators.
    levels = np.atleast_1d(np.asarray(thresholds, np.float64))
    if levels.ndim != 1 or not 1 <= levels.size <= MAX_THRESHOLDS:
        raise ValueError(f"thresholds must be a number, or a list of 1 to {MAX_THRESHOLDS} values")
    if not ((np.diff(levels, prepend=0) > 0).all() and levels[-1] <= 1):
        raise ValueError("thresholds must rise, from above 0 to at most 1")
    return levels


def _score_shape(prediction: Map, truth: Map) -> dict[str, float]:
    predicted, true = to_masks(prediction, truth)
    correlation = m_ccorr(predicted, true)
    distances = nearest_distances(predicted, true)
    # One empty prediction must not make the data set's mean infinite.
    diagonal = math.hypot(*true.shape)
    return {
        "f1": f1_score(predicted, true),
        "m_ccorr": correlation,
        "m_ccorr_printed": correlation / offset_penalty(predicted, true),
        "hausdorff": min(distances.hausdorff(), diagonal),
        "hausdorff_95": min(distances.hausdorff(95), diagonal),
        "average_hausdorff": min(distances.average_hausdorff(), 2 * diagonal),
    }
