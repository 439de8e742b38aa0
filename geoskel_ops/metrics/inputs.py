"""Turns the arrays and tensors that users pass into checked NumPy maps."""

import numpy as np
import torch

from geoskel_ops.checks import LONGEST_SIDE, check_channels_first
from geoskel_ops.grey_levels import is_mask, to_unit_range, white_level

type Map = np.ndarray | torch.Tensor
type Box = tuple[slice, ...]

MAX_PIXELS = 8192 * 8192
MAX_CLASS = 65535
_VOID = 255


def to_numbers(values: Map, role: str) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        # NumPy lacks bfloat16, and is slow in float16.
        values = (values.float() if values.dtype in (torch.bfloat16, torch.float16) else values).numpy(force=True)
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise ValueError(f"the {role} must hold numbers, not {array.dtype}")
    return array


def to_array(values: Map, role: str, max_axes: int = 2, is_volume: bool = False) -> np.ndarray:
    """The map on the CPU, without the batch and channel axes of size 1 that a network leaves in front.

    A volume keeps its three axes, even if it is one slice deep.
    """
    array = to_numbers(values, role)
    shape = array.shape
    if len(shape) > 2 and not is_volume:
        way_out = "pass one channel, as in [..., 0], or a volume as (1, 1, D, H, W) where one is taken"
        check_channels_first(f"the {role}", shape, way_out)
        if len(shape) == 5:
            raise ValueError(f"the {role} must be a 2-D map, but has the shape of a volume, {shape}")
    while array.ndim > (3 if is_volume else 2) and len(array) == 1:
        array = array[0]
    if not 2 <= array.ndim <= (3 if is_volume else max_axes) or array.size == 0:
        raise ValueError(f"the {role} must be one map, but its shape is {shape}")
    height, width = array.shape[-2:]
    if height * width > MAX_PIXELS or max(height, width) > LONGEST_SIDE:
        limit = f"{MAX_PIXELS:,} pixels and {LONGEST_SIDE:,} a side"
        raise ValueError(f"the {role} is {height} x {width}, past the limit of {limit}")
    return array


def to_probabilities(prediction: Map) -> np.ndarray:
    array = to_array(prediction, "prediction")
    return to_unit_range(array, _white_of(array))


def to_label(truth: Map, max_axes: int = 2, is_volume: bool = False) -> np.ndarray:
    return marked_pixels(to_array(truth, "truth", max_axes, is_volume))


def marked_pixels(array: np.ndarray, role: str = "truth") -> np.ndarray:
    """Bool. It may be the caller's own array, whose bytes need not be 0 and 1: Pillow's are 0 and 255."""
    if array.dtype.kind == "b":
        return array
    # Whole numbers are wrong only if negative or void: read as unsigned, from 255 up.
    is_small = array.dtype.kind != "f" and array.view(array.dtype.str.replace("i", "u")).max() < _VOID
    # Read as signed, bytes of 0, 1 and 255 peak at 1.
    if array.dtype == np.uint8 and (is_small or array.view(np.int8).max() != 1):
        return array.view(bool)
    marked = array != 0
    if not (is_small or _has_one_level(array, marked)):
        check_levels(array[marked], role)
    return marked


def to_masks(prediction: Map, truth: Map, max_axes: int = 2, is_volume: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Both maps as bool: the prediction cut at one half, the truth wherever it is not zero."""
    predicted = cut_at_half(to_array(prediction, "prediction", max_axes, is_volume))
    true = to_label(truth, max_axes, is_volume)
    require_same_size(predicted.shape, true.shape)
    return predicted, true


def has_volume_shape(prediction: Map, truth: Map) -> bool:
    """Whether either is (B, C, D, H, W)."""
    return getattr(prediction, "ndim", 0) == 5 or getattr(truth, "ndim", 0) == 5


def bounding_box(mask: np.ndarray) -> Box:
    """Of a mask that is not empty."""
    box = []
    for _ in range(mask.ndim):
        occupied = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
        box.append(slice(int(occupied[0]), int(occupied[-1]) + 1))
        mask = np.logical_or.reduce(mask[box[-1]])
    return tuple(box)


def thinning_box(mask: np.ndarray) -> Box:
    """The bounding box from even coordinates on, since a volume's thinning depends on their parity."""
    return tuple(slice(span.start - span.start % 2, span.stop) for span in bounding_box(mask))


def framed(mask: np.ndarray) -> np.ndarray:
    """A copy in C order, with bytes of 0 and 1, and an empty pixel before and after it along each axis."""
    frame = np.zeros([side + 2 for side in mask.shape], bool)
    frame[(slice(1, -1),) * mask.ndim] = mask
    return np.not_equal(frame.view(np.uint8), 0, out=frame)


def check_classes(values: np.ndarray, role: str, last: int = MAX_CLASS) -> None:
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= last:
        raise ValueError(
            f"the {role} is a class map, whose values must be from 0 to {last}, but they span {low} to {high}; "
            "check num_classes, and name a void value with ignore_index"
        )
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        raise ValueError(
            f"the {role} is a class map, but holds fractions; pass the argmax of probabilities, and resize classes "
            'with mode="nearest-exact"'
        )


def require_same_size(predicted: tuple[int, ...], true: tuple[int, ...]) -> None:
    if predicted != true:
        raise ValueError(f"the prediction's shape is {predicted} but the truth's is {true}")


def _has_one_level(array: np.ndarray, marked: np.ndarray) -> bool:
    """Whether the marked values are all the same, and at least 1."""
    level = array.flat[marked.argmax()]
    differs = array == level
    differs ^= marked
    return bool(level >= 1 and not differs.any())


def check_levels(levels: np.ndarray, role: str) -> None:
    """`levels` are a truth's values other than zero."""
    if levels.size == 0:
        return
    least = levels.min()
    if not least > 0:
        raise ValueError(f"the {role} cannot hold negative values or NaN")
    if least < 1:
        raise ValueError(
            f"the {role} has values between 0 and 1, such as {least!s}; pass `{role} > 0` for a faint or resized mask, "
            f"or `{role} > 0.5` for a soft label"
        )
    if least == 1 and levels.max() == _VOID and ((levels == 1) | (levels == _VOID)).all():
        raise ValueError(
            f"the {role} holds 0, 1 and 255, where 255 usually marks void pixels; to leave them out, pass "
            f"ignore_index=255 where it is taken, or else `{role} == 1` and `prediction * ({role} != 255)`; "
            f"to count them as marked, pass `{role} > 0`"
        )


def cut_at_half(prediction: np.ndarray) -> np.ndarray:
    if prediction.dtype.kind == "b":
        return prediction
    if prediction.dtype.kind == "f":
        return prediction >= _white_of(prediction) / 2
    if not is_mask(prediction):
        raise ValueError(
            "the prediction holds several integer levels, which could be classes or a soft map; "
            "pass a mask or probabilities from 0 to 1, or give classes to segmentation_scores with num_classes"
        )
    return prediction > _white_of(prediction) // 2


def _white_of(prediction: np.ndarray) -> float:
    try:
        return white_level(prediction)
    except ValueError as error:
        raise ValueError(
            f"the prediction must be a mask or probabilities, not logits, nor classes without num_classes: {error}"
        ) from None
