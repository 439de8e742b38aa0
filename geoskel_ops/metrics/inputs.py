"""Turns the arrays and tensors that users pass into checked NumPy maps."""

import numpy as np
import torch

from geoskel_ops.checks import LONGEST_SIDE
from geoskel_ops.grey_levels import is_mask, to_unit_range, white_level

Map = np.ndarray | torch.Tensor

MAX_PIXELS = 8192 * 8192


def to_array(values: Map, role: str, max_axes: int = 2) -> np.ndarray:
    """The map on the CPU, without the batch and channel axes of size 1 that a network leaves in front."""
    if isinstance(values, torch.Tensor):
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise ValueError(f"the {role} must hold numbers, not {array.dtype}")
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    if not 2 <= array.ndim <= max_axes or array.size == 0:
        raise ValueError(f"the {role} must be one map, but its shape is {array.shape}")
    height, width = array.shape[-2:]
    if height * width > MAX_PIXELS or max(height, width) > LONGEST_SIDE:
        limit = f"{MAX_PIXELS:,} pixels and {LONGEST_SIDE:,} a side"
        raise ValueError(f"the {role} is {height} x {width}, past the limit of {limit}")
    return array


def to_probabilities(prediction: Map, max_axes: int = 2) -> np.ndarray:
    array = to_array(prediction, "prediction", max_axes)
    try:
        return to_unit_range(array, white_level(array))
    except ValueError as error:
        raise ValueError(f"the prediction must be a mask or probabilities, not logits: {error}") from None


def to_label(truth: Map, max_axes: int = 2) -> np.ndarray:
    array = to_array(truth, "truth", max_axes)
    if not array.min() >= 0:
        raise ValueError("the truth cannot hold negative values or NaN")
    return array != 0


def to_masks(prediction: Map, truth: Map, max_axes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Both maps as bool: the prediction cut at one half, the truth wherever it is not zero."""
    array = to_array(prediction, "prediction", max_axes)
    if array.dtype.kind in "ui" and not is_mask(array):
        raise ValueError(
            "the prediction holds several integer levels, which could be classes or a soft map; "
            "pass a mask, or probabilities from 0 to 1"
        )
    predicted = array != 0 if array.dtype == bool else to_probabilities(array, max_axes) >= 0.5
    true = to_label(truth, max_axes)
    require_same_size(predicted.shape, true.shape)
    return predicted, true


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """Of a mask that is not empty."""
    axes = set(range(mask.ndim))
    occupied = (np.flatnonzero(mask.any(axis=tuple(axes - {axis}))) for axis in range(mask.ndim))
    return tuple(slice(positions[0], positions[-1] + 1) for positions in occupied)


def require_same_size(predicted: tuple[int, ...], true: tuple[int, ...]) -> None:
    if predicted != true:
        raise ValueError(f"the prediction's shape is {predicted} but the truth's is {true}")
