"""The patch-based point loss (Xu, Parmar and Tu, BMVC 2019)."""

from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.autograd import register_loss, run_loss
from geoskel_ops.checks import check_range, check_whole
from geoskel_ops.losses.base import Loss

register_loss("patch_point_loss")


def check_patches(patch_size: int, threshold: float) -> tuple[int, float]:
    check_whole("patch_size", patch_size, 1, 2**31)
    check_range("threshold", threshold, 0, 1)
    return int(patch_size), float(threshold)


def patch_point_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    patch_size: int = 32,
    threshold: float = 0.95,
    **options: Unpack[Options],
) -> Tensor:
    """See `PatchPointLoss`."""
    return run_loss("patch_point_loss", prepare(input, target, mask, **options), *check_patches(patch_size, threshold))


class PatchPointLoss(Loss):
    """The sum over patches of |the sum of the confident probabilities - the number of target pixels|.

    Args:
        patch_size: the side of the squares, or cubes, which start at the first pixel. Ragged ones count.
        threshold: a probability above this is confident. The others get no gradient.
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`.
    """

    function = staticmethod(patch_point_loss)

    def __init__(self, patch_size: int = 32, threshold: float = 0.95, **options: Unpack[Options]) -> None:
        check_patches(patch_size, threshold)
        super().__init__({"patch_size": patch_size, "threshold": threshold}, **options)
