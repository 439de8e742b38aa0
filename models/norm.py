"""Batch normalisation that stays accurate over large batches on a CPU."""

import torch
from torch import Tensor, nn

# PyTorch's channels-last CPU kernel adds a channel's values one by one in float32. Up to this many, it is off by less
# than bfloat16 rounds; over the U-Net paper's 2**21 it is off by 1%, and gradients by up to half.
_MOST_ADDED_IN_TURN = 2**17


class BatchNorm(nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.is_cpu and input.numel() > _MOST_ADDED_IN_TURN * self.num_features:
            # Only here: a whole net run channels-first takes far more memory.
            output = super().forward(input.contiguous())
            # Going back through `flatten` makes the gradient channels-first too, which the fast backward kernel needs.
            return output.flatten().view_as(output).contiguous(memory_format=torch.channels_last)
        return super().forward(input)
