"""Trains a small U-Net to find objects from one point each, and chooses how to read points from its maps."""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import trange

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # models/ and training/ are not installed.

from geoskel_ops import distance_transform, find_points
from geoskel_ops.metrics import point_scores
from models.unet import ResidualUNet
from training.inference import one_view
from training.memory import keep_freed_memory
from training.resizing import resize
from training.tiles import in_tiles
from training.views import VIEW_SETS, apply_view, undo_view

NET_RADIUS = 5.0  # Images are shrunk until a match's radius is at most this many pixels.
CROP, BATCH = 64, 8
MARGIN = 8  # A point this far outside a crop still shapes its heat map.

type Criterion = Callable[[Tensor, list[Tensor]], Tensor]


class Scene(NamedTuple):
    image: Tensor  # (3, H, W), as the net sees it
    points: Tensor  # (M, 2) rows and columns in those pixels
    spacing: Tensor  # the size of such a pixel in the file's

    def in_file_pixels(self, points: Tensor) -> Tensor:
        return (points + 0.5) * self.spacing - 0.5


def make_scene(image: np.ndarray, points: np.ndarray, radius: float) -> Scene:
    size = tuple(max(round(side * min(NET_RADIUS / radius, 1)), 1) for side in image.shape[:2])
    spacing = torch.tensor(image.shape[:2]) / torch.tensor(size)
    shrunk = torch.from_numpy(resize(image, size)).permute(2, 0, 1)
    return Scene(shrunk / 64 - 2, (torch.from_numpy(points).float() + 0.5) / spacing - 0.5, spacing)


def heat_map_loss(logits: Tensor, points: list[Tensor], sigma: float = 2.0) -> Tensor:
    """Cross-entropy against a Gaussian of the distance to the nearest point."""
    dots = torch.zeros(len(points), 1, *(side + 2 * MARGIN for side in logits.shape[2:]), dtype=torch.bool)
    for own, nearby in zip(dots, points, strict=True):
        own[0][(nearby + MARGIN).round().long().unbind(1)] = True
    distances = distance_transform(dots)[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
    return F.binary_cross_entropy_with_logits(logits, torch.exp(-0.5 * (distances / sigma) ** 2))


def within_crop(points: Tensor, margin: float = 0) -> Tensor:
    return points[(points - (CROP - 1) / 2).abs().amax(1) < CROP / 2 + margin]


def random_crop(scene: Scene) -> tuple[Tensor, Tensor]:
    """Turned, mirrored, zoomed and tinted; and its points, with those in the margin."""
    angle, zoom, mirror = (2 * torch.rand(3) - 1).tolist()
    cos, sin = math.cos(math.pi * angle), math.sin(math.pi * angle)
    turn = math.exp(0.15 * zoom) * torch.tensor([[cos, sin], [-sin, cos]]) * torch.tensor([1, math.copysign(1, mirror)])
    size = torch.tensor(scene.image.shape[1:])
    centre = (size - 1) / 2 + (torch.rand(2) - 0.5) * (size - 0.6 * CROP).clamp_min(0)
    offsets = torch.cartesian_prod(*[torch.arange(CROP) - (CROP - 1) / 2] * 2).view(1, CROP, CROP, 2)
    grid = (2 * (offsets @ turn + centre) + 1) / size - 1
    crop = F.grid_sample(scene.image[None], grid.flip(3), align_corners=False)[0]
    contrast, brightness, tint = (0.4 * torch.rand(5, 1, 1) - 0.2).split([1, 1, 3])
    points = (scene.points - centre) @ turn.inverse() + (CROP - 1) / 2
    return crop * (1 + contrast) + brightness + tint / 2, within_crop(points, MARGIN - 1)


def train(scenes: Sequence[Scene], criterion: Criterion, steps: int, seed: int) -> nn.Module:
    keep_freed_memory()
    torch.manual_seed(seed)
    net = ResidualUNet(3, width=12, levels=3, stride=1).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps, pct_start=0.1)
    for _ in trange(steps, desc="training", leave=False, disable=None):
        crops, points = zip(*(random_crop(scenes[i]) for i in torch.randint(len(scenes), (BATCH,))), strict=True)
        optimizer.zero_grad()
        criterion(net(torch.stack(crops).contiguous(memory_format=torch.channels_last)), list(points)).backward()
        optimizer.step()
        schedule.step()
    return net.eval()


@torch.inference_mode()
def predict(net: nn.Module, scene: Scene) -> Tensor:
    """(H, W) probabilities, the mean of the eight turns and mirrors."""

    def seen_in(view: int) -> Tensor:
        image = apply_view(scene.image[None], view).contiguous(memory_format=torch.channels_last)
        return undo_view(one_view(lambda padded: in_tiles(net, padded), image, pad_to=4), view)

    return torch.cat([seen_in(view) for view in VIEW_SETS["all"]]).mean(0)[0]


def locate(maps: Sequence[Tensor], scenes: Sequence[Scene], decoding: dict[str, float]) -> list[Tensor]:
    """In the files' pixels."""
    return [scene.in_file_pixels(find_points(each, **decoding)[0]) for each, scene in zip(maps, scenes, strict=True)]


def score(found: list[Tensor], scenes: Sequence[Scene], radius: float) -> dict[str, float]:
    return point_scores(found, [scene.in_file_pixels(scene.points) for scene in scenes], radius)


def choose_decoding(net: nn.Module, scenes: Sequence[Scene], radius: float) -> dict[str, float]:
    """The arguments of `find_points` under which F1, less the relative count error, is highest."""
    maps = [predict(net, scene) for scene in scenes]
    count = max(fmean(len(scene.points) for scene in scenes), 1)

    def merit(decoding: dict[str, float]) -> float:
        scores = score(locate(maps, scenes, decoding), scenes, radius)
        return scores["f1"] - scores["count_error"] / count

    choices = product((1.0, 2.0, 0.0), range(2, 39))
    return max(({"sigma": sigma, "threshold": step / 40, "min_distance": 4.0} for sigma, step in choices), key=merit)


def thirds(count: int, seed: int) -> list[list[int]]:
    """The images to train on, to choose the decoding on, and to score."""
    return [sorted(part.tolist()) for part in np.array_split(np.random.default_rng(seed).permutation(count), 3)]
