"""Objects as points: the peaks of a map of probabilities.

SciPy is imported where it is used, so that importing the losses does not load it.
"""

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from geoskel_ops.checks import check_maps, check_range

MAX_SIGMA = 100
_OUTSIDE = -1  # Lower than any probability.
# Close pairs are listed only while a point shares its cell with no more than this many, on average.
_MOST_CROWDED = 8
_FEW_POINTS = 64  # Up to here, comparing all pairs is quicker than building a tree.
_CACHED = 2**15  # Pixels that are smoothed together.


def find_points(
    probabilities: Tensor, *, threshold: float = 0.5, min_distance: float = 3.0, sigma: float = 0.0
) -> list[Tensor]:
    """The local maxima of each map, the strongest first, to a fraction of a pixel.

    A flat top is one peak, at its centre, and peaks on the border count. The work is done on the host.

    Args:
        probabilities: (H, W), (B, H, W), (B, C, H, W) or (B, C, D, H, W), from 0 to 1.
        threshold: a peak must be higher than this, after smoothing.
        min_distance: a peak is dropped if an accepted one lies within this many pixels, inclusive. Peaks are accepted
            by height, and ties in memory order.
        sigma: of a Gaussian that first smooths the map, in pixels. The map is mirrored at its border.

    Returns:
        An (M, axes) tensor in array order for each map, on the input's device: float32, or float64 for float64 maps.
    """
    axes = check_maps("probabilities", probabilities)
    check_range("threshold", threshold, 0, 1)
    check_range("min_distance", min_distance, 0)
    check_range("sigma", sigma, 0, MAX_SIGMA)
    if probabilities.is_complex():
        raise ValueError(f"probabilities must be real numbers, but has dtype {probabilities.dtype}")
    dtype = torch.float64 if probabilities.dtype == torch.float64 else torch.float32
    # As in the losses: resizing leaves probabilities slightly out of range.
    rounding = max(torch.finfo(probabilities.dtype if probabilities.is_floating_point() else dtype).eps, 1e-5)
    maps = probabilities.detach().cpu()
    found = []
    for index in np.ndindex(*maps.shape[:-axes]):
        values = maps[index].to(dtype).numpy()
        _check_probabilities(values, rounding)
        peaks = _peaks(_smoothed(values, float(sigma)), float(threshold))
        found.append(torch.from_numpy(_spread_out(peaks, float(min_distance))).to(dtype).to(probabilities.device))
    return found


def _check_probabilities(values: np.ndarray, rounding: float) -> None:
    low, high = values.min(), values.max()
    if np.isnan(low):
        raise ValueError("probabilities holds NaN")
    if low < -rounding or high > 1 + rounding:
        raise ValueError(
            f"probabilities must lie from 0 to 1, but a map spans {low!s} to {high!s}; pass the sigmoid or softmax of "
            "logits, or .clamp(0, 1) of a regressed heat map"
        )


def _smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    """As SciPy's `gaussian_filter`, but faster. Every pixel is rounded alike, so flat and symmetric tops stay so."""
    reach = int(4 * sigma + 0.5)
    if not reach:
        return values
    weights = np.exp(-0.5 * (np.arange(reach + 1) / sigma) ** 2)
    weights = (weights / (2 * weights.sum() - 1)).astype(values.dtype)
    for axis in range(values.ndim):
        mirrored = np.pad(values, [(reach * (each == axis),) * 2 for each in range(values.ndim)], "symmetric")
        levels, stride = mirrored.ravel(), math.prod(values.shape[axis + 1 :])
        sums = np.empty_like(levels)
        for start in range(reach * stride, len(levels) - reach * stride, _CACHED):
            stop = min(start + _CACHED, len(levels) - reach * stride)
            total = np.multiply(levels[start:stop], weights[0], out=sums[start:stop])
            for tap, weight in enumerate(weights[1:], 1):
                step = tap * stride
                term = levels[start - step : stop - step] + levels[start + step : stop + step]
                term *= weight
                total += term
        values = sums.reshape(mirrored.shape)[(slice(None),) * axis + (slice(reach, -reach),)]
    return values


def _peaks(values: np.ndarray, threshold: float) -> np.ndarray:
    """(M, axes) float64, the highest first.

    The map is framed and flattened, so that each neighbour of a pixel is a fixed step away.
    """
    framed = np.full([side + 2 for side in values.shape], _OUTSIDE, values.dtype)
    framed[(slice(1, -1),) * values.ndim] = values
    levels, strides = framed.ravel(), [stride // framed.itemsize for stride in framed.strides]
    is_top = (levels > threshold) & (levels == _highest_around(levels, strides))
    # Tops are handled as runs along the last axis, of which even a constant map has few.
    changes = np.flatnonzero(is_top[1:] != is_top[:-1]) + 1
    starts, lengths = changes[::2], changes[1::2] - changes[::2]
    centres = np.stack(np.unravel_index(starts, framed.shape), axis=1) - 1.0
    centres[:, -1] += (lengths - 1) / 2
    steps = [sum(parts) for parts in itertools.product(*((-stride, 0, stride) for stride in strides)) if any(parts)]
    heights = levels[starts]
    is_flat = np.logical_or.reduce([levels[starts + step] == heights for step in steps])
    centres[~is_flat] += _vertex_offsets(levels, starts[~is_flat], strides)
    if is_flat.any():
        # A flat stretch that goes on to a pixel with a higher neighbour is a shoulder.
        goes_on = is_top & (levels == _highest_around(np.where(is_top, _OUTSIDE, levels), strides))
        patch = _patches(is_top, starts, steps)
        is_shoulder = np.bincount(patch, np.logical_or.reduceat(goes_on, starts)) > 0
        sums = np.stack([np.bincount(patch, column * lengths) for column in centres.T], axis=1)
        first_runs = np.sort(np.unique(patch, return_index=True)[1][~is_shoulder])
        centres, heights = (sums / np.bincount(patch, lengths)[:, None])[patch[first_runs]], heights[first_runs]
    return centres[np.argsort(-heights, kind="stable")]


def _highest_around(levels: np.ndarray, strides: list[int]) -> np.ndarray:
    """The maximum over each pixel and its neighbours. It means nothing on the frame."""
    for stride in strides:
        pairs = np.maximum(levels[:-stride], levels[stride:])
        levels = np.empty_like(levels)
        levels[:stride] = levels[-stride:] = _OUTSIDE
        np.maximum(pairs[:-stride], pairs[stride:], out=levels[stride:-stride])
    return levels


def _vertex_offsets(levels: np.ndarray, peaks: np.ndarray, strides: list[int]) -> np.ndarray:
    """Along each axis, to the top of the parabola through a peak and its two neighbours, if it has both."""
    before, after = levels[peaks[:, None] - strides], levels[peaks[:, None] + strides]
    height = levels[peaks, None].astype(np.float64)
    rise, fall = height - before, height - after
    return np.where((before == _OUTSIDE) | (after == _OUTSIDE), 0, (rise - fall) / (rise + fall) / 2)


def _patches(is_top: np.ndarray, starts: np.ndarray, steps: list[int]) -> np.ndarray:
    """Numbers each run by its connected patch. Where two runs touch, one does so with its first pixel."""
    from scipy.sparse import coo_array, csgraph

    touching = [np.flatnonzero(is_top[starts + step]) for step in steps]
    touched = np.concatenate([starts[runs] + step for runs, step in zip(touching, steps, strict=True)])
    links = np.concatenate(touching), np.searchsorted(starts, touched, side="right") - 1
    graph = coo_array((np.ones(len(touched), bool), links), shape=(len(starts), len(starts)))
    return csgraph.connected_components(graph, directed=False)[1]


def _spread_out(points: np.ndarray, distance: float) -> np.ndarray:
    """Keeps each point, in order, unless one already kept lies within `distance`."""
    from scipy.spatial import KDTree

    if len(points) <= _FEW_POINTS:
        is_close = np.linalg.norm(points[:, None] - points, axis=-1) <= distance
        return _without_later(points, np.argwhere(np.triu(is_close, 1)))
    cells = (points // max(distance, 1)).astype(np.int64)
    crowds = np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1), return_counts=True)[1]
    if crowds @ crowds > _MOST_CROWDED * len(points):
        # The close pairs could number the square of the points. What the first half keeps thins out the second.
        first, second = np.array_split(points, 2)
        kept = _spread_out(first, distance)
        is_free = KDTree(kept).query(second, distance_upper_bound=distance + 1)[0] > distance
        return np.concatenate([kept, _spread_out(second[is_free], distance)])
    return _without_later(points, KDTree(points, balanced_tree=False).query_pairs(distance, output_type="ndarray"))


def _without_later(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Drops the later point of each pair whose earlier one stays."""
    is_kept = [True] * len(points)
    for earlier, later in zip(*pairs[np.argsort(pairs[:, 0])].T.tolist(), strict=True):
        if is_kept[earlier]:
            is_kept[later] = False
    return points[is_kept]
