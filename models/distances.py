"""A shape's distance map, whose ridges are its medial axis, as input to a U-Net."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from geoskel_ops import distance_transform

DISTANCE_CHANNELS = 9
_TYPICAL, _FARTHEST = 32, 128  # In pixels. Parts thicker than any in training then look like the thickest.


def distance_features(grey: Tensor) -> Tensor:
    """From (B, 1, H, W) shapes in [0, 1]: each pixel's distance from the outline, and its step to each neighbour's."""
    height, width = grey.shape[2:]
    shape = F.pad(solid_shape(grey), (1, 1, 1, 1))
    padded = distance_by_erosion(shape) if torch.compiler.is_exporting() else distance_transform(shape == 0)
    around = [padded.narrow(2, row, height).narrow(3, column, width) for row, column in product(range(3), repeat=2)]
    centre = around.pop(4)
    return torch.cat([centre.clamp_max(_FARTHEST) / _TYPICAL, *(neighbour - centre for neighbour in around)], dim=1)


def solid_shape(grey: Tensor) -> Tensor:
    """The shape with all of its soft edge, closed by a 3 x 3 square: what Pixel SkelNetOn's labels are the axes of."""
    # A faint pixel counts only beside a bright one, which leaves out JPEG's ringing and a grey background.
    touched = (grey > 0) & (F.max_pool2d(grey, 3, 1, padding=1) > 0.5)
    dilated = F.max_pool2d(F.pad(touched.float(), (2, 2, 2, 2)), 3, 1)
    return 1 - F.max_pool2d(1 - dilated, 3, 1)


def distance_by_erosion(mask: Tensor) -> Tensor:
    """The distance to the nearest 0, for an exported net, which cannot call this package's kernel.

    Step k along an axis costs 2k - 1, so that k steps cost k squared.
    """

    def erode(squared: Tensor, cost: Tensor, _: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        eroded = squared
        for axis, padding in (2, (0, 0, 1, 1)), (3, (1, 1)):
            padded, length = F.pad(eroded, padding), eroded.shape[axis]
            eroded = eroded.minimum(padded.narrow(axis, 0, length).minimum(padded.narrow(axis, 2, length)) + cost)
        return eroded, cost + 2, (squared - eroded).max()

    start = torch.where(mask > 0, 2.0**40, 0.0), mask.new_ones(()), mask.new_ones(())
    return torch.while_loop(lambda _, __, change: change > 0, erode, start)[0].sqrt()
