"""Runs a network over a large image in overlapping tiles, so that its memory does not grow with the image."""

from collections.abc import Callable
from itertools import product

from torch import Tensor

_MOST_PIXELS = 2**21
# Multiples of the networks' strides, so that every tile pools as the whole image does. One U-Net sees less far
# than the margin.
_SIDE, _MARGIN = 1280, 256


def in_tiles(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """`network` maps (B, C, H, W) to (B, 1, H, W)."""
    height, width = images.shape[2:]
    if height * width <= _MOST_PIXELS:
        return network(images)
    result = images.new_empty(len(images), 1, height, width)
    for (rows, top), (columns, left) in product(_windows(height), _windows(width)):
        # Later tiles cover this one's lower and right margins.
        result[..., rows, columns][..., top:, left:] = network(images[..., rows, columns])[..., top:, left:]
    return result


def _windows(length: int) -> list[tuple[slice, int]]:
    """Each window along one axis, and the margin to drop at its start."""
    starts = range(0, max(length - 2 * _MARGIN, 1), _SIDE - 2 * _MARGIN)
    return [(slice(start, start + _SIDE), _MARGIN if start else 0) for start in starts]
