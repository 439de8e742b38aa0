"""The weighted Hausdorff distance over all pairs of pixel and target, in PyTorch and in KeOps.

Minima are found without a graph and only the winners are differentiated. Point lists are made before timing.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .inputs import Batch
from .measure import Forward, UnavailableError, require_memory, warm
from .peer_transforms import require

EXPONENTS = {"whd": None, "whd_q1": -1, "whd_q9": -9}
_EPS = 1e-6


class _Geometry(NamedTuple):
    pixels: Tensor  # (pixels, axes)
    points: Tensor  # (maps, most targets, axes), padded by repeating a map's own points
    weights: Tensor  # (maps, most targets): 1 / count, and 0 on the padding
    diagonal: float


# From (p, geometry, q), each pixel's least squared distance, and for each target the best pixel's index
# (Eq. 4) or the sum of cost^q.
type _Reductions = Callable[[Tensor, _Geometry, int | None], tuple[Tensor, Tensor]]


def count_pairs(batch: Batch) -> int:
    return batch.target.numel() * int(batch.target.flatten(2).sum(2).max())


def _geometry(target: Tensor) -> _Geometry:
    lists = [each.nonzero().float() for each in target.flatten(0, 1)]
    counts = torch.tensor([len(points) for points in lists], device=target.device)[:, None]
    slots = torch.arange(int(counts.max()), device=target.device)
    return _Geometry(
        pixels=torch.ones_like(target[0, 0]).nonzero().float().contiguous(),
        points=torch.stack([points[slots % len(points)] for points in lists]),
        weights=(slots < counts) / counts,
        diagonal=math.hypot(*target.shape[2:]),
    )


def _gain(p: Tensor, geometry: _Geometry) -> Tensor:
    return 1 / (p**4 + _EPS / geometry.diagonal)


def _loss(reduce: _Reductions, prediction: Tensor, geometry: _Geometry, q: int | None) -> Tensor:
    p = prediction.flatten(0, 1).flatten(1).contiguous()
    nearest, reduced = reduce(p, geometry, q)
    if q is None:
        distance = (geometry.points - geometry.pixels[reduced]).norm(dim=2)
        costs = (distance + _EPS) * _gain(p.gather(1, reduced), geometry)
    else:
        costs = (reduced / p.shape[1]) ** (1 / q)
    return ((p * nearest.sqrt()).sum(1) / (p.sum(1) + _EPS) + (costs * geometry.weights).sum(1)).mean()


def _torch_reductions(p: Tensor, geometry: _Geometry, q: int | None) -> tuple[Tensor, Tensor]:
    axes = zip(geometry.points.unbind(2), geometry.pixels.T.contiguous(), strict=True)
    squared, *others = ((points[..., None] - pixels).square() for points, pixels in axes)
    for other in others:
        squared += other
    nearest, distance = squared.amin(1), squared.sqrt_()
    if q is None:
        return nearest, distance.add_(_EPS).mul_(_gain(p.detach(), geometry)[:, None]).argmin(2)
    costs = torch.addcmul(((1 - p) * geometry.diagonal + _EPS)[:, None], p[:, None], distance)
    return nearest, (costs**q).sum(2)


def _keops_reductions(lazy: Any, p: Tensor, geometry: _Geometry, q: int | None) -> tuple[Tensor, Tensor]:
    pixels = geometry.pixels.expand(len(p), -1, -1).contiguous()
    squared = lazy(geometry.points[:, :, None]).sqdist(lazy(pixels[:, None]))
    nearest = squared.min(1)[..., 0]
    if q is None:
        gain = lazy(_gain(p.detach(), geometry)[:, None, :, None])
        return nearest, ((squared.sqrt() + _EPS) * gain).argmin(2)[..., 0]
    weight = lazy(p[:, None, :, None])
    power = 1 / ((1 - weight) * geometry.diagonal + _EPS + weight * squared.sqrt())
    if q == -9:  # KeOps calls pow() for any other exponent than 2, which is several times slower.
        power = power * ((power**2) ** 2) ** 2
    # On the CPU its default float32 sum is right to only three digits.
    options = {} if p.is_cuda else {"dtype_acc": "float64", "sum_scheme": "direct_sum"}
    return nearest, power.sum(2, **options)[..., 0]


def in_torch(work: str, batch: Batch, compiled: bool) -> Forward:
    q = EXPONENTS[work]
    stored = (q is not None) + (batch.target.ndim == 5)  # The compiler keeps the soft costs and 3-D distances.
    matrices = stored if compiled else 3 if q is None else 6
    require_memory(4 * matrices * count_pairs(batch), batch)
    loss = torch.compile(_loss, dynamic=False) if compiled else _loss
    return partial(loss, _torch_reductions, batch.prediction, _geometry(batch.target), q)


def in_keops(work: str, batch: Batch) -> Forward:
    reduce = partial(_keops_reductions, require("pykeops.torch").LazyTensor)
    if batch.target.is_cuda and not require("pykeops.config").gpu_available:
        raise UnavailableError("it found no CUDA toolkit, and would run on the CPU; set CUDA_PATH")

    def prepare(batch: Batch) -> Forward:
        return partial(_loss, reduce, batch.prediction, _geometry(batch.target), EXPONENTS[work])

    # KeOps compiles once a formula, whatever the size, so a tiny batch warms it for one that takes minutes.
    shape = (2, 1) + (3,) * (batch.target.ndim - 2)
    tiny = Batch(batch.prediction.new_full(shape, 0.5).requires_grad_(), batch.target.new_ones(shape))
    warm(prepare(tiny), tiny)
    return prepare(batch)
