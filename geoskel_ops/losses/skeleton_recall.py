"""The Skeleton Recall loss (Kirchhoff et al., ECCV 2024)."""

from typing import Unpack

from torch import Tensor

from geoskel_ops.arguments import Call, Options, prepare
from geoskel_ops.autograd import register_loss, run_loss
from geoskel_ops.checks import check_maps, check_range, check_whole
from geoskel_ops.losses.base import Loss

register_loss("skeleton_recall_loss")

MOST_RADIUS = 30


def check_recall(radius: int, smooth: float) -> tuple[int, float]:
    check_whole("radius", radius, 0, MOST_RADIUS)
    check_range("smooth", smooth, 0)
    return int(radius), float(smooth)


def prepare_recall(input: Tensor, target: Tensor, mask: Tensor | None, options: Options) -> Call:
    """The background is left out unless it is asked for, or is the only channel."""
    check_maps("input", input)
    is_single = input.dim() < 4 or input.shape[1] < 2
    chosen: Options = {**options, "include_background": is_single or options.get("include_background", False)}
    return prepare(input, target, mask, **chosen)


def skeleton_recall_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    radius: int = 2,
    smooth: float = 1e-5,
    **options: Unpack[Options],
) -> Tensor:
    """See `SkeletonRecallLoss`."""
    return run_loss("skeleton_recall_loss", prepare_recall(input, target, mask, options), *check_recall(radius, smooth))


class SkeletonRecallLoss(Loss):
    """One minus the mean of p over a tube around the target's skeleton, which is made at each call.

    It asks nothing of the other pixels, and an empty target scores 0, so add it to Dice or cross-entropy.

    Args:
        radius: the tube is the target's pixels within this city-block distance of `thin(target)`.
        smooth: added to the tube's size, and to the sum of p over it.
        options: the keywords of every loss; see `geoskel_ops.arguments.Options`. Here `include_background` is False by
            default, and a single channel is always scored.
    """

    function = staticmethod(skeleton_recall_loss)

    def __init__(self, radius: int = 2, smooth: float = 1e-5, **options: Unpack[Options]) -> None:
        check_recall(radius, smooth)
        options.setdefault("include_background", False)
        super().__init__({"radius": radius, "smooth": smooth}, **options)
