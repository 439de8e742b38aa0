"""Runs a native loss op under autograd and torch.compile.

The op returns the value and, if asked, its gradient. The backward pass is one more op, which scales that gradient.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from geoskel_ops import native
from geoskel_ops.arguments import ACTIVATIONS, REDUCTIONS, Call

_SHARED = len(Call._fields)
_SOFTMAX = ACTIVATIONS.index("softmax")


def _private(path: str, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """A short cut that torch may drop in any release. `otherwise` is slower, and gives the same results."""
    try:
        found: Any = reduce(getattr, path.split("."), torch)
    except AttributeError:
        return otherwise
    return found


_without_autograd = _private("_C._AutoDispatchBelowAutograd", torch.no_grad)
# Whether the backward pass in progress has retain_graph=True.
_graph_is_kept = _private("_C._autograd._get_current_graph_task_keep_graph", lambda: True)
# False where a vectorised Jacobian passes many tensors as one.
_is_single = _private("_C._has_storage", lambda tensor: False)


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
    def forward(ctx: Any, input: Tensor, work: tuple[Any, Call, tuple[float, ...]]) -> Any:
        op, call, own = work
        with _without_autograd():
            value, gradient = op(*call, True, *own)
        _save(ctx, call, gradient)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        may_reuse = not torch.compiler.is_compiling() and not _graph_is_kept() and _is_single(upstream)
        return _backward(ctx, upstream, may_reuse), None


def _each_tensor(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, list):
        return [change(item) for item in value]
    return change(value) if isinstance(value, Tensor) else value


def _refuse_transform(*_: Any) -> NoReturn:
    raise RuntimeError(
        "geoskel_ops' losses do not run under torch.vmap or torch.func's other transforms. Pass the whole batch: "
        "reduction='none' gives each map's value, and torch.autograd.grad of their sum each map's gradient."
    ) from None


def run_loss(name: str, call: Call, *own: float) -> Tensor:
    """`own` are the arguments that the op takes after those of every loss."""
    input = call.input
    if not native.has_kernels(input):
        return run_loss(name, Call(*(_each_tensor(Tensor.cpu, each) for each in call)), *own).to(input.device)
    if forward_ad.unpack_dual(input).tangent is not None:
        raise RuntimeError(
            "geoskel_ops' losses have no forward-mode derivative. Their twins in geoskel_ops.reference do."
        )
    try:
        return _run_op(getattr(native.ops, name).default, call, own)
    except RuntimeError as error:
        if "functorch" in str(error):  # torch's own refusal is advice for this file's author.
            _refuse_transform()
        native.raise_if_bad_input(error)
        raise


def _run_op(op: Callable[..., tuple[Tensor, Tensor]], call: Call, own: tuple[float, ...]) -> Tensor:
    with_gradient = call.input.requires_grad and torch.is_grad_enabled()
    is_traced = torch.jit.is_tracing()  # A trace is checked against a second one, made without gradients.
    if is_traced or torch.compiler.is_compiling():
        others = [_each_tensor(Tensor.detach, each) for each in call[1:]]  # A target may require grad, but has none.
        return op(call.input, *others, with_gradient or is_traced, *own)[0]
    if with_gradient:
        return _EagerLoss.apply(call.input, (op, call, own))
    with _without_autograd():
        return op(*call, False, *own)[0]


def _fake_loss(*arguments: Any) -> tuple[Tensor, Tensor]:
    call, with_gradient = Call(*arguments[:_SHARED]), arguments[_SHARED]
    shape, axes = list(call.input.shape), 3 if call.input.dim() == 5 else 2
    if not call.include_background:
        shape[1] -= 1
    dtype = torch.promote_types(call.input.dtype, torch.float32)
    value = call.input.new_empty(shape[:-axes] if REDUCTIONS[call.reduction] == "none" else (), dtype=dtype)
    return value, value.new_empty(shape if with_gradient else 0)


def _set_up_formula(name: str, ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    call, (with_gradient, *own), gradient = Call(*inputs[:_SHARED]), inputs[_SHARED:], output[1]
    if not with_gradient:  # The call was exported from an input that needed none.
        gradient = getattr(native.ops, name).default(*call, True, *own)[1]
    _save(ctx, call, gradient)
    ctx.mark_non_differentiable(output[1])
    # torch expects a list for each list of tensors, and counts an empty list as one.
    ctx.no_gradients = [[None] * len(each) if isinstance(each, list) else None for each in inputs[1:]]


def _formula(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Any, ...]:
    return _backward(ctx, upstream, may_reuse=False), *ctx.no_gradients


def register_loss(name: str) -> None:
    """Tells torch the shapes that a native loss op returns, and its derivative."""
    torch.library.register_fake(f"geoskel::{name}", _fake_loss)
    torch.library.register_autograd(f"geoskel::{name}", _formula, setup_context=partial(_set_up_formula, name))
    torch.library.register_vmap(f"geoskel::{name}", _refuse_transform)


@torch.library.register_fake("geoskel::loss_backward")
def _fake_backward(upstream: Tensor, gradient: Tensor, input: Tensor, *settings: Any) -> Tensor:
    return input.new_empty(input.shape)


@torch.library.register_fake("geoskel::loss_backward_")
def _fake_backward_in_place(upstream: Tensor, gradient: Tensor) -> None:
    return None
