"""The exact distance from each pixel of one mask to the nearest of another, by the quickest of three ways."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import spatial

from geoskel_ops import distance_transform

# What each step costs, counted in pixels of the distance transform.
_LOOK, _TREE_POINT, _TREE_SEARCH, _SETTING_UP_LOOKS = 0.25, 16, 200, 200_000
# In a map or a volume, a tree's search within this many pixels is short. Further off, as inside a ring, it may look
# at every point.
_NEAR = {2: 100, 3: 12}
_WORTH_A_TREE = 40  # Fewer pixels try every target.
_NEIGHBOURHOOD = 4  # Its radius, in pixels.
_SAMPLED = 256  # Pixels that tell whether looking around pays.


def distances_between(sources: np.ndarray, targets: np.ndarray, steps: Sequence[float]) -> np.ndarray:
    """One for each pixel of `sources`, in no set order. The masks are in C order, and `targets` is not empty."""
    distances = np.zeros(np.count_nonzero(sources))
    outside = (sources > targets).ravel().nonzero()[0]
    if len(outside):
        distances[: len(outside)] = _measure(outside, targets, steps)
    return distances


def _measure(sources: np.ndarray, targets: np.ndarray, steps: Sequence[float]) -> np.ndarray:
    """From here on, `sources` are flat indices."""
    budget = targets.size - _TREE_POINT * int(np.count_nonzero(targets))
    distances = None
    if len(sources) * _TREE_SEARCH < min(budget, 2 * _SETTING_UP_LOOKS):
        distances = np.full(len(sources), math.inf)
    elif budget > _SETTING_UP_LOOKS:
        distances = _look_around(sources, targets, steps, budget)
    if distances is not None and _search_tree(distances, sources, targets, steps):
        return distances
    return distance_transform(torch.from_numpy(targets.view(np.uint8)[None, None]), spacing=steps).numpy().take(sources)


def _look_around(sources: np.ndarray, targets: np.ndarray, steps: Sequence[float], budget: int) -> np.ndarray | None:
    """Tries ever further neighbours, and leaves inf where none is a target. None if that would not pay."""
    radius = _NEIGHBOURHOOD * min(math.prod(steps) ** (1 / len(steps)), 2 * min(steps))
    reach = np.minimum(radius / np.array(steps), np.subtract(targets.shape, 1)).astype(int)
    padded = np.zeros(targets.shape + 2 * reach, bool)
    padded[tuple(map(slice, reach, reach + targets.shape, strict=True))] = targets
    points = sources + reach @ padded.strides
    for axis in range(1, targets.ndim):  # Each row or plane before a pixel has grown.
        points += sources // targets.strides[axis - 1] * (2 * reach[axis] * padded.strides[axis])
    moves = np.argwhere(np.ones(2 * reach + 1)) - reach
    lengths = np.linalg.norm(moves * steps, axis=1)
    order = lengths.argsort()[1 : np.count_nonzero(lengths < radius)]
    offsets, lengths = moves[order] @ padded.strides, lengths[order]

    sample = padded.take(points[:: len(points) // _SAMPLED or 1, None] + offsets)
    costs = np.where(sample.any(axis=1), (sample.argmax(axis=1) + 4) * _LOOK, len(offsets) * _LOOK + _TREE_SEARCH)
    if costs.mean() * len(points) > budget:
        return None
    distances, left = np.full(len(points), math.inf), np.arange(len(points))
    for length in np.unique(lengths):
        found = np.logical_or.reduce([padded.take(points + offset) for offset in offsets[lengths == length]])
        distances[left[found]] = length
        points, left = points[~found], left[~found]
        if not len(left):
            break
    return distances


def _search_tree(distances: np.ndarray, sources: np.ndarray, targets: np.ndarray, steps: Sequence[float]) -> bool:
    """Fills in the infinite distances, unless so many are long that the search could outlast the transform."""

    def positions(pixels: np.ndarray) -> np.ndarray:  # np.argwhere takes ten times as long.
        return np.stack([*map(np.multiply, np.unravel_index(pixels, targets.shape), steps, strict=True)], axis=1)

    left = np.flatnonzero(np.isinf(distances))
    if not len(left):
        return True
    points, sites = positions(sources[left]), positions(np.flatnonzero(targets))
    if len(points) < _WORTH_A_TREE:
        distances[left] = [math.sqrt(spatial.distance.cdist([point], sites, "sqeuclidean").min()) for point in points]
        return True
    tree = spatial.KDTree(sites, leafsize=32, balanced_tree=False)
    distances[left] = tree.query(points, distance_upper_bound=_NEAR[targets.ndim] * min(steps))[0]
    far = np.isinf(distances[left])
    if np.count_nonzero(far) * tree.n * _LOOK > targets.size:
        return False
    distances[left[far]] = tree.query(points[far])[0]
    return True
