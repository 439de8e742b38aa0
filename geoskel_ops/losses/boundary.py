"""The boundary loss (Kervadec et al., MIDL 2019)."""

from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.autograd import register_loss, run_loss
from geoskel_ops.losses.base import DistanceLoss
from geoskel_ops.spacing import Spacing

register_loss("boundary_loss")


def boundary_loss(
    input: Tensor, target: Tensor, mask: Tensor | None = None, *, spacing: Spacing = None, **options: Unpack[Options]
) -> Tensor:
    """See `BoundaryLoss`."""
    return run_loss("boundary_loss", prepare(input, target, mask, spacing, **options))


class BoundaryLoss(DistanceLoss):
    """The mean of p times the target's signed distance, which is negative inside it and computed at each call.

    The value can be negative, and is usually added to a Dice or cross-entropy loss. Every pixel is a diagonal outside
    an empty target, and a diagonal inside a full one.

    Args:
        spacing: the pixel's size: a number or one for each axis. At the call it may also be (B, axes).
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`.
    """

    function = staticmethod(boundary_loss)

    def __init__(self, *, spacing: Spacing = None, **options: Unpack[Options]) -> None:
        super().__init__({}, spacing, **options)
