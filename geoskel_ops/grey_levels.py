"""Which value of a map stands for white, and the map scaled by it."""

from collections.abc import Iterable

import numpy as np

# Resizing probabilities can leave them this far outside [0, 1].
_ROUNDING = 1e-3
# The depths of masks, pictures and cameras.
_WHITES = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 16)]
# Hot pixels may be clipped, and no more.
_MOST_CLIPPED = 0.01


def is_mask(values: np.ndarray) -> bool:
    """Whether the values are zero and at most one positive level."""
    peak = values.max()
    return bool(0 <= peak < np.inf and ((values == 0) | (values == peak)).all())


def white_level(values: np.ndarray, *, may_be_mask: bool = True) -> float:
    """A mask's own level, or else 255 in 8 bits, 65535 in 16 and 1 in other types. Other values are refused."""
    white = {"u1": 255, "u2": 65535}.get(values.dtype.str[1:], 1)
    low, high = values.min().item(), values.max().item()
    # 0/1 and 0/255 masks mean the same in any type, but a flat grey or 0/0.3 map is no mask.
    if may_be_mask and high != white and (high == 1 or (high > 1 and low == 0)) and is_mask(values):
        return high
    if not (low >= -_ROUNDING and high <= white + _ROUNDING):
        raise ValueError(f"expected values from 0 to {white}, but they span {low:g} to {high:g}")
    return white


def to_unit_range(values: np.ndarray, white: float) -> np.ndarray:
    scaled = np.divide(values, white, dtype=np.float32, order="C")
    return scaled.clip(0, 1, out=scaled)


def white_of_depth(images: Iterable[np.ndarray]) -> int:
    """The white of the fewest usual bits that hold the images. Those in 8 bits have their own, and do not count."""
    peak = max((image.max().item() for image in images if image.dtype != np.uint8), default=0)
    return next((white for white in _WHITES if peak <= white + _ROUNDING), _WHITES[-1])


def to_eight_bits(image: np.ndarray, white: float | None = None) -> np.ndarray:
    """`white` is the data set's. Masks of 0 and 1, and floats from 0 to 1, mean the same in any."""
    if image.dtype == np.uint8:
        return image
    if not image.min() >= -_ROUNDING:
        raise ValueError("an image cannot hold negative values or NaN; save it with black at 0")
    own = white_of_depth([image])
    white = white if white and own > 1 else own
    if np.count_nonzero(image > white + _ROUNDING) > _MOST_CLIPPED * image.size:
        raise ValueError(f"its levels reach {image.max():g}, but white is {white:g}; give its white with --white")
    return np.rint(to_unit_range(image, white) * 255).astype(np.uint8)
