"""Hausdorff distances between the marked pixels of two maps or volumes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoskel_ops.metrics.inputs import Map, bounding_box, framed, has_volume_shape, to_masks
from geoskel_ops.metrics.nearest import distances_between
from geoskel_ops.spacing import Spacing, spacing_as_numbers

# Distances and files' spacings are float32, whose rounding must not carry a distance past a tolerance that equals it.
_ROUNDING = 1e-6


class NearestDistances(NamedTuple):
    """From each pixel of either mask to the nearest pixel of the other."""

    from_prediction: np.ndarray
    from_truth: np.ndarray

    def hausdorff(self, percentile: float | None = None) -> float:
        if percentile is None or math.isinf(self.from_truth[0]):
            return float(max(side.max() for side in self))
        return float(max(_percentile(side, percentile) for side in self))

    def average_hausdorff(self) -> float:
        return float(sum(side.mean() for side in self))

    def pooled_mean(self) -> float:
        return float(sum(side.sum() for side in self) / sum(map(len, self)))

    def share_within(self, tolerance: float) -> float:
        within = sum(np.count_nonzero(side <= tolerance * (1 + _ROUNDING)) for side in self)
        return float(within / sum(map(len, self)))


def hausdorff_distance(
    prediction: Map,
    truth: Map,
    percentile: float | None = None,
    spacing: Spacing = None,
    *,
    surface: bool = False,
) -> float:
    """The larger of the two directed distances, each the maximum or the given percentile (0 to 100).

    The inputs are one (H, W) map or one (D, H, W) volume each. A single slice is a volume if it has three
    spacings or the shape (1, 1, 1, H, W). `surface` measures between the masks' outlines, as MONAI does.
    The result is 0 if both masks are empty, and infinite if one is.
    """
    if percentile is not None and not 0 <= percentile <= 100:
        raise ValueError(f"percentile must be from 0 to 100, not {percentile}")
    return nearest_distances(prediction, truth, spacing, surface).hausdorff(percentile)


def average_hausdorff_distance(prediction: Map, truth: Map, spacing: Spacing = None, *, surface: bool = False) -> float:
    """The sum of the two mean nearest-pixel distances, which the weighted Hausdorff loss relaxes.

    With `surface` it is about twice MONAI's symmetric average surface distance, which is one mean over both outlines.
    """
    return nearest_distances(prediction, truth, spacing, surface).average_hausdorff()


def nearest_distances(prediction: Map, truth: Map, spacing: Spacing = None, surface: bool = False) -> NearestDistances:
    is_volume = np.shape(spacing_as_numbers(spacing))[-1:] == (3,) or has_volume_shape(prediction, truth)
    predicted, true = to_masks(prediction, truth, 3, is_volume)
    return measure_masks(predicted, true, steps_of(spacing, true.ndim)[0], surface)


def steps_of(spacing: Spacing, axes: int, samples: int = 1) -> list[list[float]]:
    """A row for each sample."""
    given = np.array(1.0 if spacing is None else spacing_as_numbers(spacing), np.float64)
    if given.shape not in ((), (axes,), (samples, axes)):
        raise ValueError(
            f"spacing must have one value for each of the {axes} axes, or a row of those for each sample, "
            f"but is {given.tolist()}"
        )
    return np.full((samples, axes), given).tolist()


def measure_masks(predicted: np.ndarray, true: np.ndarray, steps: Sequence[float], surface: bool) -> NearestDistances:
    occupied = predicted.any(), true.any()
    if not all(occupied):
        distance = np.array([math.inf if any(occupied) else 0.0])
        return NearestDistances(distance, distance)
    box = bounding_box(predicted | true)
    predicted, true = (_outline(mask[box]) if surface else mask[box].copy() for mask in (predicted, true))
    return NearestDistances(distances_between(predicted, true, steps), distances_between(true, predicted, steps))


def _percentile(values: np.ndarray, percentile: float) -> float:
    """As np.percentile, whose overhead outlasts a small map's distance transform."""
    rank, fraction = divmod((len(values) - 1) * percentile / 100, 1)
    highest = np.partition(values, int(rank))[int(rank) :]
    return highest[0] + fraction * (highest[1:].min() - highest[0]) if fraction else highest[0]


def _outline(mask: np.ndarray) -> np.ndarray:
    """The pixels that share a side with the background or the frame."""
    outline = framed(mask)
    pixels, margin = outline.ravel(), outline.strides[0]
    inner = pixels[margin:-margin]
    eroded = inner.copy()
    for stride in outline.strides:
        for start in (margin - stride, margin + stride):
            eroded &= pixels[start : start + len(inner)]
    inner ^= eroded
    return outline[(slice(1, -1),) * mask.ndim].copy()
