"""GeoSkeletonNet (Xu, Parmar and Tu): a backbone's side outputs, fused at stride 4."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.backbones import HUB, Transformer, build_backbone
from models.norm import BatchNorm

_CELLS_PER_PATCH, _CELL_CHANNELS = 4, 48
_PRIOR_LOGIT = -3.0  # About a twentieth of the pixels are near a skeleton.


class GeoSkeletonNet(nn.Module):
    """`design="paper"` adds ASPP and fuses by 1x1 convolutions; `"best"` fuses by normalised 3x3 ones.

    A transformer's maps are all at its patches' stride, so under either design its head splits the patches.
    `"best"` adds dilated layers there, which see both sides of a limb at the cells' resolution.
    """

    def __init__(self, design: str = "paper", width: int = 256, backbone: str = "vgg16", weights: str = HUB) -> None:
        super().__init__()
        self.arguments: dict[str, Any] = {
            "arch": "geoskeletonnet",
            "design": design,
            "width": width,
            "backbone": backbone,
        }
        self.backbone = build_backbone(backbone, weights)
        self.mean = nn.Buffer(torch.tensor(self.backbone.mean).view(1, 3, 1, 1))
        self.std = nn.Buffer(torch.tensor(self.backbone.std).view(1, 3, 1, 1))

        channels = list(self.backbone.channels)
        self.aspp = nn.ModuleList()
        if isinstance(self.backbone, Transformer):
            self.sides = nn.ModuleList(nn.Identity() for _ in channels)
            self.head = _patch_splitting_head(sum(channels), width, (2, 4, 8) if design == "best" else ())
            if design == "best":
                nn.init.constant_(self.head[-1].get_parameter("bias"), _PRIOR_LOGIT)
            return
        if design == "paper":
            for rate in (2, 4, 8, 16):
                self.aspp.append(_relu(nn.Conv2d(channels[-1], 128, 3, padding=rate, dilation=rate)))
            channels.append(4 * 128)
        self.sides = nn.ModuleList(_relu(nn.Conv2d(c, width, 1)) for c in channels)

        joined = width * len(channels)
        if design == "paper":
            hidden = 2 * width
            layers = [_relu(nn.Conv2d(before, hidden, 1)) for before in (joined, hidden)]
        else:
            hidden = width
            layers = [
                _relu(nn.Conv2d(before, hidden, 3, padding=1, bias=False), BatchNorm(hidden))
                for before in (joined, hidden)
            ]
        self.head = nn.Sequential(*layers, nn.Conv2d(hidden, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        patch = self.backbone.patch
        right, bottom = ((side + patch - 1) // patch * patch - side for side in (width, height))
        image = F.pad(image, (0, right, 0, bottom))
        features = self.backbone((image - self.mean) / self.std)
        if self.aspp:
            features.append(torch.cat([branch(features[-1]) for branch in self.aspp], dim=1))
        finest, *coarser = (side(x) for side, x in zip(self.sides, features, strict=True))
        joined = torch.cat([finest, *(_resize(x, like=finest) for x in coarser)], dim=1)
        return _resize(self.head(joined).float(), like=image).narrow(2, 0, height).narrow(3, 0, width)


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x.add(super().forward(x))


def _patch_splitting_head(channels: int, width: int, dilations: tuple[int, ...]) -> nn.Sequential:
    def layer(before: int, after: int, kernel: int, dilation: int = 1) -> nn.Module:
        convolution = nn.Conv2d(before, after, kernel, padding=kernel // 2 * dilation, dilation=dilation)
        return nn.Sequential(convolution, nn.GroupNorm(math.gcd(after, 8), after), nn.GELU())

    return nn.Sequential(
        layer(channels, width, 1),
        layer(width, width, 3),
        nn.Conv2d(width, _CELLS_PER_PATCH**2 * _CELL_CHANNELS, 1),
        nn.PixelShuffle(_CELLS_PER_PATCH),
        layer(_CELL_CHANNELS, _CELL_CHANNELS, 3),
        *(_Residual(layer(_CELL_CHANNELS, _CELL_CHANNELS, 3, dilation)) for dilation in dilations),
        layer(_CELL_CHANNELS, _CELL_CHANNELS, 3),
        nn.Conv2d(_CELL_CHANNELS, 1, 1),
    )


def _relu(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(*layers, nn.ReLU(inplace=True))


def _resize(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, size=like.shape[2:], mode="bilinear").to(x.dtype)
