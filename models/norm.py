"""Batch normalisation that stays accurate over large batches on a CPU.

PyTorch's channels-last CPU kernel adds a channel's values one by one in float32. Over the U-Net paper's 2**21 it is
off by 1%, and gradients by up to half. Here it adds up each column of the images, and the columns are then combined.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MOST_ADDED_IN_TURN = 2**15


class BatchNorm(nn.BatchNorm2d):
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    momentum: float

    def forward(self, input: Tensor) -> Tensor:
        count = input.numel() // self.num_features
        # The compiler's own sums are accurate.
        if torch.compiler.is_compiling() or not (self.training and input.is_cpu and count > _MOST_ADDED_IN_TURN):
            return super().forward(input)
        mean, variance = self._statistics(input.detach())
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        self.num_batches_tracked += 1
        return _Normalise.apply(input, self.weight, self.bias, mean, variance, self.eps)

    def _statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        columns = _columns(x)
        unused = self.running_mean.new_zeros(2, columns.shape[1])  # Running averages, whose type the results take.
        by_column = torch.batch_norm_update_stats(columns, unused[0], unused[1], 0.0)
        means, variances = (each.view(-1, self.num_features) for each in by_column)
        return means.mean(0), variances.mean(0) + means.var(0, correction=0)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, eps: float
    ) -> Tensor:
        ctx.save_for_backward(x, weight, mean, variance)
        ctx.eps = eps
        return F.batch_norm(x, mean, variance, weight, bias, eps=eps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, variance = ctx.saved_tensors
        precision = (variance + ctx.eps).rsqrt()
        weights, means, precisions = (each.repeat(x.shape[3]) for each in (weight, mean, precision))
        _, *by_column = torch.ops.aten.native_batch_norm_backward(
            _columns(gradient), _columns(x), weights, None, None, means, precisions, True, ctx.eps, [False, True, True]
        )
        of_weight, of_bias = (sums.view(-1, len(weight)).sum(0) for sums in by_column)
        scale = (weight * precision).to(x.dtype)
        share = scale.to(mean.dtype) / -x[:, 0].numel()
        through_statistics = F.batch_norm(x, mean, variance, share * of_weight, share * of_bias, eps=ctx.eps)
        return through_statistics.addcmul_(gradient, scale.view(-1, 1, 1)), of_weight, of_bias, None, None, None


def _columns(x: Tensor) -> Tensor:
    """(B, C, H, W) as (B * H, W * C), which is a view of a channels-last tensor."""
    return x.permute(0, 2, 3, 1).flatten(2).flatten(0, 1)
