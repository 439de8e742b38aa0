"""Checks of single arguments. Each raises an error that names the argument and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import torch
from torch import Tensor

LONGEST_SIDE = 2**20
MOST_PIXELS = 2**28


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, but is {type(value).__name__}")


def check_device(name: str, tensor: Tensor, input: Tensor) -> None:
    if tensor.device != input.device:
        raise ValueError(f"{name} is on device {tensor.device}, but input is on {input.device}")


def constant_beside(name: str, values: Tensor, input: Tensor) -> Tensor:
    """A small tensor of settings, on the input's device."""
    if values.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires grad, but gets none from geoskel_ops; pass {name}.detach()")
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


def check_maps(name: str, tensor: Tensor) -> int:
    """Returns the number of spatial axes."""
    check_tensor(name, tensor)
    shape = tensor.shape
    if not 2 <= len(shape) <= 5:
        raise ValueError(
            f"{name} must have shape (H, W), (B, H, W), (B, C, H, W) or (B, C, D, H, W), but has {tuple(shape)}"
        )
    depth = shape[2] if len(shape) == 5 else 1
    height, width = shape[-2], shape[-1]
    if not 0 < depth * height * width <= MOST_PIXELS or max(depth, height, width) > LONGEST_SIDE:
        raise ValueError(
            f"{name} has shape {tuple(shape)}, but a map's sides must be from 1 to the limit of {LONGEST_SIDE:,}, "
            f"with at most {MOST_PIXELS:,} pixels in all"
        )
    return 3 if len(shape) == 5 else 2
