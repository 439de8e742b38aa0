"""Resolution normalisation, padding and thinning, the same for training and prediction."""

import math
from typing import cast

import numpy as np
import torch
from PIL import Image

from geoskel_ops.metrics.counting import thin_mask

MAX_NETWORK_PIXELS = 4096 * 4096  # In one forward pass.
_SMALLEST_CANVAS = 64  # The deepest networks halve each side five times.


def normalised_size(shape: tuple[int, ...], pixels: int, scale: float) -> tuple[int, int]:
    """The height and width that keep the aspect ratio and cover `pixels` (0: as many as now), then scaled."""
    height, width = shape[:2]
    factor = scale * (math.sqrt(pixels / (height * width)) if pixels else 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)


def canvas_side(side: int, pad_to: int) -> int:
    """Written so that torch.export can follow it with a symbol for `side`."""
    return cast(int, torch.sym_max((side + pad_to - 1) // pad_to * pad_to, _SMALLEST_CANVAS))


def resize(array: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Bilinear and anti-aliased, for uint8 RGB images and float32 maps."""
    return np.array(Image.fromarray(array).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def resize_mask(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return resize(mask.astype(np.float32), size) > 0.5


def resize_skeleton(skeleton: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Keeps every pixel that the resized line touches, so that it stays unbroken, and thins it again."""
    return thin_mask(resize(skeleton.astype(np.float32), size) > 0)
