"""Runs a native loss op under autograd and torch.compile.

The op returns the value and, if asked, its gradient. The backward pass is one more op, which scales that gradient.
"""

import math
from typing import Any

import torch
from torch import Tensor

from geoskel_ops import native
from geoskel_ops.arguments import REDUCTIONS, Call


class _Loss(torch.autograd.Function):
    """Not `register_autograd`, whose handling of each argument takes longer than a small loss does."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, name: str, rest: tuple[Any, ...], settings: tuple[int, int, bool]) -> Tensor:
        value, gradient = getattr(native.ops, name).default(input, *rest)
        ctx.save_for_backward(gradient, input)
        ctx.settings = settings
        return value  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "geoskel_ops' losses have no second derivative, so they cannot run with create_graph=True. "
                "Their twins in geoskel_ops.reference can."
            )
        return native.ops.loss_backward.default(upstream, *ctx.saved_tensors, *ctx.settings), None, None, None


def _on_cpu(value: Any) -> Any:
    if isinstance(value, list):
        return [item.cpu() for item in value]
    return value.cpu() if isinstance(value, Tensor) else value


def run_loss(name: str, call: Call, *own: float) -> Tensor:
    """`own` are the arguments that the op takes after those of every loss."""
    input = call.input
    if not native.has_kernels(input):
        return run_loss(name, Call(*map(_on_cpu, call)), *own).to(input.device)
    if input.requires_grad and torch.is_grad_enabled():
        settings = (call.activation, call.reduction, call.include_background)
        return _Loss.apply(input, name, (*call[1:], True, *own), settings)  # type: ignore[no-any-return]
    # A target may require grad, but has none.
    with torch.no_grad():
        return getattr(native.ops, name).default(*call, False, *own)[0]  # type: ignore[no-any-return]


def _fake_loss(*arguments: Any) -> tuple[Tensor, Tensor]:
    call, with_gradient = Call(*arguments[: len(Call._fields)]), arguments[len(Call._fields)]
    shape, axes = list(call.input.shape), 3 if call.input.dim() == 5 else 2
    if not call.include_background:
        shape[1] -= 1
    maps, dtype = shape[:-axes], torch.promote_types(call.input.dtype, torch.float32)
    value = call.input.new_empty(maps if REDUCTIONS[call.reduction] == "none" else (), dtype=dtype)
    return value, value.new_empty(math.prod(shape) + math.prod(maps) if with_gradient else 0)


def register_loss(name: str) -> None:
    """Tells torch.compile the shapes that a native loss op returns."""
    torch.library.register_fake(f"geoskel::{name}", _fake_loss)


@torch.library.register_fake("geoskel::loss_backward")
def _fake_backward(upstream: Tensor, gradient: Tensor, input: Tensor, *settings: Any) -> Tensor:
    return input.new_empty(input.shape)
