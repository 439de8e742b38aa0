"""Runs a native loss op under autograd and torch.compile.

The op returns the value and, if asked, its gradient. The backward pass is one more op, which scales that gradient.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from geoskel_ops import native
from geoskel_ops.arguments import ACTIVATIONS, REDUCTIONS, Call

_SHARED = len(Call._fields)
_SOFTMAX = ACTIVATIONS.index("softmax")
# Whether the backward pass in progress has retain_graph=True. It is private to torch, so it may go away.
_graph_is_kept = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)


def _save(ctx: Any, call: Call, gradient: Tensor) -> None:
    ctx.save_for_backward(gradient, call.input)
    ctx.activation, ctx.include_background = call.activation, call.include_background


def _backward(ctx: Any, upstream: Tensor, may_reuse: bool) -> Tensor:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "geoskel_ops' losses have no second derivative, so they cannot run with create_graph=True. "
            "Their twins in geoskel_ops.reference can."
        )
    gradient: Tensor
    gradient, input = ctx.saved_tensors
    if may_reuse and gradient.dtype == input.dtype and ctx.activation != _SOFTMAX and ctx.include_background:
        native.ops.loss_backward_.default(upstream, gradient)
    else:
        gradient = native.ops.loss_backward.default(upstream, gradient, input, ctx.activation, ctx.include_background)
    return gradient


class _EagerLoss(torch.autograd.Function):
    """A short cut past the op's registered formula, whose handling of arguments takes longer than a small loss."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, op: Any, call: Call, own: tuple[float, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            value, gradient = op(*call, True, *own)
        _save(ctx, call, gradient)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        may_reuse = not torch.compiler.is_compiling() and not _graph_is_kept()
        return _backward(ctx, upstream, may_reuse), None, None, None


def _on_cpu(value: Any) -> Any:
    if isinstance(value, list):
        return [item.cpu() for item in value]
    return value.cpu() if isinstance(value, Tensor) else value


def run_loss(name: str, call: Call, *own: float) -> Tensor:
    """`own` are the arguments that the op takes after those of every loss."""
    input = call.input
    if not native.has_kernels(input):
        return run_loss(name, Call(*map(_on_cpu, call)), *own).to(input.device)
    if forward_ad.unpack_dual(input).tangent is not None:
        raise RuntimeError(
            "geoskel_ops' losses have no forward-mode derivative. Their twins in geoskel_ops.reference do."
        )
    op = getattr(native.ops, name).default
    with_gradient = input.requires_grad and torch.is_grad_enabled()
    value: Tensor
    if torch.compiler.is_compiling():
        value = op(*call, with_gradient, *own)[0]
        return value if with_gradient else value.detach()  # a target may require grad, but has none
    if with_gradient:
        value = _EagerLoss.apply(input, op, call, own)
    else:
        with torch._C._AutoDispatchBelowAutograd():
            value = op(*call, False, *own)[0]
    return value


def _fake_loss(*arguments: Any) -> tuple[Tensor, Tensor]:
    call, with_gradient = Call(*arguments[:_SHARED]), arguments[_SHARED]
    shape, axes = list(call.input.shape), 3 if call.input.dim() == 5 else 2
    if not call.include_background:
        shape[1] -= 1
    dtype = torch.promote_types(call.input.dtype, torch.float32)
    value = call.input.new_empty(shape[:-axes] if REDUCTIONS[call.reduction] == "none" else (), dtype=dtype)
    return value, value.new_empty(shape if with_gradient else 0)


def _set_up_formula(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    call = Call(*inputs[:_SHARED])
    _save(ctx, call, output[1])
    ctx.mark_non_differentiable(output[1])
    # torch expects a list for each list of tensors, and counts an empty list as one.
    ctx.no_gradients = [[None] * len(each) if isinstance(each, list) else None for each in inputs[1:]]


def _formula(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Any, ...]:
    return _backward(ctx, upstream, may_reuse=False), *ctx.no_gradients


def register_loss(name: str) -> None:
    """Tells torch the shapes that a native loss op returns, and its derivative."""
    torch.library.register_fake(f"geoskel::{name}", _fake_loss)
    torch.library.register_autograd(f"geoskel::{name}", _formula, setup_context=_set_up_formula)


@torch.library.register_fake("geoskel::loss_backward")
def _fake_backward(upstream: Tensor, gradient: Tensor, input: Tensor, *settings: Any) -> Tensor:
    return input.new_empty(input.shape)


@torch.library.register_fake("geoskel::loss_backward_")
def _fake_backward_in_place(upstream: Tensor, gradient: Tensor) -> None:
    return None
