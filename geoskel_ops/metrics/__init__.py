"""Scores for skeletons, edges, segmentations and points, as the benchmarks define them. See docs/evaluation.md."""

from geoskel_ops.metrics.distances import average_hausdorff_distance, hausdorff_distance
from geoskel_ops.metrics.overlap import f1_score, m_ccorr
from geoskel_ops.metrics.points import point_scores
from geoskel_ops.metrics.protocols import PROTOCOLS, evaluate
from geoskel_ops.metrics.segmentation import betti_numbers, segmentation_scores
from geoskel_ops.metrics.suppression import suppress_non_maxima

__all__ = [
    "PROTOCOLS",
    "average_hausdorff_distance",
    "betti_numbers",
    "evaluate",
    "f1_score",
    "hausdorff_distance",
    "m_ccorr",
    "point_scores",
    "segmentation_scores",
    "suppress_non_maxima",
]
