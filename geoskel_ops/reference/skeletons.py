"""Thinning, and the Skeleton Recall loss."""

import itertools
from typing import Unpack

import torch
from torch import Tensor
from torch.nn import functional as F

from geoskel_ops.arguments import Options
from geoskel_ops.checks import check_maps
from geoskel_ops.losses.skeleton_recall import check_recall, prepare_recall
from geoskel_ops.reference.maps import Map, over_maps

_RING = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))  # anticlockwise from the east
_CUBE = [step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)]


def _around(padded: Tensor, pixels: Tensor, steps: Tensor) -> Tensor:
    return padded[(pixels[:, None] + steps).unbind(2)]


def _thin_plane(padded: Tensor) -> None:
    """Guo and Hall's two passes, the second of which is the first turned by half a circle."""
    ring = torch.tensor(_RING, device=padded.device)
    for steps in (ring, -ring):
        pixels = padded.nonzero()
        around = _around(padded, pixels, steps)
        side, corner = around[:, ::2], around[:, 1::2]
        following = corner | side.roll(-1, 1)
        neighbours = torch.minimum((side | corner).sum(1), following.sum(1))
        is_removable = ((~side & following).sum(1) == 1) & (neighbours >= 2) & (neighbours <= 3)
        is_kept = (corner[:, 0] | side[:, 1] | ~corner[:, 3]) & side[:, 0]
        padded[pixels[is_removable & ~is_kept].unbind(1)] = False


def _is_one_piece(wanted: Tensor, within: Tensor, touches: Tensor) -> Tensor:
    """Whether each row's `wanted` neighbours exist, and are joined through those `within`."""
    reached = wanted & (wanted.cumsum(1) == 1)
    for _ in _CUBE:
        reached = within & (reached.float() @ touches.float() > 0)
    return wanted.any(1) & (reached | ~wanted).all(1)


def _thin_volume(padded: Tensor) -> None:
    """One round of the six directions, each in four subfields."""
    steps = torch.tensor(_CUBE, device=padded.device)
    apart, length = (steps[:, None] - steps).abs(), steps.abs().sum(1)
    for axis, sign in itertools.product(range(3), (-1, 1)):
        voxels = padded.nonzero()
        around = _around(padded, voxels, steps)
        two_touch = ((around.float() @ (apart.amax(2) == 1).float()) * around).any(1)
        is_open = ~around[:, (length == 1) & (steps[:, axis] == sign)][:, 0]
        marked = voxels[is_open & ((around.sum(1) > 2) | two_touch)]
        major, minor = ((marked[:, other] - 1) % 2 for other in range(3) if other != axis)
        for subfield in range(4):
            voxels = marked[2 * major + minor == subfield]
            on = _around(padded, voxels, steps)
            is_simple = _is_one_piece(on, on, apart.amax(2) <= 1)
            is_simple &= _is_one_piece(~on & (length == 1), ~on & (length <= 2), apart.sum(2) <= 1)
            padded[voxels[is_simple].unbind(1)] = False


def _thin_map(on: Tensor) -> Tensor:
    padded, size = F.pad(on, (1, 1) * on.dim()), -1
    while size != (size := int(padded.sum())):
        (_thin_volume if on.dim() == 3 else _thin_plane)(padded)
    return padded[(slice(1, -1),) * on.dim()]


def thin(mask: Tensor) -> Tensor:
    maps = (mask != 0).reshape(-1, *mask.shape[-check_maps("mask", mask) :])
    return (torch.stack([_thin_map(each) for each in maps]) if len(maps) else maps).view(mask.shape)


def skeleton_recall_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    radius: int = 2,
    smooth: float = 1e-5,
    **options: Unpack[Options],
) -> Tensor:
    check_recall(radius, smooth)

    def recall(map: Map) -> Tensor:
        if not map.on.any():
            return 0 * map.p.sum()
        on = map.as_image(map.on)
        steps = torch.cdist(on.nonzero().float(), _thin_map(on).nonzero().float(), p=1).amin(1)
        missed = map.rest[map.on][steps <= radius]
        return missed.sum() / (len(missed) + smooth)

    return over_maps(prepare_recall(input, target, mask, options), recall)
