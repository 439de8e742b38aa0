"""The distance-transform Hausdorff loss (Karimi and Salcudean, IEEE TMI 2020)."""

from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.autograd import register_loss, run_loss
from geoskel_ops.checks import check_range
from geoskel_ops.losses.base import DistanceLoss
from geoskel_ops.spacing import Spacing

register_loss("hausdorff_dt_loss")


def hausdorff_dt_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    alpha: float = 2.0,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> Tensor:
    """See `HausdorffDTLoss`."""
    check_range("alpha", alpha, 0)
    return run_loss("hausdorff_dt_loss", prepare(input, target, mask, spacing, **options), float(alpha))


class HausdorffDTLoss(DistanceLoss):
    """The mean squared error, weighted by each pixel's distances to the outlines of the target and of p > 0.5.

    The outline of an empty or full target is a diagonal away. That of an empty or full prediction adds nothing.

    Args:
        alpha: the power of both distances.
        spacing: the pixel's size: a number or one for each axis. At the call it may also be (B, axes).
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`.
    """

    function = staticmethod(hausdorff_dt_loss)

    def __init__(self, alpha: float = 2.0, *, spacing: Spacing = None, **options: Unpack[Options]) -> None:
        check_range("alpha", alpha, 0)
        super().__init__({"alpha": alpha}, spacing, **options)
