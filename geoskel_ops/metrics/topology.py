"""Counts a mask's pieces, loops and cavities, from the runs of pixels along its rows."""

import itertools

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from geoskel_ops.metrics.inputs import bounding_box, framed

# With a run's end in more than one pixel of this many, labelling the pixels takes less time and memory.
_NOISY = 8


def count_betti(mask: np.ndarray) -> list[int]:
    """Pixels that share a corner are joined; those of the background must share a side."""
    if not mask.any():
        return [0] * mask.ndim
    mask = framed(mask[bounding_box(mask)])
    pixels, strides = mask.ravel(), mask.strides[:-1]
    changes = pixels[1:] != pixels[:-1]
    is_noisy = np.count_nonzero(changes) * _NOISY > mask.size
    ends = None if is_noisy else np.flatnonzero(changes)
    pieces = _count_pieces(mask, ends)
    euler = _euler_number(pixels, strides)
    if mask.ndim == 2:
        return [pieces, pieces - euler]
    cavities = _count_cavities(mask, ends)
    return [pieces, pieces + cavities - euler, cavities]


def _euler_number(pixels: np.ndarray, strides: tuple[int, ...]) -> int:
    """That of the seams between slices, less that of the slices. A row's is its number of runs."""
    if not strides:
        return int(np.count_nonzero(pixels[1:] > pixels[:-1]))
    seams = pixels[strides[0] :] | pixels[: -strides[0]]
    return _euler_number(seams, strides[1:]) - _euler_number(pixels, strides[1:])


def _count_pieces(mask: np.ndarray, ends: np.ndarray | None) -> int:
    if ends is None:
        return ndimage.label(mask, np.ones((3,) * mask.ndim))[1]
    steps = itertools.product(*((-stride, 0, stride) for stride in mask.strides[:-1]))
    later_rows = [offset for offset in map(sum, steps) if offset > 0]
    return _count_groups(ends[::2].copy(), ends[1::2].copy(), later_rows, reach=1)


def _count_cavities(mask: np.ndarray, ends: np.ndarray | None) -> int:
    """The frame makes all of the outside one group."""
    if ends is None:
        return ndimage.label(~mask)[1] - 1
    starts, stops = np.append(-mask.size, ends[1::2]), np.append(ends[::2], 2 * mask.size)
    return _count_groups(starts, stops, list(mask.strides[:-1]), reach=0) - 1


def _count_groups(starts: np.ndarray, stops: np.ndarray, offsets: list[int], reach: int) -> int:
    """Two runs are joined if one, moved by an offset and lengthened by `reach` at both ends, overlaps the other."""
    shifts = np.array(offsets)[:, None]
    first = stops.searchsorted(starts + (shifts - reach), "right").T.ravel()
    counts = starts.searchsorted(stops + (shifts + reach)).T.ravel() - first
    bounds = np.zeros(len(counts) + 1, np.int32)  # SciPy would narrow a wider type, at a cost.
    counts.cumsum(out=bounds[1:])
    neighbours = (np.arange(bounds[-1]) + (first - bounds[:-1]).repeat(counts)).astype(np.int32)
    graph = sparse.csr_array((np.ones(bounds[-1]), neighbours, bounds[:: len(offsets)].copy()), (len(starts),) * 2)
    return connected_components(graph, directed=False, return_labels=False)
