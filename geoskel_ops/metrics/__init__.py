"""Scores for skeletons and edges, as the field's benchmarks define them. See docs/evaluation.md."""

from .distances import average_hausdorff_distance, hausdorff_distance
from .overlap import f1_score, m_ccorr
from .protocols import PROTOCOLS, evaluate
from .suppression import suppress_non_maxima

__all__ = [
    "PROTOCOLS",
    "average_hausdorff_distance",
    "evaluate",
    "f1_score",
    "hausdorff_distance",
    "m_ccorr",
    "suppress_non_maxima",
]
