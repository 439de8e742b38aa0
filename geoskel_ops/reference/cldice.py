"""The soft centre-line Dice loss."""

import itertools
import math
from typing import Unpack

import torch
from torch import Tensor
from torch.nn import functional as F

from geoskel_ops.arguments import Options, prepare
from geoskel_ops.reference.maps import Map, over_maps


def _least_nearby(image: Tensor, counted: Tensor, most_steps: int) -> Tensor:
    """Over the neighbours that differ along at most `most_steps` axes. `min` gives a tie to the first in the stack."""
    padded = F.pad(image.where(counted, math.inf), (1, 1) * image.dim(), value=math.inf)
    shifts = [s for s in itertools.product((-1, 0, 1), repeat=image.dim()) if 0 < sum(map(abs, s)) <= most_steps]
    neighbours = [
        padded[tuple(slice(1 + step, 1 + step + side) for step, side in zip(shift, image.shape, strict=True))]
        for shift in shifts
    ]
    return torch.stack([image, *neighbours]).min(0).values


def _soft_skeleton(image: Tensor, counted: Tensor, iterations: int) -> tuple[Tensor, Tensor]:
    """And what the last erosion leaves."""
    skeleton = torch.zeros_like(image)
    for _ in range(iterations + 1):
        eroded = _least_nearby(image, counted, 1)
        opened = -_least_nearby(-eroded, counted, 3)
        skeleton = skeleton + (1 - skeleton) * (image - opened).relu()
        image = eroded
    return skeleton[counted], image[counted]


def soft_cldice_loss(
    input: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    *,
    iter_: int = 3,
    smooth_nr: float = 1.0,
    smooth_dr: float = 1.0,
    smooth: float = 1e-4,
    **options: Unpack[Options],
) -> Tensor:
    def cldice(map: Map) -> Tensor:
        on = map.on.to(map.p)
        predicted = _soft_skeleton(map.as_image(map.p), map.counted, iter_)[0] if map.on.any() else map.p
        wanted = torch.maximum(*_soft_skeleton(map.as_image(on), map.counted, iter_))
        precision = ((predicted * on).sum() + smooth_nr) / (predicted.sum() + smooth_dr)
        recall = ((wanted * map.p).sum() + smooth_nr) / (wanted.sum() + smooth_dr)
        return 1 - 2 * precision * recall / (precision + recall + smooth)

    return over_maps(prepare(input, target, mask, **options), cldice)
