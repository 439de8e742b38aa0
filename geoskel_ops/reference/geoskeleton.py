"""GeoSkeletonNet's three losses and their sum."""

import math
from typing import Unpack

import torch
from torch import Tensor

from geoskel_ops.arguments import Options, Target, prepare
from geoskel_ops.reference.maps import Map, over_maps, pairwise
from geoskel_ops.spacing import Spacing


def _first_term(map: Map, eps: float) -> Tensor:
    if len(map.targets) == 0:
        return map.diagonal * map.p.mean()
    return (map.p * map.distance_to(map.targets)).sum() / (map.p.sum() + eps)


def _second_term(map: Map, alpha: float, soft_min: float | None, eps: float) -> Tensor:
    if len(map.targets) == 0:
        return 0 * map.p.sum()

    def minimum(distances: Tensor) -> Tensor:
        if soft_min is None:
            return ((distances + eps) / (map.p**alpha + eps / map.diagonal)).min(1).values
        costs = map.rest * map.diagonal + map.p * distances + eps
        if soft_min == -math.inf:
            return costs.min(1).values
        return (((soft_min * costs.log()).logsumexp(1) - math.log(len(map.p))) / soft_min).exp()

    return torch.cat([minimum(rows) for rows in pairwise(map.targets, map.pixels)]).mean()


def _hausdorff(map: Map, alpha: float, soft_min: float | None, eps: float) -> Tensor:
    return _first_term(map, eps) + _second_term(map, alpha, soft_min, eps)


def _patch_point(map: Map, patch_size: int, threshold: float) -> Tensor:
    patches, patch_of_pixel = (map.counted.nonzero() // patch_size).unique(dim=0, return_inverse=True)
    surplus = map.p * (map.p > threshold) - map.on.to(map.p)
    return surplus.new_zeros(len(patches)).index_add(0, patch_of_pixel, surplus).abs().sum()


def _cross_entropy(map: Map, gamma: float) -> Tensor:
    on_count, off_count = max(int(map.on.sum()), 1), max(int((~map.on).sum()), 1)
    weights = map.distance_to(map.targets).minimum(map.diagonal) ** gamma
    return -(off_count * map.log_p[map.on].sum() + on_count * (weights * map.log_rest)[~map.on].sum()) / len(map.p)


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
    call = prepare(input, target, mask, spacing, True, **options)
    return over_maps(call, lambda map: _hausdorff(map, alpha, soft_min, eps))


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
    call = prepare(input, target, mask, spacing, True, **options)
    first = over_maps(call, lambda map: _first_term(map, eps))
    return first, over_maps(call, lambda map: _second_term(map, alpha, soft_min, eps))


def patch_point_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    patch_size: int = 32,
    threshold: float = 0.95,
    **options: Unpack[Options],
) -> Tensor:
    return over_maps(prepare(input, target, mask, **options), lambda map: _patch_point(map, patch_size, threshold))


def geometric_cross_entropy_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    gamma: float = 0.5,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> Tensor:
    return over_maps(prepare(input, target, mask, spacing, **options), lambda map: _cross_entropy(map, gamma))


def geoskeleton_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    whd: float = 0.01,
    ppl: float = 0.01,
    gwc: float = 1.0,
    alpha: float = 4.0,
    soft_min: float | None = None,
    eps: float = 1e-6,
    patch_size: int = 32,
    threshold: float = 0.95,
    gamma: float = 0.5,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> Tensor:
    def total(map: Map) -> Tensor:
        hausdorff = _hausdorff(map, alpha, soft_min, eps)
        return whd * hausdorff + ppl * _patch_point(map, patch_size, threshold) + gwc * _cross_entropy(map, gamma)

    return over_maps(prepare(input, target, mask, spacing, **options), total)
