"""Thinning to lines one pixel wide."""

import torch
from torch import Tensor

from geoskel_ops import native
from geoskel_ops.arguments import readable
from geoskel_ops.checks import check_maps


def thin(mask: Tensor) -> Tensor:
    """Thins the non-zero pixels of each map to lines: in 2-D exactly as `skimage.morphology.thin` does.

    A volume becomes curves with the same pieces, tunnels and cavities, and no object vanishes.

    Args:
        mask: (H, W), (B, H, W), (B, C, H, W) or (B, C, D, H, W), of any dtype.

    Returns:
        A bool tensor of the same shape.
    """
    check_maps("mask", mask)
    source = readable(mask.detach() if native.has_kernels(mask) else mask.detach().cpu())
    thinned: Tensor = native.ops.thin.default(source)
    return thinned.to(mask.device)


@torch.library.register_fake("geoskel::thin")
def _fake(mask: Tensor) -> Tensor:
    return mask.new_empty(mask.shape, dtype=torch.bool)
