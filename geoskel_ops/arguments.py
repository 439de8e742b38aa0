"""The arguments that all losses share: their checks, and the one form in which kernels and references take them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

import torch
from torch import Tensor

from geoskel_ops.checks import (
    MOST_PIXELS,
    check_choice,
    check_device,
    check_maps,
    check_tensor,
    check_whole,
    constant_beside,
)
from geoskel_ops.spacing import Spacing, resolve_spacing
from geoskel_ops.wording import counted

type Target = Tensor | Sequence[Tensor]
type Activation = Literal["sigmoid", "softmax"] | None
type Reduction = Literal["mean", "sum", "none"]

# In the order of csrc/kernels.h.
ACTIVATIONS = (None, "sigmoid", "softmax")
REDUCTIONS = ("none", "mean", "sum")

_FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
_READABLE = _FLOATS | {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}


class Options(TypedDict, total=False):
    """The keywords that every loss takes."""

    activation: Activation
    """None (the default) if the input is probabilities; otherwise what turns its logits into them."""
    reduction: Reduction
    """Over maps; "mean" by default. "none" gives shape (B,) or (B, C)."""
    include_background: bool
    """Whether channel 0 is scored; True by default."""
    ignore_index: int | None
    """A target value whose pixels do not count; -100 by default."""
    weight: Tensor | Sequence[float] | None
    """A factor for each channel, or for each scored channel."""


class Call(NamedTuple):
    """The leading arguments of every native loss op."""

    input: Tensor
    target: Tensor | None
    points: list[Tensor]
    mask: Tensor | None
    weight: Tensor | None
    spacings: Tensor | None
    spacing_z: float
    spacing_y: float
    spacing_x: float
    activation: int
    reduction: int
    include_background: bool
    ignore_index: int
    in_float64: bool = False  # whatever the input's dtype


def check_options(activation: Activation, reduction: Reduction, ignore_index: int | None) -> None:
    if activation not in ACTIVATIONS or reduction not in REDUCTIONS:
        check_choice("activation", activation, ACTIVATIONS)
        check_choice("reduction", reduction, REDUCTIONS)
    if ignore_index is not None and ignore_index != -100:
        check_whole("ignore_index", ignore_index, -(2**63), 2**63 - 1)


def readable(tensor: Tensor) -> Tensor:
    """`tensor` in a dtype that the kernels read."""
    if tensor.dtype in _READABLE:
        return tensor
    if tensor.is_complex():
        return tensor != 0
    return tensor.float() if tensor.is_floating_point() else tensor.long()


def _is_one_plane(tensor: Tensor, input: Tensor) -> bool:
    """Whether `tensor` has the input's shape, with one channel or without the channel axis."""
    if input.dim() < 4:
        return input.dim() == 3 and tensor.shape == (input.shape[0], 1, *input.shape[1:])
    batch, sides = input.shape[0], input.shape[2:]
    return tensor.shape == (batch, *sides) or tensor.shape == (batch, 1, *sides)


def _pixel_target(target: Tensor, input: Tensor) -> Tensor:
    """One plane for several channels is a class map, whose values the kernels check."""
    check_device("target", target, input)
    if target.shape != input.shape and not _is_one_plane(target, input):
        raise ValueError(f"target has shape {tuple(target.shape)}, but input has {tuple(input.shape)}")
    return readable(target)


def _point_lists(target: Sequence[Tensor], input: Tensor, axes: int) -> list[Tensor]:
    maps = 1
    for size in input.shape[:-axes]:
        maps *= size
    if len(target) != maps:
        lists, wanted = counted(len(target), "point list"), counted(maps, "map")
        raise ValueError(f"target has {lists}, but input of shape {tuple(input.shape)} has {wanted}")
    for index, points in enumerate(target):
        check_tensor(f"target[{index}]", points)
        check_device(f"target[{index}]", points, input)
        if points.shape != (0,) and (points.dim() != 2 or points.shape[1] != axes):
            raise ValueError(f"target[{index}] must have shape (M, {axes}), but has {tuple(points.shape)}")
        if points.shape[0] > MOST_PIXELS:
            raise ValueError(f"target[{index}] has {points.shape[0]:,} points, past the limit of {MOST_PIXELS:,}")
    return [readable(points) for points in target]


def _mask(mask: Tensor, input: Tensor) -> Tensor:
    check_tensor("mask", mask)
    check_device("mask", mask, input)
    if mask.shape == input.shape or _is_one_plane(mask, input):
        return readable(mask)
    # As a mask's missing axis may be the channels', only these two ways to broadcast are unambiguous.
    is_one_map = mask.shape == input.shape[-3 if input.dim() == 5 else -2 :]
    if is_one_map or (
        mask.dim() == input.dim() and all(a in (1, b) for a, b in zip(mask.shape, input.shape, strict=True))
    ):
        return readable(mask).expand(input.shape)
    raise ValueError(f"mask has shape {tuple(mask.shape)}, but input has {tuple(input.shape)}")


def _weight(weight: Tensor | Sequence[float], input: Tensor, channels: int, first: int) -> Tensor:
    weights = weight if isinstance(weight, Tensor) else torch.tensor(weight, dtype=torch.float64)
    if weights.shape != (channels,) and weights.shape != (channels - first,):
        raise ValueError(
            f"weight must have one value for each of {channels} channels, but has shape {tuple(weights.shape)}"
        )
    return readable(constant_beside("weight", weights[len(weights) - (channels - first) :], input))


def prepare(
    input: Tensor,
    target: Target,
    mask: Tensor | None,
    spacing: Spacing = None,
    takes_points: bool = False,
    /,
    *,
    activation: Activation = None,
    reduction: Reduction = "mean",
    include_background: bool = True,
    ignore_index: int | None = -100,
    weight: Tensor | Sequence[float] | None = None,
) -> Call:
    axes = check_maps("input", input)
    if input.dtype not in _FLOATS:
        raise ValueError(f"input must be float32, float64, float16 or bfloat16, but has dtype {input.dtype}")
    check_options(activation, reduction, ignore_index)
    shape = input.shape
    channels = shape[1] if len(shape) > 3 else 1
    if channels < 2 and (activation == "softmax" or not include_background):
        option = "activation='softmax'" if activation == "softmax" else "include_background=False"
        raise ValueError(f"{option} needs two or more channels, but input has shape {tuple(shape)}")

    pixels, points = None, []
    if isinstance(target, Tensor):
        pixels = _pixel_target(target, input)
    elif takes_points and isinstance(target, (list, tuple)):
        points = _point_lists(target, input, axes)
    else:
        check_tensor("target", target)
    return Call(
        input,
        pixels,
        points,
        None if mask is None else _mask(mask, input),
        None if weight is None else _weight(weight, input, channels, 0 if include_background else 1),
        *resolve_spacing(spacing, input, axes),
        ACTIVATIONS.index(activation),
        REDUCTIONS.index(reduction),
        bool(include_background),
        -(2**63) if ignore_index is None else int(ignore_index),
    )
