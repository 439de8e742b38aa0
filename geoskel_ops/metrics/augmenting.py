"""Grows a matching in a bipartite graph until it is the largest.

Each step searches from all free nodes at once, and flips one path in each tree that reaches a free node, whatever its
length. SciPy's matching and flow take only the shortest paths at each step, and on crowded points need many more.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

FREE = -1
_GUESSES = 16


def grow_matching(graph: csr_array, mates: np.ndarray, owners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Updates `mates`, each row's column, and `owners`, each column's row.

    Returns, for each column, the row through which an alternating path from a free row reaches it, or a number below 0.
    """
    _guess(graph, mates, owners, rng)
    from_rows, from_columns = _Search(graph, mates, owners), None
    while from_rows.flip_paths(rng):
        # A few trees may wall in the others. Seen from the other side, they seldom do.
        from_columns = from_columns or _Search(graph.T.tocsr(), owners, mates)
        from_columns.flip_paths(rng)
    return from_rows.reached_by


def _guess(graph: csr_array, mates: np.ndarray, owners: np.ndarray, rng: np.random.Generator) -> None:
    """Free rows take a column at random, if it is free."""
    degrees = np.diff(graph.indptr)
    for _ in range(_GUESSES):
        rows = np.flatnonzero((mates == FREE) & (degrees > 0))
        columns = graph.indices[graph.indptr[rows] + rng.integers(degrees[rows])]
        is_free = owners[columns] == FREE
        if not is_free.any():
            return
        rows, columns = rows[is_free], columns[is_free]
        owners[columns] = rows
        won = owners[columns] == rows
        mates[rows[won]] = columns[won]


class _Search:
    """A directed graph of the rows, the columns and a root. Only the last two's edges change with the matching."""

    def __init__(self, graph: csr_array, mates: np.ndarray, owners: np.ndarray) -> None:
        self.mates, self.owners = mates, owners
        rows, columns = graph.shape
        self.root = rows + columns
        heads = np.concatenate([graph.indices + rows, np.zeros(self.root, int)], dtype=np.int32)
        starts = np.concatenate([graph.indptr, graph.nnz + 1 + np.arange(columns), [len(heads)]], dtype=np.int32)
        self.graph = csr_array((np.ones(len(heads)), heads, starts), shape=(self.root + 1, self.root + 1))

    def flip_paths(self, rng: np.random.Generator) -> bool:
        """Whether there were any."""
        mates, owners, rows = self.mates, self.owners, len(self.mates)
        free_rows = rng.permutation(np.flatnonzero(mates == FREE))
        # A column leads to its owner, and the root to the free rows. Spare edges lead back to the root.
        heads = np.concatenate([owners, free_rows, np.full(rows - len(free_rows), FREE)])
        self.graph.indices[-self.root :] = np.where(heads == FREE, self.root, heads)
        self.reached_by = reached_by = csgraph.breadth_first_order(self.graph, self.root)[1][rows:-1]
        ends = np.flatnonzero((owners == FREE) & (reached_by >= 0))
        if not len(ends):
            return False
        # Each row's tree, by doubling the steps towards its free row.
        trees = np.where((mates != FREE) & (reached_by[mates] >= 0), reached_by[mates], np.arange(rows))
        while ((further := trees[trees]) != trees).any():
            trees = further
        ends = rng.permutation(ends)
        columns = ends[np.unique(trees[reached_by[ends]], return_index=True)[1]]
        while len(columns):
            takers = reached_by[columns]
            given_up = mates[takers]
            mates[takers], owners[columns] = columns, takers
            columns = given_up[given_up != FREE]
        return True
