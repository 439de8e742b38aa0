"""GeoSkeletonNet's whole objective (Xu, Parmar and Tu, BMVC 2019, Eq. 7)."""

from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.autograd import register_loss
from geoskel_ops.checks import check_range
from geoskel_ops.losses.base import DistanceLoss
from geoskel_ops.losses.geometric_cross_entropy import check_gamma
from geoskel_ops.losses.patch_point import check_patches
from geoskel_ops.losses.weighted_hausdorff import check_hausdorff, run_hausdorff
from geoskel_ops.spacing import Spacing

register_loss("geoskeleton_loss")


def check_weights(whd: float, ppl: float, gwc: float) -> tuple[float, float, float]:
    for name, weight in (("whd", whd), ("ppl", ppl), ("gwc", gwc)):
        check_range(name, weight, 0)
    return float(whd), float(ppl), float(gwc)


def geoskeleton_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    whd: float = 0.01,
    ppl: float = 0.01,
    gwc: float = 1.0,
    alpha: float = 4.0,
    soft_min: float | None = None,
    eps: float = 1e-6,
    patch_size: int = 32,
    threshold: float = 0.95,
    gamma: float = 0.5,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> Tensor:
    """See `GeoSkeletonLoss`."""
    return run_hausdorff(
        "geoskeleton_loss",
        prepare(input, target, mask, spacing, **options),
        soft_min if whd else None,
        *check_weights(whd, ppl, gwc),
        *check_hausdorff(alpha, soft_min, eps),
        *check_patches(patch_size, threshold),
        check_gamma(gamma),
    )


class GeoSkeletonLoss(DistanceLoss):
    """A weighted sum of three losses, on one distance transform. A term whose weight is zero is not computed.

    Args:
        whd: the weight of `WeightedHausdorffLoss(alpha, soft_min, eps)`.
        ppl: the weight of `PatchPointLoss(patch_size, threshold)`.
        gwc: the weight of `GeometricCrossEntropyLoss(gamma)`.
        spacing: the pixel's size: a number or one for each axis. At the call it may also be (B, axes).
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`.
    """

    function = staticmethod(geoskeleton_loss)

    def __init__(
        self,
        whd: float = 0.01,
        ppl: float = 0.01,
        gwc: float = 1.0,
        *,
        alpha: float = 4.0,
        soft_min: float | None = None,
        eps: float = 1e-6,
        patch_size: int = 32,
        threshold: float = 0.95,
        gamma: float = 0.5,
        spacing: Spacing = None,
        **options: Unpack[Options],
    ) -> None:
        check_weights(whd, ppl, gwc)
        check_hausdorff(alpha, soft_min, eps)
        check_patches(patch_size, threshold)
        check_gamma(gamma)
        weights = {"whd": whd, "ppl": ppl, "gwc": gwc}
        hausdorff = {"alpha": alpha, "soft_min": soft_min, "eps": eps}
        others = {"patch_size": patch_size, "threshold": threshold, "gamma": gamma}
        super().__init__(weights | hausdorff | others, spacing, **options)
