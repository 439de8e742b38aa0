"""Hausdorff distances between the marked pixels of two maps or volumes."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from geoskel_ops import distance_transform
from geoskel_ops.metrics.inputs import Map, bounding_box, to_masks
from geoskel_ops.spacing import Spacing


class NearestDistances(NamedTuple):
    """From each pixel of either mask to the nearest pixel of the other."""

    from_prediction: np.ndarray
    from_truth: np.ndarray

    def hausdorff(self, percentile: float | None = None) -> float:
        if percentile is None or math.isinf(self.from_truth[0]):
            return float(max(side.max() for side in self))
        return float(max(np.percentile(side, percentile) for side in self))

    def average_hausdorff(self) -> float:
        return float(sum(side.mean() for side in self))


def hausdorff_distance(
    prediction: Map,
    truth: Map,
    percentile: float | None = None,
    spacing: Spacing = None,
    *,
    surface: bool = False,
) -> float:
    """The larger of the two directed distances, each the maximum or the given percentile (0 to 100).

    The inputs are one (H, W) map or one (D, H, W) volume each. `surface` measures between the masks'
    outlines, as MONAI does. The result is 0 if both masks are empty, and infinite if one is.
    """
    if percentile is not None and not 0 <= percentile <= 100:
        raise ValueError(f"percentile must be from 0 to 100, not {percentile}")
    return nearest_distances(prediction, truth, spacing, surface).hausdorff(percentile)


def average_hausdorff_distance(prediction: Map, truth: Map, spacing: Spacing = None, *, surface: bool = False) -> float:
    """The sum of the two mean nearest-pixel distances, which the weighted Hausdorff loss relaxes."""
    return nearest_distances(prediction, truth, spacing, surface).average_hausdorff()


def nearest_distances(prediction: Map, truth: Map, spacing: Spacing = None, surface: bool = False) -> NearestDistances:
    masks = np.stack(to_masks(prediction, truth, max_axes=3))
    occupied = [mask.any() for mask in masks]
    if not all(occupied):
        distance = np.array([math.inf if any(occupied) else 0.0])
        return NearestDistances(distance, distance)
    masks = masks[(slice(None), *bounding_box(masks[0] | masks[1]))]
    if surface:
        masks = np.stack([mask & ~ndimage.binary_erosion(mask) for mask in masks])
    to_prediction, to_truth = distance_transform(torch.from_numpy(masks[None]), spacing=spacing)[0].numpy()
    return NearestDistances(to_truth[masks[0]].astype(np.float64), to_prediction[masks[1]].astype(np.float64))
