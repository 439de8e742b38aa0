"""The soft centre-line Dice loss (Shit et al., CVPR 2021)."""

from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.autograd import register_loss, run_loss
from geoskel_ops.checks import check_range, check_whole
from geoskel_ops.losses.base import Loss

register_loss("soft_cldice_loss")


def check_cldice(iter_: int, smooth_nr: float, smooth_dr: float, smooth: float) -> tuple[int, float, float, float]:
    check_whole("iter_", iter_, 0, 1000)
    check_range("smooth_nr", smooth_nr, 0)
    check_range("smooth_dr", smooth_dr, 0, above=True)
    check_range("smooth", smooth, 0, above=True)
    return int(iter_), float(smooth_nr), float(smooth_dr), float(smooth)


def soft_cldice_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    iter_: int = 3,
    smooth_nr: float = 1.0,
    smooth_dr: float = 1.0,
    smooth: float = 1e-4,
    **options: Unpack[Options],
) -> Tensor:
    """See `SoftClDiceLoss`."""
    own = check_cldice(iter_, smooth_nr, smooth_dr, smooth)
    return run_loss("soft_cldice_loss", prepare(input, target, mask, **options), *own)


class SoftClDiceLoss(Loss):
    """One minus the harmonic mean of how much of each map's soft skeleton lies within the other map.

    Where an erosion or dilation meets a tie, the whole gradient goes to the pixel itself if it is among the tied,
    and otherwise to the first of them in memory. Against an empty target the whole prediction counts as its skeleton.

    Args:
        iter_: rounds of erosion. What they leave of the target counts as its skeleton, so centre lines are found only
            in structures whose radius is at most about this many pixels.
        smooth_nr: added to the numerators of precision and recall.
        smooth_dr: added to their denominators.
        smooth: added to the denominator of the harmonic mean.
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`.
    """

    function = staticmethod(soft_cldice_loss)

    def __init__(
        self,
        iter_: int = 3,
        smooth_nr: float = 1.0,
        smooth_dr: float = 1.0,
        smooth: float = 1e-4,
        **options: Unpack[Options],
    ) -> None:
        check_cldice(iter_, smooth_nr, smooth_dr, smooth)
        super().__init__({"iter_": iter_, "smooth_nr": smooth_nr, "smooth_dr": smooth_dr, "smooth": smooth}, **options)
