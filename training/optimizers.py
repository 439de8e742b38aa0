"""AdamW, and Muon (Jordan et al., 2024), which fits a convolutional net in a fraction of the updates."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from training.recipes import Recipe

_MOMENTUM = 0.9
_ADAM_STEP_SIZE = 0.2  # Adam's usual root mean square, so that one rate and one decay suit both methods.
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Five rounds bring all but the least singular values near 1.


def make_optimizer(model: nn.Module, recipe: Recipe, dtype: torch.dtype = torch.float32) -> torch.optim.Optimizer:
    """Each group has a `peak_lr`. `dtype` is that of Muon's matrix products."""
    alike: dict[tuple[float, float, tuple[int, ...]], list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            lr = recipe.lr * (recipe.backbone_lr_factor if name.startswith("backbone.") else 1)
            decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
            shape = tuple(parameter.shape) if recipe.optimizer == "muon" and _is_hidden_filter(parameter) else ()
            alike.setdefault((lr, decay, shape), []).append(parameter)
    groups = [
        {"params": parameters, "peak_lr": lr, "weight_decay": decay, "orthogonal": bool(shape)}
        for (lr, decay, shape), parameters in alike.items()
    ]
    return Muon(groups, dtype) if recipe.optimizer == "muon" else torch.optim.AdamW(groups, fused=True)


class Muon(torch.optim.AdamW):
    """Steps each `orthogonal` group, whose filters have one shape, along its orthogonalised Nesterov momentum.

    torch.optim.Muon takes no filters, handles one matrix at a time, and needs bfloat16, which most CPUs lack.
    """

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        # A fused optimiser is trusted to unscale float16's gradients, which the steps below do not.
        super().__init__(groups, fused=dtype != torch.float16)
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not group["orthogonal"]:
                continue
            gradients = torch.stack([filters.grad for filters in group["params"]]).flatten(2)
            momentum = group["momentum"].to(gradients.device) if "momentum" in group else torch.zeros_like(gradients)
            group["momentum"] = momentum.lerp_(gradients, 1 - _MOMENTUM)
            directions = orthogonalise(gradients.lerp_(momentum, _MOMENTUM), self.dtype)
            size = group["lr"] * _ADAM_STEP_SIZE * math.sqrt(max(directions.shape[1:]))
            for filters, direction in zip(group["params"], directions, strict=True):
                filters.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction.view(filters.shape), alpha=size)
                filters.grad = None  # AdamW then passes over them.
        super().step()


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Keeps the singular vectors of each of (N, rows, columns) matrices, and makes its singular values about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)).to(dtype)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def _is_hidden_filter(parameter: Tensor) -> bool:
    """Not a first, last or depthwise convolution's, which have few channels on one side."""
    return parameter.ndim == 4 and min(parameter.shape[:2]) > 4
