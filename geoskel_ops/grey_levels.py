"""Which value of a map stands for white, and the map scaled by it."""

import numpy as np

# Resizing probabilities can leave them this far outside [0, 1].
_ROUNDING = 1e-3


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
