"""Pixel SkelNetOn's scores for one binary prediction: F1 and M-CCORR."""

import math

import numpy as np

from geoskel_ops.metrics.correlation import count_in_frame, count_shared
from geoskel_ops.metrics.inputs import Map, bounding_box, has_volume_shape, to_masks

MAX_SHIFT = 50


def f1_score(prediction: Map, truth: Map) -> float:
    """F1 of the exact pixel overlap, of one map or one (1, 1, D, H, W) volume. Two empty maps score 1."""
    return dice(*to_masks(prediction, truth, is_volume=has_volume_shape(prediction, truth)))


def dice(predicted: np.ndarray, true: np.ndarray) -> float:
    marked = np.count_nonzero(predicted) + np.count_nonzero(true)
    return float(2 * np.count_nonzero(predicted & true) / marked) if marked else 1.0


def m_ccorr(prediction: Map, truth: Map, *, printed: bool = False) -> float:
    """The best normalised correlation over shifts of the prediction by up to 50 pixels along each axis.

    That is what Ghanem and Anani's code and results use. With `printed`, it is divided by
    `offset_penalty`, as their paper's formula is. Two empty maps score 1.
    """
    predicted, true = to_masks(prediction, truth)
    if not (predicted.any() and true.any()):
        return float(predicted.any() == true.any())
    reach = min(MAX_SHIFT, true.shape[0] - 1), min(MAX_SHIFT, true.shape[1] - 1)
    in_frame = np.maximum(count_in_frame(predicted, reach), 1)
    best = np.max(count_shared(predicted, true, reach) / np.sqrt(in_frame * np.count_nonzero(true)))
    return float(best / offset_penalty(predicted, true) if printed else best)


def offset_penalty(predicted: np.ndarray, true: np.ndarray) -> float:
    """log2(distance between the centres of the masks' bounding boxes + 2), or 1 if either is empty."""
    if not (predicted.any() and true.any()):
        return 1.0
    return math.log2(math.dist(_box_centre(predicted), _box_centre(true)) + 2)


def _box_centre(mask: np.ndarray) -> list[float]:
    return [(span.start + span.stop) / 2 for span in bounding_box(mask)]
