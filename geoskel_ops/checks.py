"""Checks of single arguments. Each raises an error that names the argument and its value."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real

import torch
from torch import Tensor

LONGEST_SIDE = 2**20
MOST_PIXELS = 2**28
# A last axis this short, after sides this long, holds channels.
_MOST_CHANNELS, _SHORTEST_SIDE = 4, 16


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, but is {type(value).__name__}")


def check_device(name: str, tensor: Tensor, input: Tensor) -> None:
    if tensor.device != input.device:
        raise ValueError(f"{name} is on device {tensor.device}, but input is on {input.device}")


def constant_beside(name: str, values: Tensor, input: Tensor) -> Tensor:
    """A small tensor of settings, on the device that computes `input`."""
    if values.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires grad, but gets none from geoskel_ops; pass {name}.detach()")
    if not (input.is_cpu or input.is_cuda or input.is_meta):
        return values.cpu()  # The input follows, and its own device, such as Apple's, may lack float64.
    is_upload = values.is_cpu and input.is_cuda
    if is_upload and not torch.compiler.is_compiling() and torch.cuda.is_current_stream_capturing():
        raise ValueError(f"{name} is on the host, which a CUDA graph cannot read; pass a tensor on {input.device}")
    return values.to(input.device, non_blocking=is_upload)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but is {value!r}")


def check_range(name: str, value: float, low: float, high: float = math.inf, *, above: bool = False) -> None:
    """`value` lies from `low`, or `above` it, to below `high`."""
    if not (isinstance(value, (float, int, Real)) and (low < value if above else low <= value) and value < high):
        raise ValueError(f"{name} must be a number in {'(' if above else '['}{low}, {high}), but is {value!r}")


def check_whole(name: str, value: int, low: int, high: int) -> None:
    if isinstance(value, bool) or not (isinstance(value, (int, Integral)) and low <= value <= high):
        raise ValueError(f"{name} must be an integer from {low} to {high}, but is {value!r}")


def check_channels_first(name: str, shape: Sequence[int], way_out: str) -> None:
    """Refuses (H, W, C), (B, H, W, C) and (B, D, H, W, C), which would pass for many narrow maps."""
    if len(shape) < 3 or shape[-1] > _MOST_CHANNELS:
        return
    if all(side >= _SHORTEST_SIDE for side in shape[0 if len(shape) == 3 else 1 : -1]):
        raise ValueError(f"{name} has shape {tuple(shape)}, which looks like a channels-last layout; {way_out}")


def check_maps(name: str, tensor: Tensor) -> int:
    """Returns the number of spatial axes."""
    check_tensor(name, tensor)
    shape = tensor.shape
    rank = len(shape)
    if not 2 <= rank <= 5:
        raise ValueError(
            f"{name} must have shape (H, W), (B, H, W), (B, C, H, W) or (B, C, D, H, W), but has {tuple(shape)}"
        )
    depth, height, width = shape[2] if rank == 5 else 1, shape[-2], shape[-1]
    has_long_side = depth > LONGEST_SIDE or height > LONGEST_SIDE or width > LONGEST_SIDE
    if has_long_side or not 0 < depth * height * width <= MOST_PIXELS:
        raise ValueError(
            f"{name} has shape {tuple(shape)}, but a map's sides must be from 1 to the limit of {LONGEST_SIDE:,}, "
            f"with at most {MOST_PIXELS:,} pixels in all"
        )
    check_channels_first(
        name,
        shape,
        "the channels go before the sides, as .movedim(-1, 1) puts a batch's and .movedim(-1, 0) one image's. "
        "If the maps really are that narrow, transpose them",
    )
    return 3 if rank == 5 else 2
