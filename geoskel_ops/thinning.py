"""Thinning to lines one pixel wide."""

import torch
from torch import Tensor

from geoskel_ops import native
from geoskel_ops.arguments import readable
from geoskel_ops.checks import check_maps


def thin(mask: Tensor) -> Tensor:
    """Thins the non-zero pixels of each map, exactly as `skimage.morphology.thin` does.

    Args:
        mask: (H, W), (B, H, W) or (B, C, H, W), of any dtype.

    Returns:
        A bool tensor of the same shape.
    """
    if check_maps("mask", mask) != 2:
        raise ValueError(f"thin takes 2-D maps, but mask has the shape of volumes, {tuple(mask.shape)}")
    source = readable(mask.detach() if native.has_kernels(mask) else mask.detach().cpu())
    thinned: Tensor = native.ops.thin.default(source)
    return thinned.to(mask.device)


@torch.library.register_fake("geoskel::thin")
def _fake(mask: Tensor) -> Tensor:
    return mask.new_empty(mask.shape, dtype=torch.bool)
