"""The size of the largest one-to-one matching between two sets of points, in linear memory."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from geoskel_ops.metrics.augmenting import FREE, grow_matching

type Pairs = tuple[np.ndarray, np.ndarray]  # Indices into the two sets.

# So that a pair exactly the radius apart stays so after its coordinates were scaled.
_ROUNDING = 1e-9
# For each point of either set: how many pairs are listed at once, and how many are kept between rounds.
_MOST_LISTED, _MOST_KEPT = 20, 40
_PROBES = 256


def count_pairs(first: np.ndarray, second: np.ndarray, radius: float) -> int:
    """Of two (M, axes) float64 arrays that are not empty.

    Where the close pairs are too many to list, a sample of them is matched. By König's theorem that matching is the
    largest unless a pair joins a point that alternating paths reach to one that they do not, so those are sampled next.
    """
    radius = min(max(radius * (1 + _ROUNDING), 1e-100), 1e100)  # The trees square it.
    # In a tree's order, neighbours are close in memory too.
    first, second = (points[_tree(points).indices] for points in sorted((first, second), key=len))
    shape, total = (len(first), len(second)), len(first) + len(second)
    mates, owners = np.full(len(first), FREE), np.full(len(second), FREE)
    rows, columns = np.arange(len(first)), np.arange(len(second))
    graph, rng = None, np.random.default_rng(0)
    while len(rows) and len(columns):
        listed = _all_pairs(first[rows], second[columns], radius, _MOST_LISTED * total)
        left, right = listed or _some_pairs(first[rows], second[columns], radius, rng)
        if not len(left):
            break
        is_whole = listed is not None and graph is None
        added = _as_graph(rows[left], columns[right], shape)
        if graph is not None:
            drift = second[owners == FREE].mean(axis=0) - first[mates == FREE].mean(axis=0)
            added += graph + _as_graph(*_long_pairs(first, second, radius, drift, rng), shape)
        graph = added
        reached_by = grow_matching(graph, mates, owners, rng)
        if is_whole:
            break
        is_reached = reached_by >= 0
        rows, columns = np.flatnonzero((mates == FREE) | is_reached[mates]), np.flatnonzero(~is_reached)
        if graph.nnz > _MOST_KEPT * total:  # The paths stay, so that each round matches or reaches more.
            graph.data = rng.integers(2, size=graph.nnz, dtype=bool)
            graph = graph + _as_graph(reached_by[is_reached], np.flatnonzero(is_reached), shape)
    return int(np.count_nonzero(mates != FREE))


def _all_pairs(first: np.ndarray, second: np.ndarray, radius: float, most: int) -> Pairs | None:
    """None if there are more than `most`."""
    ours, theirs = _tree(first), _tree(second)
    if len(first) * len(second) > max(most, _PROBES**2):
        # Counting a great many pairs is slow, so a few points are asked first.
        neighbours = theirs.query_ball_point(first[:: len(first) // _PROBES or 1], radius, return_length=True)
        if neighbours.mean() * len(first) > most or ours.count_neighbors(theirs, radius) > most:
            return None
    pairs = ours.sparse_distance_matrix(theirs, radius, output_type="ndarray")
    return pairs["i"], pairs["j"]


def _some_pairs(first: np.ndarray, second: np.ndarray, radius: float, rng: np.random.Generator) -> Pairs:
    """Pairs of all lengths, and none only if there are none: the nearest neighbours within ever smaller random groups.

    A further coordinate holds the groups apart.
    """
    lefts, rights, groups = [], [], 1
    while groups <= max(len(first), len(second)):
        ours, theirs = (np.c_[each, rng.permutation(len(each)) % groups * 2 * radius] for each in (first, second))
        forth, back = _nearest(ours, theirs, radius), _nearest(theirs, ours, radius)
        lefts += [forth[0], back[1]]
        rights += [forth[1], back[0]]
        if not len(forth[0]):
            break
        groups *= 8
    return np.concatenate(lefts), np.concatenate(rights)


def _long_pairs(
    first: np.ndarray, second: np.ndarray, radius: float, drift: np.ndarray, rng: np.random.Generator
) -> Pairs:
    """Pairs nearly the radius long, roughly along `drift`. Displaced sets need these, and a sample holds few."""
    scatter = rng.normal(size=first.shape) * rng.random((len(first), 1)) ** 2 / 2
    steps = drift / (np.linalg.norm(drift) or 1) + scatter
    steps *= radius / np.linalg.norm(steps, axis=1, keepdims=True)
    left, right = _nearest(first + steps, second, radius / 2, count=8)
    is_close = np.linalg.norm(first[left] - second[right], axis=1) <= radius
    return left[is_close], right[is_close]


def _nearest(points: np.ndarray, others: np.ndarray, radius: float, count: int = 2) -> Pairs:
    """Each point with the nearest places among `others`. A tree cannot split coincident points, so it gets one."""
    order = np.lexsort(others.T)
    distinct = order[np.r_[True, np.diff(others[order], axis=0).any(axis=1)]]
    by_group = np.argsort(points[:, -1], kind="stable")
    distances, nearest = _tree(others[distinct]).query(points[by_group], count, distance_upper_bound=radius)
    is_close = np.isfinite(distances)
    return by_group[is_close.nonzero()[0]], distinct[nearest[is_close]]


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False)


def _as_graph(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), bool), (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)
