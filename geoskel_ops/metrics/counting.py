"""Counts one image's matched pixels at each threshold."""

import math

import numpy as np
import torch

from geoskel_ops import thin
from geoskel_ops.metrics.curves import Counts
from geoskel_ops.metrics.inputs import Map, require_same_size, to_label, to_probabilities
from geoskel_ops.metrics.suppression import suppress_non_maxima


def count_matches(
    prediction: Map, truth: Map, thresholds: np.ndarray, *, skeleton: bool, tolerance: float, suppress: bool
) -> Counts:
    """`truth` is (H, W) or (annotators, H, W). `skeleton` adds the steps that BSDS's protocol lacks."""
    # The matcher is the one binary that is tied to a Python version. All else runs from a wheel built for another.
    import _geoskel_matching as matching

    strength = to_probabilities(prediction)
    annotations = to_label(truth, max_axes=3)
    require_same_size(strength.shape, annotations.shape[-2:])
    annotations = annotations.reshape(-1, *strength.shape).view(np.uint8) != 0  # The matcher needs bytes of 0 and 1.
    if skeleton:
        strength = strength / (strength.max() or 1)
        annotations = thin_mask(annotations)
    if suppress:
        strength = suppress_non_maxima(strength)

    truths = [matching.PixelSet(annotation) for annotation in annotations]
    radius = tolerance * math.hypot(*strength.shape)
    counts = np.zeros((len(thresholds), len(Counts._fields)), np.int64)
    previous_area = None
    for row, threshold in enumerate(_to_float32(thresholds)):
        mask = strength >= threshold
        area = np.count_nonzero(mask)
        if area == previous_area:  # The masks are nested, so this is the same mask again.
            counts[row] = counts[row - 1]
        else:
            predicted = matching.PixelSet(thin_mask(mask), drop_isolated=skeleton)
            # Which pixels are matched, and not just how many, matters only when annotators are pooled.
            matched = np.array([matching.match(predicted, each, radius, len(truths) > 1) for each in truths]) >= 0
            matched_true, matched_predicted = np.count_nonzero(matched), np.count_nonzero(matched.any(axis=0))
            counts[row] = matched_true, sum(map(len, truths)), matched_predicted, len(predicted)
        previous_area = area
    return Counts(*counts.T)


def _to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Thresholds that split 8-bit grey levels exactly as the official evaluators' float64 comparison does.

    Their second threshold of five is one rounding step above 85/255, and the published scores show it.
    """
    nearest_grey = np.rint(thresholds * 255) / 255
    next_after_grey = np.nextafter(nearest_grey.astype(np.float32), np.float32(2))
    rounded = thresholds.astype(np.float32)
    return np.where(thresholds > nearest_grey, np.maximum(rounded, next_after_grey), rounded)


def thin_mask(masks: np.ndarray) -> np.ndarray:
    return thin(torch.from_numpy(masks)).numpy()
