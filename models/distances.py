"""A shape's distance map, whose ridges are its medial axis, as input to a U-Net."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

DISTANCE_CHANNELS = 9
_FARTHEST, _TYPICAL = 128, 32  # Distances from the outline, in pixels.


def distance_features(grey: Tensor) -> Tensor:
    """From (B, 1, H, W) shapes in [0, 1]: each pixel's distance from the outline, and its step to each neighbour's."""
    height, width = grey.shape[2:]
    padded = distance_inside(F.pad(solid_shape(grey), (1, 1, 1, 1)))
    around = [padded.narrow(2, row, height).narrow(3, column, width) for row, column in product(range(3), repeat=2)]
    centre = around.pop(4)
    return torch.cat([centre / _TYPICAL, *(neighbour - centre for neighbour in around)], dim=1)


def solid_shape(grey: Tensor) -> Tensor:
    """The shape with all of its soft edge, closed by a 3 x 3 square: what Pixel SkelNetOn's labels are the axes of."""
    # A faint pixel counts only beside a bright one, which leaves out JPEG's ringing and a grey background.
    touched = (grey > 0) & (F.max_pool2d(grey, 3, 1, padding=1) > 0.5)
    dilated = F.max_pool2d(F.pad(touched.float(), (2, 2, 2, 2)), 3, 1)
    return 1 - F.max_pool2d(1 - dilated, 3, 1)


def distance_inside(mask: Tensor) -> Tensor:
    """The Euclidean distance to the nearest 0 among 1s, up to a limit. All is 0 beyond the frame.

    `geoskel_ops.distance_transform` cannot serve, since an exported net must run without this package.
    """
    height, width = mask.shape[2:]
    vertical = mask * _FARTHEST
    for step in (2**power for power in range(_FARTHEST.bit_length() - 1)):
        padded = F.pad(vertical, (0, 0, step, step))
        vertical = vertical.minimum(padded.narrow(2, 0, height).minimum(padded.narrow(2, 2 * step, height)) + step)
    squared = vertical.square()
    padded = F.pad(squared, (_FARTHEST, _FARTHEST))
    for step in range(1, _FARTHEST):
        left, right = (padded.narrow(3, _FARTHEST + offset, width) for offset in (-step, step))
        squared = squared.minimum(left.minimum(right) + step**2)
    return squared.sqrt()
