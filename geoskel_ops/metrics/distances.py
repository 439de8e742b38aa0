"""Hausdorff distances between the marked pixels of two maps or volumes."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, spatial

from geoskel_ops import distance_transform
from geoskel_ops.metrics.inputs import Map, bounding_box, has_volume_shape, to_masks
from geoskel_ops.spacing import Spacing, spacing_as_numbers

# With fewer marked pixels than one in this many, k-d trees are faster than the distance transform.
_SPARSE = 200
# A search within this many pixels is always short. Further off, as inside a ring, it may visit every point.
_NEAR = 100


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
    given = np.array(1.0 if spacing is None else spacing_as_numbers(spacing), np.float64)
    is_volume = given.shape[-1:] == (3,) or has_volume_shape(prediction, truth)
    masks = to_masks(prediction, truth, 3, is_volume)
    steps = _steps(given, masks[0].ndim)
    occupied = [mask.any() for mask in masks]
    if not all(occupied):
        distance = np.array([math.inf if any(occupied) else 0.0])
        return NearestDistances(distance, distance)
    box = bounding_box(masks[0] | masks[1])
    predicted, true = (_outline(mask[box]) if surface else mask[box] for mask in masks)
    is_sparse = (np.count_nonzero(predicted) + np.count_nonzero(true)) * _SPARSE < true.size
    searched = _search_trees(predicted, true, steps) if is_sparse else None
    return searched or _read_transforms(predicted, true, steps)


def _steps(spacing: np.ndarray, axes: int) -> list[float]:
    if spacing.ndim == 0:
        return [spacing.item()] * axes
    if spacing.shape not in ((axes,), (1, axes)):
        raise ValueError(f"spacing must have one value for each of the {axes} axes, but is {spacing.tolist()}")
    return spacing.ravel().tolist()


def _outline(mask: np.ndarray) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask)


def _search_trees(predicted: np.ndarray, true: np.ndarray, steps: list[float]) -> NearestDistances | None:
    """None if so many pixels lie far from the other mask that the search could outlast the transform."""
    # np.argwhere takes ten times as long.
    points = [np.transpose(np.unravel_index(np.flatnonzero(mask), mask.shape)) * steps for mask in (predicted, true)]
    sides = []
    for sources, targets in (points, points[::-1]):
        tree = spatial.KDTree(targets)
        distances = tree.query(sources, distance_upper_bound=_NEAR * min(steps))[0]
        far = np.isinf(distances)
        if np.count_nonzero(far) * len(targets) > true.size:
            return None
        distances[far] = tree.query(sources[far])[0]
        sides.append(distances)
    return NearestDistances(*sides)


def _read_transforms(predicted: np.ndarray, true: np.ndarray, steps: list[float]) -> NearestDistances:
    masks = torch.from_numpy(np.array([[predicted, true]]).view(np.uint8))
    to_prediction, to_truth = distance_transform(masks, spacing=steps).numpy()[0]
    return NearestDistances(to_truth[predicted].astype(np.float64), to_prediction[true].astype(np.float64))
