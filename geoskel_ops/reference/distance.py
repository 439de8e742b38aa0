"""The distance transform, and the two losses that weigh pixels by a signed one."""

import math
from typing import Unpack

import torch
from torch import Tensor

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.checks import check_maps
from geoskel_ops.reference.maps import Map, over_maps, pairwise
from geoskel_ops.spacing import Spacing, resolve_spacing


def distance_transform(
    mask: Tensor, *, spacing: Spacing = None, signed: bool = False, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    axes = check_maps("mask", mask)
    spacings, *shared = resolve_spacing(spacing, mask, axes)
    grid = torch.ones(mask.shape[-axes:], device=mask.device).nonzero().double()
    maps = (mask != 0).reshape(-1, len(grid))
    distances = torch.full(maps.shape, math.inf, dtype=torch.float64, device=mask.device)
    indices = torch.full(maps.shape, -1, device=mask.device)
    for number, on in enumerate(maps):
        step = grid.new_tensor(shared[-axes:]) if spacings is None else spacings[number * len(spacings) // len(maps)]
        for sites, asking in ((on, ~on), (~on, on)) if signed else ((on, torch.ones_like(on)),):
            if sites.any() and asking.any():
                nearest = [rows.min(1) for rows in pairwise(grid[asking] * step, grid[sites] * step)]
                distances[number, asking] = torch.cat([each.values for each in nearest])
                indices[number, asking] = sites.nonzero()[torch.cat([each.indices for each in nearest]), 0]
    distances = (distances.where(~maps, -distances) if signed else distances).reshape(mask.shape)
    distances = distances if mask.dtype == torch.float64 else distances.float()
    return (distances, indices.reshape(mask.shape)) if return_indices else distances


def boundary_loss(
    input: Tensor, target: Tensor, mask: Tensor | None = None, *, spacing: Spacing = None, **options: Unpack[Options]
) -> Tensor:
    def boundary(map: Map) -> Tensor:
        return (map.p * map.signed_distance(map.on).clamp(-map.diagonal, map.diagonal)).mean()

    return over_maps(prepare(input, target, mask, spacing, **options), boundary)


def hausdorff_dt_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    alpha: float = 2.0,
    spacing: Spacing = None,
    **options: Unpack[Options],
) -> Tensor:
    def hausdorff_dt(map: Map) -> Tensor:
        to_target = map.signed_distance(map.on).abs().minimum(map.diagonal)
        to_prediction = map.signed_distance(map.p > 0.5).abs().nan_to_num(posinf=0)
        return (map.rest.where(map.on, map.p) ** 2 * (to_target**alpha + to_prediction**alpha)).mean()

    return over_maps(prepare(input, target, mask, spacing, **options), hausdorff_dt)
