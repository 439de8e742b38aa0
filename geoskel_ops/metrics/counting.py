"""Counts one image's matched pixels at each threshold."""

import math

import _geoskel_matching as matching
import numpy as np
import torch

from .. import thin
from .curves import Counts
from .inputs import Map, require_same_size, to_label, to_probabilities
from .suppression import suppress_non_maxima


def count_matches(
    prediction: Map, truth: Map, thresholds: np.ndarray, *, skeleton: bool, tolerance: float, suppress: bool
) -> Counts:
    """`truth` is (H, W) or (annotators, H, W). `skeleton` adds the steps that BSDS's protocol lacks."""
    strength = to_probabilities(prediction)
    annotations = to_label(truth, max_axes=3)
    require_same_size(strength.shape, annotations.shape[-2:])
    annotations = annotations.reshape(-1, *strength.shape)
    if skeleton:
        strength = strength / (strength.max() or 1)
        annotations = _thin(annotations)
    if suppress:
        strength = suppress_non_maxima(strength)

    truths = [matching.PixelSet(annotation) for annotation in annotations]
    radius = tolerance * math.hypot(*strength.shape)
    counts = np.zeros((len(thresholds), len(Counts._fields)), np.int64)
    previous_area = None
    # In the map's precision, so that a grey level of 51/255 reaches the threshold 0.2.
    for row, threshold in enumerate(thresholds.astype(strength.dtype)):
        mask = strength >= threshold
        area = np.count_nonzero(mask)
        if area == previous_area:  # The masks are nested, so this is the same mask again.
            counts[row] = counts[row - 1]
        else:
            counts[row] = _count(matching.PixelSet(_thin(mask), drop_isolated=skeleton), truths, radius)
        previous_area = area
    return Counts(*counts.T)


def _thin(masks: np.ndarray) -> np.ndarray:
    return thin(torch.from_numpy(masks)).numpy()


def _count(predicted: matching.PixelSet, truths: list[matching.PixelSet], radius: float) -> tuple[int, ...]:
    # Which pixels are matched, and not just how many, matters only when annotators are pooled.
    matched = np.array([matching.match(predicted, truth, radius, len(truths) > 1) for truth in truths]) >= 0
    true = sum(map(len, truths))
    return np.count_nonzero(matched), true, np.count_nonzero(matched.any(axis=0)), len(predicted)
