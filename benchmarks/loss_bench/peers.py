"""What a user would run without geoskel_ops: other libraries, and the losses written by hand in PyTorch."""

from collections.abc import Callable
from functools import partial

import mend_monai  # noqa: F401
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from . import peer_hausdorff
from .cases import WHD
from .inputs import Batch
from .measure import Forward, UnavailableError, require_memory
from .ours import CLDICE, CLDICE_ROUNDS
from .peer_transforms import GPU_ONLY, TRANSFORMS, fastest_transform, map_by_map, require

type Prepare = Callable[[Batch], Forward]

# These thin by other rules, and so are timed without being compared.
OTHER_SKELETONS = {"skeletonize": "skimage.morphology", "exacta-skeletonize": "exacta.functional.topology"}
NAMES = ("eager", "torch.compile", "KeOps", "MONAI", "scikit-image", *OTHER_SKELETONS, *TRANSFORMS)


def _maybe_compile(function: Callable[..., Tensor], compiled: bool) -> Callable[..., Tensor]:
    return torch.compile(function, dynamic=False) if compiled else function


def _cross_entropy(p: Tensor, on: Tensor, distance: Tensor) -> Tensor:
    axes = tuple(range(2, p.ndim))
    share = on.mean(axes, keepdim=True)
    weight = on * (1 - share) + distance.float().sqrt() * share
    return F.binary_cross_entropy(p, on, weight, reduction="sum") / p.shape[:2].numel()


def _gwc(batch: Batch, compiled: bool) -> Forward:
    loss, on = _maybe_compile(_cross_entropy, compiled), batch.target.float()
    transform = fastest_transform(batch.target, batch)
    return lambda: loss(batch.prediction, on, transform())


def _patch_point(p: Tensor, on: Tensor) -> Tensor:
    excess = F.threshold(p, 0.95, 0.0) - on
    padding = [amount for side in reversed(p.shape[2:]) for amount in (0, -side % 32)]
    excess = F.pad(excess, padding) if any(padding) else excess
    for axis in reversed(range(2, p.ndim)):
        excess = excess.unflatten(axis, (-1, 32))
    return excess.sum(tuple(range(3, excess.ndim, 2))).abs().sum() / p.shape[:2].numel()


def _ppl(batch: Batch, compiled: bool) -> Forward:
    return partial(_maybe_compile(_patch_point, compiled), batch.prediction, batch.target.float())


def _geoskeleton(batch: Batch, whd: Prepare, compiled: bool) -> Forward:
    hausdorff, patch, cross_entropy = whd(batch), _ppl(batch, compiled), _gwc(batch, compiled)
    return lambda: 0.01 * (hausdorff() + patch()) + cross_entropy()


def _boundary(batch: Batch) -> Forward:
    outside, inside = (fastest_transform(sites, batch) for sites in (batch.target, ~batch.target))
    return lambda: (batch.prediction * (outside() - inside()).float()).mean()


def _exacta(name: str, batch: Batch, **options: int) -> Callable[..., Tensor]:
    loss = getattr(require("exacta.losses"), name)
    criterion = loss(activation="none", target_format="one-hot", include_background=True, **options)
    return partial(criterion, batch.prediction, batch.target.float())


def _exacta_boundary(batch: Batch) -> Forward:
    # Its own signed maps take the outside of the image for background; its unsigned ones, like ours, do not.
    loss, distance_maps = _exacta("BoundaryLoss", batch), require("exacta.losses.geometry").distance_maps
    sign = 1 - 2 * batch.target.double()
    return lambda: loss(distance_map=distance_maps(batch.target, spacing=1.0).mul_(sign))


def _exacta_hausdorff_dt(batch: Batch) -> Forward:
    return partial(_exacta("HausdorffDTLoss", batch), spacing=1.0)


def _exacta_cldice(batch: Batch) -> Forward:
    _require_cldice_fits(batch)
    return _exacta("SoftClDiceLoss", batch, iterations=CLDICE_ROUNDS)


def _monai_hausdorff_dt(batch: Batch) -> Forward:
    criterion = require("monai.losses").HausdorffDTLoss(include_background=True)
    return partial(criterion, batch.prediction, batch.target.float())


def _monai_cldice(batch: Batch, compiled: bool) -> Forward:
    _require_cldice_fits(batch, compiled)
    criterion = _maybe_compile(require("monai.losses").SoftclDiceLoss(**CLDICE), compiled)
    # MONAI pools a sample's channels into one score, so each map goes in as a sample.
    on = batch.target.flatten(0, 1)[:, None].float()
    return lambda: criterion(batch.prediction.flatten(0, 1)[:, None], on)


def _require_cldice_fits(batch: Batch, compiled: bool = False) -> None:
    maps = batch.target.flatten(0, 1).cpu().numpy()
    if any(ndimage.binary_erosion(each, iterations=CLDICE_ROUNDS + 1, border_value=1).any() for each in maps):
        raise UnavailableError("the target outlasts the erosions, and it finds no skeleton there")
    require_memory((10 if compiled else 40) * batch.target.ndim * CLDICE_ROUNDS * batch.target.numel(), batch)


def _transform(name: str, batch: Batch) -> Forward:
    return TRANSFORMS[name](batch.target)


def _thin(batch: Batch) -> Forward:
    if batch.target.ndim == 5:
        raise UnavailableError("it takes no volumes")
    return map_by_map(require("skimage.morphology").thin, batch.target)


def _skeletonize(module: str, batch: Batch) -> Forward:
    return map_by_map(require(module).skeletonize, batch.target)


def _recall(module: str, batch: Batch) -> Forward:
    skeletonize = require(module).skeletonize
    tubes = map_by_map(lambda on: ndimage.binary_dilation(skeletonize(on), iterations=2) & on, batch.target)

    def forward() -> Tensor:
        tube = tubes().flatten(2)
        return 1 - (((batch.prediction.flatten(2) * tube).sum(2) + 1e-5) / (tube.sum(2) + 1e-5)).mean()

    return forward


def _by_hand(prepare: Callable[..., Forward]) -> dict[str, Prepare]:
    return {"eager": partial(prepare, compiled=False), "torch.compile": partial(prepare, compiled=True)}


def _dense(work: str) -> dict[str, Prepare]:
    in_torch = _by_hand(partial(peer_hausdorff.in_torch, work))
    return {"KeOps": partial(peer_hausdorff.in_keops, work), **in_torch}


def _within(max_pairs: float, prepare: Prepare, batch: Batch) -> Forward:
    if (pairs := peer_hausdorff.count_pairs(batch)) > max_pairs:
        raise UnavailableError(f"{pairs:.1e} pairs of pixel and target would take too long; see --max-pairs")
    return prepare(batch)


def peers_for(work: str, device: str, max_pairs: float) -> dict[str, Prepare]:
    """Each peer of a work, as a function from a batch to the call that is timed."""
    if work in WHD:
        return {name: partial(_within, max_pairs, prepare) for name, prepare in _dense(work).items()}
    if work == "geoskeleton":
        dense = peers_for("whd", device, max_pairs)
        return {name: partial(_geoskeleton, whd=whd, compiled=name == "torch.compile") for name, whd in dense.items()}
    if work == "distance":
        return {name: partial(_transform, name) for name in TRANSFORMS if device == "cuda" or name not in GPU_ONLY}
    others: dict[str, dict[str, Prepare]] = {
        "gwc": _by_hand(_gwc),
        "ppl": _by_hand(_ppl),
        "boundary": {"exacta": _exacta_boundary, "eager": _boundary},
        "hausdorff_dt": {"exacta": _exacta_hausdorff_dt, "MONAI": _monai_hausdorff_dt},
        "cldice": {
            "exacta": _exacta_cldice,
            "MONAI": partial(_monai_cldice, compiled=False),
            "torch.compile": partial(_monai_cldice, compiled=True),
        },
        "recall": {name: partial(_recall, module) for name, module in OTHER_SKELETONS.items()},
        "thin": {"scikit-image": _thin}
        | {name: partial(_skeletonize, module) for name, module in OTHER_SKELETONS.items()},
    }
    return others[work]
