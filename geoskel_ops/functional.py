"""The losses as functions."""

from geoskel_ops.distance import distance_transform
from geoskel_ops.losses.boundary import boundary_loss
from geoskel_ops.losses.geometric_cross_entropy import geometric_cross_entropy_loss
from geoskel_ops.losses.geoskeleton import geoskeleton_loss
from geoskel_ops.losses.hausdorff_dt import hausdorff_dt_loss
from geoskel_ops.losses.patch_point import patch_point_loss
from geoskel_ops.losses.skeleton_recall import skeleton_recall_loss
from geoskel_ops.losses.soft_cldice import soft_cldice_loss
from geoskel_ops.losses.weighted_hausdorff import weighted_hausdorff_loss, weighted_hausdorff_terms
from geoskel_ops.peaks import find_points
from geoskel_ops.thinning import thin

__all__ = [
    "boundary_loss",
    "distance_transform",
    "find_points",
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
