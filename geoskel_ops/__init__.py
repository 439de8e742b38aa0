"""Geometry-aware losses for PyTorch, on hand-written CUDA and CPU kernels."""

import importlib
from types import ModuleType

from geoskel_ops import functional, reference
from geoskel_ops.distance import distance_transform
from geoskel_ops.losses.boundary import BoundaryLoss
from geoskel_ops.losses.geometric_cross_entropy import GeometricCrossEntropyLoss
from geoskel_ops.losses.geoskeleton import GeoSkeletonLoss
from geoskel_ops.losses.hausdorff_dt import HausdorffDTLoss
from geoskel_ops.losses.patch_point import PatchPointLoss
from geoskel_ops.losses.skeleton_recall import SkeletonRecallLoss
from geoskel_ops.losses.soft_cldice import SoftClDiceLoss
from geoskel_ops.losses.weighted_hausdorff import WeightedHausdorffLoss
from geoskel_ops.peaks import find_points
from geoskel_ops.thinning import thin

__all__ = [
    "BoundaryLoss",
    "GeoSkeletonLoss",
    "GeometricCrossEntropyLoss",
    "HausdorffDTLoss",
    "PatchPointLoss",
    "SkeletonRecallLoss",
    "SoftClDiceLoss",
    "WeightedHausdorffLoss",
    "distance_transform",
    "find_points",
    "functional",
    "reference",
    "thin",
]


def __getattr__(name: str) -> ModuleType:
    # The metrics load SciPy, so they wait until they are asked for.
    if name == "metrics":
        return importlib.import_module("geoskel_ops.metrics")
    raise AttributeError(f"module 'geoskel_ops' has no attribute {name!r}")
