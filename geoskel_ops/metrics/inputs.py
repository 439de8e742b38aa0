"""Turns the arrays and tensors that users pass into checked NumPy maps."""

import numpy as np
import torch

from geoskel_ops.checks import LONGEST_SIDE
from geoskel_ops.grey_levels import is_mask, to_unit_range, white_level

Map = np.ndarray | torch.Tensor
Box = tuple[slice, ...]

MAX_PIXELS = 8192 * 8192


def to_array(values: Map, role: str, max_axes: int = 2) -> np.ndarray:
    """The map on the CPU, without the batch and channel axes of size 1 that a network leaves in front."""
    if isinstance(values, torch.Tensor):
        # NumPy lacks bfloat16, and is slow in float16.
        values = (values.float() if values.dtype in (torch.bfloat16, torch.float16) else values).numpy(force=True)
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


def to_probabilities(prediction: Map) -> np.ndarray:
    array = to_array(prediction, "prediction")
    return to_unit_range(array, _white_of(array))


def to_label(truth: Map, max_axes: int = 2) -> np.ndarray:
    """Bool. It may be the caller's own array, whose bytes need not be 0 and 1: Pillow's are 0 and 255."""
    array = to_array(truth, "truth", max_axes)
    if array.dtype.kind in "if" and not array.min() >= 0:
        raise ValueError("the truth cannot hold negative values or NaN")
    return array if array.dtype.kind == "b" else array != 0


def to_masks(prediction: Map, truth: Map, max_axes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Both maps as bool: the prediction cut at one half, the truth wherever it is not zero."""
    predicted, true = _cut_at_half(to_array(prediction, "prediction", max_axes)), to_label(truth, max_axes)
    require_same_size(predicted.shape, true.shape)
    return predicted, true


def bounding_box(mask: np.ndarray) -> Box:
    """Of a mask that is not empty."""
    box = []
    for _ in range(mask.ndim):
        occupied = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
        box.append(slice(int(occupied[0]), int(occupied[-1]) + 1))
        mask = np.logical_or.reduce(mask[box[-1]])
    return tuple(box)


def require_same_size(predicted: tuple[int, ...], true: tuple[int, ...]) -> None:
    if predicted != true:
        raise ValueError(f"the prediction's shape is {predicted} but the truth's is {true}")


def _cut_at_half(prediction: np.ndarray) -> np.ndarray:
    if prediction.dtype.kind == "b":
        return prediction
    if prediction.dtype.kind == "f":
        return prediction >= _white_of(prediction) / 2
    if not is_mask(prediction):
        raise ValueError(
            "the prediction holds several integer levels, which could be classes or a soft map; "
            "pass a mask, or probabilities from 0 to 1"
        )
    return prediction > _white_of(prediction) // 2


def _white_of(prediction: np.ndarray) -> float:
    try:
        return white_level(prediction)
    except ValueError as error:
        raise ValueError(f"the prediction must be a mask or probabilities, not logits: {error}") from None
