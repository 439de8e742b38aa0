"""The largest one-to-one matching between two sets of points."""

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.spatial import KDTree


def count_pairs(found: np.ndarray, true: np.ndarray, radius: float) -> int:
    if not len(found) or not len(true):
        return 0
    close = KDTree(found).sparse_distance_matrix(KDTree(true), radius * (1 + 1e-9), output_type="ndarray")
    graph = csr_array((np.ones(len(close), bool), (close["i"], close["j"])), shape=(len(found), len(true)))
    return int(np.count_nonzero(csgraph.maximum_bipartite_matching(graph) >= 0))
