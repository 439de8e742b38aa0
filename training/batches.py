"""Augmented batches, each a pure function of its number, so that a resumed run sees the same ones.

All images are resized once and kept on the device as one array of (red, green, blue, label) pixels. Turning,
mirroring, cropping, shifting and padding only change which pixel lands where, so a batch is one gather.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from geoskel_ops.wording import counted
from training.datasets import Sample
from training.recipes import Recipe
from training.resizing import MAX_NETWORK_PIXELS, canvas_side, normalised_size, resize, resize_mask, resize_skeleton
from training.views import FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE, VIEW_SETS

_VOID = 2  # In the label's channel, beside 0 and 1.


class Batch(NamedTuple):
    image: Tensor  # (B, 3, H, W) float32, black on padding
    label: Tensor  # (B, 1, H, W) bool
    mask: Tensor  # (B, 1, H, W) bool, False on padding and void


class Batches:
    """An epoch shows every copy (image, scale and view) once, in batches of copies that pad to one size."""

    def __init__(self, samples: list[Sample], recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            stored = list(pool.map(lambda job: _prepare(job[0], job[1], recipe), product(samples, recipe.scales)))
        frames = np.array([pixels.shape[:2] for pixels in stored])
        if recipe.shift or recipe.trim:
            stored = [_trim_black_margins(pixels) for pixels in stored]
        sizes = np.array([pixels.shape[:2] for pixels in stored])
        if recipe.trim:
            frames = np.minimum(frames, np.vectorize(canvas_side)(sizes, recipe.pad_to))
        areas = sizes.prod(axis=1)
        black = np.zeros(4, np.uint8)  # Pixel 0 fills the padding.
        self.pixels = torch.from_numpy(np.concatenate([black, *(p.ravel() for p in stored)]).view(np.int32))
        self.pixels = self.pixels.to(device)

        # From here on, every array has a row for each copy, and pairs are (rows, columns) after the view.
        source, views = np.array(list(product(range(len(stored)), VIEW_SETS[recipe.views]))).T
        transposed = (views & TRANSPOSE).astype(bool)[:, None]
        flipped = (views[:, None] & [FLIP_ROWS, FLIP_COLUMNS]).astype(bool)
        strides = np.c_[sizes[:, 1], np.ones_like(areas)]
        self.sizes, frames, strides = (
            np.where(transposed, pairs[source, ::-1], pairs[source]) for pairs in (sizes, frames, strides)
        )
        self.origins = (1 + areas.cumsum() - areas)[source] + (flipped * (self.sizes - 1) * strides).sum(1)
        self.strides = np.where(flipped, -strides, strides)
        self.frames = frames.clip(max=recipe.crop) if recipe.crop else frames
        self.canvases = np.vectorize(canvas_side)(self.frames, recipe.pad_to)

        self.per_epoch = math.ceil(len(source) / recipe.batch_size)
        self._planned: tuple[list[int], np.ndarray] | None = None
        largest = int(self.canvases.prod(axis=1).max())
        if recipe.batch_size * largest > MAX_NETWORK_PIXELS:
            raise ValueError(
                f"a batch of {counted(recipe.batch_size, 'image')} of {largest:,} pixels is past the limit of "
                f"{MAX_NETWORK_PIXELS:,} pixels; use --crop, --pixels or a smaller --batch-size"
            )

    def get(self, stage: int, number: int, share: slice = slice(None)) -> Batch:
        """Batch `number` of a stage, or the `share` of it that one of several processes takes."""
        epoch, position = divmod(number, self.per_epoch)
        rng = np.random.default_rng([self.recipe.seed, stage, epoch, 1 + position])
        return self._gather(self._plan(stage, epoch)[position], rng, share)

    def each_once(self) -> list[Batch]:
        copies = self._by_canvas(np.arange(len(self.origins)))
        size, rng = self.recipe.batch_size, np.random.default_rng(0)
        return [self._gather(copies[i : i + size], rng, slice(None)) for i in range(0, len(copies), size)]

    def _by_canvas(self, copies: np.ndarray) -> np.ndarray:
        return copies[np.lexsort(self.canvases[copies].T)]

    def _plan(self, stage: int, epoch: int) -> np.ndarray:
        key = [self.recipe.seed, stage, epoch, 0]
        if self._planned is None or self._planned[0] != key:
            rng = np.random.default_rng(key)
            # Repeating a few copies fills the last batch, and keeps every batch the same size.
            copies = np.resize(rng.permutation(len(self.origins)), self.per_epoch * self.recipe.batch_size)
            self._planned = key, rng.permutation(self._by_canvas(copies).reshape(self.per_epoch, -1))
        return self._planned[1]

    def _gather(self, copies: np.ndarray, rng: np.random.Generator, share: slice) -> Batch:
        # A frame larger than its content shifts it, and a smaller one crops it.
        slack = self.frames[copies] - self.sizes[copies]
        offsets = rng.integers(slack.clip(max=0), slack.clip(min=0), endpoint=True)
        table = np.stack([offsets, self.sizes[copies], self.frames[copies], self.strides[copies]], axis=2)
        table = np.c_[table.reshape(-1, 8), self.origins[copies]]
        *axes, origin = self._upload(table[share]).unbind(1)

        index = origin.view(-1, 1, 1)
        has_content = mask = torch.ones_like(index, dtype=torch.bool)
        height, width = self.canvases[copies].max(axis=0).tolist()
        for shape, columns in (((height, 1), axes[:4]), ((1, width), axes[4:])):
            offset, size, frame, stride = (column.view(-1, 1, 1) for column in columns)
            position = torch.arange(max(shape), device=self.device).view(shape)
            within, in_frame = position - offset, position < frame
            index = index + within * stride
            has_content = has_content & (in_frame & (within >= 0) & (within < size))
            mask = mask & in_frame

        pixels = self.pixels.take(index * has_content).unsqueeze(3).view(torch.uint8).permute(0, 3, 1, 2)
        image = pixels[:, :3] / 255
        if self.recipe.jitter:
            amounts = rng.uniform(-self.recipe.jitter, self.recipe.jitter, (len(copies), 6))
            image = _jitter(image, self._upload(amounts[share].astype(np.float32))) * mask[:, None]
        return Batch(image, pixels[:, 3:] == 1, mask[:, None] & (pixels[:, 3:] != _VOID))

    def _upload(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor


def _prepare(sample: Sample, scale: float, recipe: Recipe) -> np.ndarray:
    image, label = sample.image, sample.label
    size = normalised_size(label.shape, recipe.pixels, scale)
    if size != label.shape or recipe.protocol == "skeleton":  # Masks are scored on the label's own pixels.
        resize_label = resize_mask if recipe.protocol == "segmentation" else resize_skeleton
        image, label = resize(image, size), resize_label(label, size)
    if sample.void is not None:
        label = np.where(resize_mask(sample.void, size), np.uint8(_VOID), label)
    return np.dstack([image, label])


def _trim_black_margins(pixels: np.ndarray) -> np.ndarray:
    left, top, right, bottom = Image.fromarray(pixels.any(axis=2)).getbbox() or (0, 0, 1, 1)
    return pixels[top:bottom, left:right]


def _jitter(image: Tensor, amounts: Tensor) -> Tensor:
    saturation, contrast, brightness, tint = amounts[:, :, None, None].split([1, 1, 1, 3], dim=1)
    image = torch.lerp(image, image.mean(1, keepdim=True), 2 * saturation)
    return (((image - 0.5) * (1 + contrast) + 0.5) * (1 + brightness + tint / 3)).clamp(0, 1)
