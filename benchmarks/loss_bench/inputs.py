"""Seeded targets, and the predictions that a training run passes through.

Targets and predictions are (batch, channels, *sides), bool and float32.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor, nn

import geoskel_ops
from geoskel_ops.files import find_files, read_mask

type Shape = tuple[int, ...]

VESSEL_VOXELS = 10_000  # in a volume of 128^3; other sizes keep the density


class Batch(NamedTuple):
    prediction: Tensor
    target: Tensor


def _smooth_noise(shape: Shape, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Unit variance, and independent from map to map."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), (0, 0) + (sigma,) * (len(shape) - 2))
    return noise / noise.std()


def _blobs(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Smooth regions that cover a quarter of each map."""
    field = _smooth_noise(shape, min(14, max(shape[2:]) / 8), rng)
    return field > np.quantile(field, 0.75, axis=tuple(range(2, len(shape))), keepdims=True)


def _skeletons(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    return geoskel_ops.thin(torch.from_numpy(_blobs(shape, rng))).numpy()


def _vessels(shape: Shape, rng: np.random.Generator, voxels: float = VESSEL_VOXELS) -> np.ndarray:
    """One-voxel curves that wander through each volume."""
    target = np.zeros(shape, bool)
    sides = np.array(shape[2:])
    wanted = max(1, round(voxels * sides.prod() / 128**3))
    for volume in target.reshape(-1, *sides):
        while (missing := wanted - volume.sum()) > 0:
            heading = ndimage.gaussian_filter1d(rng.standard_normal((sides.max(), 3)), 10, axis=0)
            steps = heading / np.abs(heading).max(1, keepdims=True)
            curve = (rng.random(3) * sides + steps.cumsum(0)).astype(int) % sides
            volume[tuple(curve[:missing].T)] = True
    return target


def _tubes(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Vessels of radius 1 to 4, which fill about 3% of each volume."""
    around = [
        geoskel_ops.distance_transform(torch.from_numpy(_vessels(shape, rng, 3600 / r**2))) <= r for r in range(1, 5)
    ]
    return torch.stack(around).any(0).numpy()


def _far_point(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    target = np.zeros(shape, bool)
    target.reshape(*shape[:2], -1)[..., 0] = True
    return target


def _diagonal(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    return np.broadcast_to(np.eye(shape[2], shape[3], dtype=bool), shape).copy()


SCENES: dict[str, Callable[[Shape, np.random.Generator], np.ndarray]] = {
    "skeletons": _skeletons,
    "channels_last": _skeletons,
    "filled": _blobs,
    "vessels": _vessels,
    "tubes": _tubes,
    "far_point": _far_point,
    "diagonal": _diagonal,
}


def _untrained(target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return special.expit(0.05 * rng.standard_normal(target.shape))


def _trained(target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A blurred ridge one pixel off the target, with stretches missed."""
    shifted = np.roll(target, 1, axis=2).reshape(-1, *target.shape[2:])
    distance = np.stack([ndimage.distance_transform_edt(~each) for each in shifted]).reshape(target.shape)
    ridge = np.exp(-(distance**2) / 6) * np.clip(10 + 4 * _smooth_noise(target.shape, 8, rng), 0, 16)
    return special.expit(-7 + 0.7 * rng.standard_normal(target.shape) + ridge)


def _uniform(target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.random(target.shape, dtype=np.float32)


def _rounded(target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Trained, in values that both half types hold. Kept below 1, where the peers are finite."""
    return torch.from_numpy(_trained(target, rng)).clamp(2**-14, 1 - 2**-8).bfloat16().float().numpy()


def _network(target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The output of a small net that has briefly learned to find the target in a noisy picture of it."""
    labels = torch.from_numpy(target).flatten(0, 1)[:, None].float()
    images = 4 * labels + torch.from_numpy(rng.standard_normal(labels.shape, dtype=np.float32))
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(1, 8, 5, padding=2), nn.ReLU(), nn.Conv2d(8, 1, 5, padding=2))
    optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
    for step in range(200):
        one = slice(step % len(labels), step % len(labels) + 1)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(net(images[one]), labels[one]).backward()
        optimizer.step()
    return net(images).detach().clamp(max=12).sigmoid().reshape(target.shape).numpy()


PREDICTIONS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "trained": _trained,
    "untrained": _untrained,
    "uniform": _uniform,
    "rounded": _rounded,
    "network": _network,
}


@lru_cache(maxsize=1)
def read_labels(folder: Path, count: int) -> np.ndarray:
    """`count` labels from across the folder, padded at the bottom and right to the largest of them."""
    paths = list(find_files(folder).values())
    chosen = np.linspace(0, len(paths), count, endpoint=False, dtype=int)
    # The peers give an empty target other values than ours, or none.
    labels = [label for label in (read_mask(paths[index]) for index in chosen) if label.any()]
    if not labels:
        raise ValueError(f"{folder}: every label sampled is empty")
    target = np.zeros((count, 1, *np.max([label.shape for label in labels], axis=0)), bool)
    for index in range(count):
        label = labels[index % len(labels)]
        target[index, 0, : label.shape[0], : label.shape[1]] = label
    return target


@lru_cache(maxsize=3)
def make_batch(scene: str | Path, shape: Shape, prediction: str, device: str) -> Batch:
    """`scene` is a key of SCENES or a folder of labels."""
    rng = np.random.default_rng(0)
    target = read_labels(scene, shape[0]) if isinstance(scene, Path) else SCENES[scene](shape, rng)
    probabilities = PREDICTIONS[prediction](target, np.random.default_rng(1)).astype(np.float32)
    layout = torch.channels_last if scene == "channels_last" else torch.contiguous_format
    return Batch(
        torch.from_numpy(probabilities).to(device).contiguous(memory_format=layout).requires_grad_(),
        torch.from_numpy(target).to(device).contiguous(memory_format=layout),
    )
