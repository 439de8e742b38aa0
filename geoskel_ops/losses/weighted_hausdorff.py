"""The weighted Hausdorff distance (Ribera et al., CVPR 2019; Xu, Parmar and Tu, BMVC 2019)."""

import math
from numbers import Real
from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Call, Options, Target, prepare
from geoskel_ops.autograd import register_loss, run_loss
from geoskel_ops.checks import check_range
from geoskel_ops.losses.base import DistanceLoss
from geoskel_ops.spacing import Spacing

register_loss("weighted_hausdorff_loss")


def check_hausdorff(alpha: float, soft_min: float | None, eps: float) -> tuple[float, float, float]:
    """Returns the three as the ops take them."""
    check_range("alpha", alpha, 0, above=True)
    check_range("eps", eps, 1e-15)
    if soft_min is not None and not (isinstance(soft_min, (float, int, Real)) and soft_min < 0):
        raise ValueError(f"soft_min must be None or a negative exponent, such as -1, but is {soft_min!r}")
    return float(alpha), 0.0 if soft_min is None else float(soft_min), float(eps)


def run_hausdorff(name: str, call: Call, soft_min: float | None, *own: float) -> Tensor:
    """A very flat or very steep mean magnifies float32's rounding, so it is computed in float64."""
    if soft_min is not None and soft_min != -math.inf and not -100 <= soft_min <= -0.1:
        call = call._replace(in_float64=True)
    return run_loss(name, call, *own)


def weighted_hausdorff_loss(
    input: Tensor,
    target: Target,
    mask: Tensor | None = None,
    *,
    alpha: float = 4.0,
    soft_min: float | None = None,
    eps: float = 1e-6,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> Tensor:
    """See `WeightedHausdorffLoss`."""
    own = check_hausdorff(alpha, soft_min, eps)
    call = prepare(input, target, mask, spacing, True, **options)
    return run_hausdorff("weighted_hausdorff_loss", call, soft_min, 1.0, 1.0, *own)


def weighted_hausdorff_terms(
    input: Tensor,
    target: Target,
    mask: Tensor | None = None,
    *,
    alpha: float = 4.0,
    soft_min: float | None = None,
    eps: float = 1e-6,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> tuple[Tensor, Tensor]:
    """See `WeightedHausdorffLoss.terms`."""
    own = check_hausdorff(alpha, soft_min, eps)
    call = prepare(input, target, mask, spacing, True, **options)
    first = run_loss("weighted_hausdorff_loss", call, 1.0, 0.0, *own)
    return first, run_hausdorff("weighted_hausdorff_loss", call, soft_min, 0.0, 1.0, *own)


class WeightedHausdorffLoss(DistanceLoss):
    """How far the prediction lies from the target, plus how far the target lies from the prediction.

    The target is a mask, a class map, or a list with one (M, axes) tensor of points for each map, in pixels and in
    array order. Against an empty target the loss is the diagonal times the mean probability.

    Args:
        alpha: the power of p in GeoSkeletonNet's second term. A soft minimum does not use it.
        soft_min: None for GeoSkeletonNet's second term, which is almost flat once p > 0.032, so that a net trained on
            it alone gives small probabilities. A negative exponent, usually -9 or -1, gives Ribera et al.'s.
        eps: keeps divisors and costs above zero.
        spacing: the pixel's size: a number or one for each axis. At the call it may also be (B, axes).
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`.
    """

    function = staticmethod(weighted_hausdorff_loss)

    def __init__(
        self,
        alpha: float = 4.0,
        soft_min: float | None = None,
        eps: float = 1e-6,
        *,
        spacing: Spacing = None,
        **options: Unpack[Options],
    ) -> None:
        check_hausdorff(alpha, soft_min, eps)
        super().__init__({"alpha": alpha, "soft_min": soft_min, "eps": eps}, spacing, **options)

    def terms(
        self, input: Tensor, target: Target, mask: Tensor | None = None, spacing: Spacing = None
    ) -> tuple[Tensor, Tensor]:
        """The two terms, each with its gradient: the first punishes false positives and the second misses."""
        return weighted_hausdorff_terms(input, target, mask, **self.keywords(spacing))
