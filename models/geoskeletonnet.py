"""GeoSkeletonNet (Xu, Parmar and Tu): a backbone's side outputs, fused at stride 4."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.backbones import HUB, build_backbone


class GeoSkeletonNet(nn.Module):
    """`design="paper"` adds ASPP and fuses by 1x1 convolutions; `"best"` fuses by normalised 3x3 ones."""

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
                _relu(nn.Conv2d(before, hidden, 3, padding=1, bias=False), nn.BatchNorm2d(hidden))
                for before in (joined, hidden)
            ]
        self.head = nn.Sequential(*layers, nn.Conv2d(hidden, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        features = self.backbone((image - self.mean) / self.std)
        if self.aspp:
            features.append(torch.cat([branch(features[-1]) for branch in self.aspp], dim=1))
        finest, *coarser = (side(x) for side, x in zip(self.sides, features, strict=True))
        joined = torch.cat([finest, *(_resize(x, like=finest) for x in coarser)], dim=1)
        return _resize(self.head(joined).float(), like=image)


def _relu(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(*layers, nn.ReLU(inplace=True))


def _resize(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, size=like.shape[2:], mode="bilinear").to(x.dtype)
