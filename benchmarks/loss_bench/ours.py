"""Each work as geoskel_ops does it, through each of its interfaces."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import geoskel_ops
from geoskel_ops import functional

from .inputs import Batch
from .measure import Forward, UnavailableError

CLDICE_ROUNDS = 10
CLDICE = {"iter_": CLDICE_ROUNDS, "smooth": 1e-12}  # exacta adds nothing to the harmonic mean's denominator.

_LOSSES: dict[str, tuple[type[nn.Module], Callable[..., Tensor], dict[str, Any]]] = {
    "whd": (geoskel_ops.WeightedHausdorffLoss, functional.weighted_hausdorff_loss, {}),
    "whd_q1": (geoskel_ops.WeightedHausdorffLoss, functional.weighted_hausdorff_loss, {"soft_min": -1.0}),
    "whd_q9": (geoskel_ops.WeightedHausdorffLoss, functional.weighted_hausdorff_loss, {"soft_min": -9.0}),
    "gwc": (geoskel_ops.GeometricCrossEntropyLoss, functional.geometric_cross_entropy_loss, {}),
    "ppl": (geoskel_ops.PatchPointLoss, functional.patch_point_loss, {}),
    "geoskeleton": (geoskel_ops.GeoSkeletonLoss, functional.geoskeleton_loss, {}),
    "boundary": (geoskel_ops.BoundaryLoss, functional.boundary_loss, {}),
    "hausdorff_dt": (geoskel_ops.HausdorffDTLoss, functional.hausdorff_dt_loss, {}),
    "cldice": (geoskel_ops.SoftClDiceLoss, functional.soft_cldice_loss, CLDICE),
    "recall": (geoskel_ops.SkeletonRecallLoss, functional.skeleton_recall_loss, {"include_background": True}),
}


def _criterion(work: str) -> nn.Module:
    module, _, options = _LOSSES[work]
    return module(**options)


def plain(work: str, batch: Batch) -> Forward:
    if work == "distance":
        return partial(geoskel_ops.distance_transform, batch.target)
    if work == "thin":
        return partial(geoskel_ops.thin, batch.target)
    return partial(_criterion(work), *batch)


def _function(work: str, batch: Batch) -> Forward:
    _, function, options = _LOSSES[work]
    return partial(function, *batch, **options)


def _compiled(work: str, batch: Batch) -> Forward:
    return partial(torch.compile(_criterion(work), fullgraph=True, dynamic=False), *batch)


def _autocast(work: str, batch: Batch) -> Forward:
    """On a half-precision prediction, as a net under autocast gives it."""
    device = batch.target.device.type
    prediction = batch.prediction.detach().to(torch.get_autocast_dtype(device)).requires_grad_()
    criterion = _criterion(work)

    def forward() -> Tensor:
        prediction.grad = None
        with torch.autocast(device):
            return criterion(prediction, batch.target)

    return forward


def _point_lists(work: str, batch: Batch) -> Forward:
    """The target's pixels as points, in no order."""
    if _LOSSES[work][0] is not geoskel_ops.WeightedHausdorffLoss:
        raise UnavailableError("only the weighted Hausdorff loss takes points")
    lists = [each.nonzero().float() for each in batch.target.flatten(0, 1)]
    return partial(_criterion(work), batch.prediction, [points[torch.randperm(len(points))] for points in lists])


INTERFACES: dict[str, Callable[[str, Batch], Forward]] = {
    "function": _function,
    "compiled": _compiled,
    "autocast": _autocast,
    "points": _point_lists,
}
