"""From an image to its skeleton: view averaging, the threshold, and thinning."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from geoskel_ops.files import Conventions
from geoskel_ops.metrics import suppress_non_maxima
from geoskel_ops.metrics.counting import thin_mask
from models import Model, StagedUNet
from training.checkpoints import load_checkpoint, restore_model
from training.recipes import Recipe
from training.resizing import MAX_NETWORK_PIXELS, canvas_side, normalised_size, resize, resize_skeleton
from training.runtime import Runtime
from training.tiles import in_tiles
from training.views import TRANSPOSE, VIEW_SETS, apply_view, undo_view

_PIXELS_AT_ONCE = 2**20

type Network = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Predictor:
    model: Model
    runtime: Runtime
    protocol: str
    pixels: int
    pad_to: int
    test_scales: Sequence[float]
    test_views: str
    threshold: float
    conventions: Conventions = field(default_factory=Conventions)  # How the run's images were read.

    def single_view(self) -> Predictor:
        return replace(self, test_scales=(1.0,), test_views="none")

    def probabilities(self, image: np.ndarray) -> np.ndarray:
        """The mean over scales and views at the image's own size, as 8-bit levels, as it is saved."""
        self.model.eval()
        mean = np.zeros(image.shape[:2], np.float32)
        for scale in self.test_scales:
            resized = resize(image, normalised_size(image.shape, self.pixels, scale))
            mean += resize(self._average_views(resized), mean.shape) / len(self.test_scales)
        if not np.isfinite(mean).all():
            raise ValueError("the network's output is not finite: its training diverged")
        return np.rint(255 * mean).astype(np.uint8)

    def skeleton(self, levels: np.ndarray) -> np.ndarray:
        if self.protocol != "skeleton":
            return levels / 255 >= self.threshold
        # Enlarged past the size that the network saw, a ridge is too flat to suppress and grows spurs.
        size = normalised_size(levels.shape, min(self.pixels, levels.size), 1)
        ridges = suppress_non_maxima(resize(self.strength(levels), size)) >= self.threshold
        return resize_skeleton(thin_mask(ridges), levels.shape)

    @staticmethod
    def strength(levels: np.ndarray) -> np.ndarray:
        """Relative to the maximum, like the benchmark's thresholds, short of lifting an empty map's noise."""
        return levels / np.float32(max(levels.max(), 128))

    @torch.inference_mode()
    def _average_views(self, image: np.ndarray) -> np.ndarray:
        upright = torch.from_numpy(image).to(self.runtime.device).permute(2, 0, 1) / 255
        all_views = VIEW_SETS[self.test_views]
        at_once = max(_PIXELS_AT_ONCE // upright[0].numel(), 1)
        total = torch.zeros_like(upright[0])
        for transposed in (0, TRANSPOSE):
            alike = [view for view in all_views if view & TRANSPOSE == transposed]
            for views in batched(alike, at_once, strict=False):
                maps = self._forward(torch.stack([apply_view(upright, view) for view in views]))
                total += sum(map(undo_view, maps, views, strict=True))
        return (total / len(all_views)).cpu().numpy()

    def _forward(self, images: torch.Tensor) -> torch.Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        with self.runtime.autocast():
            return one_view(self._logits, images, self.pad_to)[:, 0]

    def _logits(self, images: torch.Tensor) -> torch.Tensor:
        if isinstance(self.model, StagedUNet):
            return in_tiles(self.model.run_stages, self.model.prepare(images))
        return in_tiles(self.model, images)


def one_view(network: Network, images: torch.Tensor, pad_to: int) -> torch.Tensor:
    """Probabilities, (B, 1, H, W), from images of any size, padded as in training."""
    height, width = images.shape[2:]
    right, bottom = (canvas_side(side, pad_to) - side for side in (width, height))
    logits = network(F.pad(images, (0, right, 0, bottom)))
    return logits.narrow(2, 0, height).narrow(3, 0, width).sigmoid()


def require_network_size(name: object, shape: tuple[int, ...], pixels: int, scales: Sequence[float]) -> None:
    height, width = normalised_size(shape, pixels, max(scales))
    if height * width > MAX_NETWORK_PIXELS:
        raise ValueError(f"{name}: {width} x {height} is past the network's limit of {MAX_NETWORK_PIXELS:,} pixels")


def inference_settings(recipe: Recipe) -> dict[str, Any]:
    """What a checkpoint keeps of the recipe. The threshold is one half until it has been chosen."""
    names = [field.name for field in fields(Predictor) if field.name not in ("model", "runtime", "conventions")]
    return {name: getattr(recipe, name) for name in names} | {"threshold": recipe.threshold or 0.5}


def load_predictor(path: Path, runtime: Runtime, threshold: float | None = None) -> Predictor:
    checkpoint = load_checkpoint(path)
    progress = checkpoint["progress"]
    if progress.get("update") or not progress.get("scores"):
        print(f"{path} is from a run that stopped partway through a stage", file=sys.stderr)
    model = restore_model(checkpoint)
    runtime.place(model)
    try:
        Recipe(**checkpoint["inference"])  # Checks their values.
        predictor = Predictor(model, runtime, **checkpoint["inference"])
        settings = checkpoint.get("settings", {})
        conventions = Conventions(tuple(settings.get("invert", ())), settings.get("white"))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: its inference settings are not those of train.py") from error
    return replace(predictor, threshold=threshold or predictor.threshold, conventions=conventions)
