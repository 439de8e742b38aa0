"""U-Nets: Ghanem and Anani's, a residual one, and the chain that trains either in turn."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.distances import DISTANCE_CHANNELS, distance_features
from models.norm import BatchNorm


class StagedUNet(nn.Module):
    """U-Nets in series, each correcting the one before it. Only the last is trained.

    The first sees a shape's brightest pixel as `input_scale` or, with `colour`, white as that. With `distances`,
    the image comes with its distance map.
    """

    def __init__(
        self,
        design: str = "paper",
        width: int = 32,
        stages: int = 1,
        input_scale: float = 1.0,
        levels: int = 6,
        colour: bool = False,
        stride: int = 1,
        distances: bool = False,
    ) -> None:
        super().__init__()
        self.design, self.width, self.levels, self.stride = design, width, levels, stride
        self.input_scale, self.colour, self.distances = input_scale, colour, distances
        self.stages = nn.ModuleList()
        for _ in range(stages):
            self.add_stage()

    @property
    def arguments(self) -> dict[str, Any]:
        names = "design", "width", "levels", "stride", "input_scale", "colour", "distances"
        return {"arch": "unet2stage", "stages": len(self.stages)} | {name: getattr(self, name) for name in names}

    def add_stage(self) -> None:
        self.stages.requires_grad_(False)
        channels = (3 if self.colour else 1) + self.distances * DISTANCE_CHANNELS
        if self.design == "paper":
            self.stages.append(SeparableUNet(self.width, 1 if self.stages else channels))
        else:
            self.stages.append(ResidualUNet(channels + bool(self.stages), self.width, self.levels, self.stride))

    def train(self, mode: bool = True) -> StagedUNet:
        super().train(mode)
        for frozen in list(self.stages)[:-1]:
            frozen.eval()
        return self

    def forward(self, image: Tensor) -> Tensor:
        return self.run_stages(self.prepare(image))

    def prepare(self, image: Tensor) -> Tensor:
        """The steps that must see the whole image. The stages can then run on tiles of the result."""
        if not self.colour:  # Shapes saved as 0/1 and as 0/255 must mean the same.
            grey = image.mean(1, keepdim=True)
            image = grey / grey.amax((2, 3), keepdim=True).clamp_min(1e-6)
        if self.distances:
            image = torch.cat([image, distance_features(image.mean(1, keepdim=True))], 1)
        return image

    def run_stages(self, image: Tensor) -> Tensor:
        first, *correctors = self.stages
        logits = first(image * self.input_scale)
        for corrector in correctors:
            mask = (logits > 0).to(image.dtype)
            logits = corrector(mask if self.design == "paper" else torch.cat([image, mask], 1))
        return logits


class SeparableUNet(nn.Module):
    """One stage as the paper's authors ran it, with Keras's initialisation."""

    def __init__(self, width: int = 32, channels: int = 1) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width]
        stem = nn.Sequential(
            nn.Conv2d(channels, width, 3, padding=1),
            _keras_norm(width),
            *_dense(width, width),
            *_separable(width, width),
        )
        self.encoder = nn.ModuleList([stem])
        for before, c in pairwise(widths):
            self.encoder.append(nn.Sequential(*_separable(before, c), *_separable(c, c), *_separable(c, c)))
        self.decoder = nn.ModuleList()
        before = widths[-1]
        for c in reversed(widths):
            self.decoder.append(nn.Sequential(*_dense(before, c), *_separable(c, c), *_separable(c, c)))
            before = 2 * c
        self.classes = nn.Conv2d(2 * width, 2, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.encoder:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 3, stride=2, ceil_mode=True)  # Pads the bottom and right only.
        for block in self.decoder:
            x = _join(block(x), skips.pop())
        background, skeleton = self.classes(x).float().chunk(2, dim=1)
        return skeleton - background  # The softmax of two classes is the sigmoid of their difference.


class ResidualUNet(nn.Module):
    """A U-Net of residual blocks, on cells of `stride` pixels a side, which each give all their pixels' logits."""

    def __init__(self, channels: int, width: int, levels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        widths = [width * min(2**level, 8 // stride) for level in range(levels)]
        self.stem = nn.Conv2d(channels, width, 2 * stride + 1, stride, padding=stride)
        self.encoder = nn.ModuleList(_Residual(before, c) for before, c in pairwise([width, *widths]))
        self.decoder = nn.ModuleList(_Residual(below + c, c) for below, c in pairwise(reversed(widths)))
        self.logit = nn.Conv2d(width, stride**2, 1)
        nn.init.constant_(self.logit.bias, -4.0)  # type: ignore[arg-type]  # Few pixels are skeleton.

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        x = self.stem(x)
        skips: list[Tensor] = []
        for block in self.encoder:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for block, skip in zip(self.decoder, reversed(skips[:-1]), strict=True):
            x = block(_join(x, skip))
        return F.pixel_shuffle(self.logit(x).float(), self.stride).narrow(2, 0, height).narrow(3, 0, width)


class _Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.project = nn.Identity() if before == after else nn.Conv2d(before, after, 1, bias=False)
        self.body = nn.Sequential(
            nn.Conv2d(before, after, 3, padding=1, bias=False),
            BatchNorm(after),
            nn.ReLU(inplace=True),
            nn.Conv2d(after, after, 3, padding=1, bias=False),
            BatchNorm(after),
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.project(x) + self.body(x), inplace=True)


def _join(coarse: Tensor, skip: Tensor) -> Tensor:
    # Nearest-neighbour resizing is exact in half precision, where CUDA's autocast would widen it.
    with torch.autocast(coarse.device.type, enabled=False):
        return torch.cat([F.interpolate(coarse, size=skip.shape[2:]), skip], dim=1)


def _keras_norm(channels: int) -> nn.Module:
    return BatchNorm(channels, eps=1e-3)


def _dense(before: int, after: int) -> list[nn.Module]:
    return [nn.ReLU(inplace=True), nn.Conv2d(before, after, 3, padding=1), _keras_norm(after)]


def _separable(before: int, after: int) -> list[nn.Module]:
    depthwise = nn.Conv2d(before, before, 3, padding=1, groups=before, bias=False)
    return [nn.ReLU(inplace=True), depthwise, nn.Conv2d(before, after, 1), _keras_norm(after)]
