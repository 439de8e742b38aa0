"""Each loss in plain PyTorch, with its function's signature: slow and dense, to be read and compared with."""

from geoskel_ops.reference.cldice import soft_cldice_loss
from geoskel_ops.reference.distance import boundary_loss, distance_transform, hausdorff_dt_loss
from geoskel_ops.reference.geoskeleton import (
    geometric_cross_entropy_loss,
    geoskeleton_loss,
    patch_point_loss,
    weighted_hausdorff_loss,
    weighted_hausdorff_terms,
)
from geoskel_ops.reference.skeletons import skeleton_recall_loss, thin

__all__ = [
    "boundary_loss",
    "distance_transform",
    "geometric_cross_entropy_loss",
    "geoskeleton_loss",
    "hausdorff_dt_loss",
    "patch_point_loss",
    "skeleton_recall_loss",
    "soft_cldice_loss",
    "thin",
    "weighted_hausdorff_loss",
    "weighted_hausdorff_terms",
]
