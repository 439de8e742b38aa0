"""The exact Euclidean distance transform."""

from typing import Any, Literal, overload

import torch
from torch import Tensor

from geoskel_ops import native
from geoskel_ops.arguments import readable
from geoskel_ops.checks import check_maps
from geoskel_ops.spacing import Spacing, resolve_spacing


@overload
def distance_transform(
    mask: Tensor, *, spacing: Spacing = None, signed: bool = False, return_indices: Literal[False] = False
) -> Tensor: ...


@overload
def distance_transform(
    mask: Tensor, *, spacing: Spacing = None, signed: bool = False, return_indices: Literal[True]
) -> tuple[Tensor, Tensor]: ...


def distance_transform(
    mask: Tensor, *, spacing: Spacing = None, signed: bool = False, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """Each pixel's distance to the nearest non-zero pixel of its map, or inf if the map has none.

    Args:
        mask: (H, W), (B, H, W), (B, C, H, W) or (B, C, D, H, W), of any dtype.
        spacing: the pixel's size: a number, one for each axis, or (B, axes).
        signed: give each non-zero pixel minus its distance to the nearest zero.
        return_indices: also return that nearest pixel's flat index within its map, as int64, or -1 if there is none.

    Returns:
        float32 distances of the mask's shape, or float64 for a float64 mask. They have no gradient.
    """
    axes = check_maps("mask", mask)
    has_kernels = native.has_kernels(mask)
    source = readable(mask if has_kernels else mask.cpu())
    is_double = mask.dtype == torch.float64
    # Beyond 2^24, float32 rounds squared distances: harmless in a distance, but it could pick the second nearest.
    is_large = return_indices and sum(side * side for side in mask.shape[-axes:]) > 2**24
    try:
        distances, indices = native.ops.distance_transform.default(
            source.detach() if source.requires_grad else source,
            *resolve_spacing(spacing, source, axes),
            bool(signed),
            bool(return_indices),
            is_double or bool(is_large),
        )
    except RuntimeError as error:
        native.raise_if_bad_input(error)
        raise
    if is_large and not is_double:
        distances = distances.float()  # Before it moves, as the mask's device may lack float64.
    if not has_kernels:
        distances, indices = distances.to(mask.device), indices.to(mask.device)
    return (distances, indices) if return_indices else distances


@torch.library.register_fake("geoskel::distance_transform")
def _fake(mask: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    *_, with_indices, in_float64 = arguments
    distances = mask.new_empty(mask.shape, dtype=torch.float64 if in_float64 else torch.float32)
    return distances, mask.new_empty(mask.shape if with_indices else 0, dtype=torch.int64)
