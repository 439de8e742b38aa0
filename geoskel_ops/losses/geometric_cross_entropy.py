"""The geometrically weighted cross-entropy (Xu, Parmar and Tu, BMVC 2019)."""

from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.autograd import register_loss, run_loss
from geoskel_ops.checks import check_range
from geoskel_ops.losses.base import DistanceLoss
from geoskel_ops.spacing import Spacing

register_loss("geometric_cross_entropy_loss")


def check_gamma(gamma: float) -> float:
    check_range("gamma", gamma, 0)
    return float(gamma)


def geometric_cross_entropy_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    gamma: float = 0.5,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> Tensor:
    """See `GeometricCrossEntropyLoss`."""
    return run_loss(
        "geometric_cross_entropy_loss", prepare(input, target, mask, spacing, **options), check_gamma(gamma)
    )


class GeometricCrossEntropyLoss(DistanceLoss):
    """Class-balanced cross-entropy, summed over a map, in which a false positive costs more the farther out it is.

    Args:
        gamma: the power of the distance to the target. 0 gives HED's balanced cross-entropy.
        spacing: the pixel's size: a number or one for each axis. At the call it may also be (B, axes).
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`.
    """

    function = staticmethod(geometric_cross_entropy_loss)

    def __init__(self, gamma: float = 0.5, *, spacing: Spacing = None, **options: Unpack[Options]) -> None:
        check_gamma(gamma)
        super().__init__({"gamma": gamma}, spacing, **options)
