"""Other libraries' exact distance transforms.

Each takes a bool (batch, channels, *sides) mask, converts it to the form that its library likes best, and
returns the call to be timed, which gives the distance to the nearest non-zero pixel.
"""

import importlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from types import ModuleType

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from .inputs import Batch
from .measure import Forward, UnavailableError, median_seconds, warm


def require(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(f"cannot import {module.partition('.')[0]}: {error}") from error


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads())


def map_by_map(function: Callable[[np.ndarray], np.ndarray], source: Tensor) -> Forward:
    """For libraries that take one NumPy map: a thread a map, and on a GPU the trip to the host and back."""

    def forward() -> Tensor:
        maps = source.flatten(0, 1).contiguous().cpu().numpy()
        results = np.stack(list(_pool().map(function, maps)))
        return torch.from_numpy(results).view(source.shape).to(source.device)

    return forward


def _scipy(mask: Tensor) -> Forward:
    return map_by_map(ndimage.distance_transform_edt, ~mask)


def _edt(mask: Tensor) -> Forward:
    threads = max(1, torch.get_num_threads() // mask.shape[:2].numel())
    return map_by_map(partial(require("edt").edt, parallel=threads), ~mask)


def _opencv(mask: Tensor) -> Forward:
    if mask.ndim != 4:
        raise UnavailableError("has no transform for volumes")
    cv2 = require("cv2")
    cv2.setNumThreads(max(1, torch.get_num_threads() // mask.shape[:2].numel()))
    transform = partial(cv2.distanceTransform, distanceType=cv2.DIST_L2, maskSize=cv2.DIST_MASK_PRECISE)
    return map_by_map(transform, (~mask).byte())


def _exacta(mask: Tensor) -> Forward:
    # Its public distance_maps runs two transforms, so this is the one beneath it.
    backend = require("exacta._triton_edt" if mask.is_cuda else "exacta._native")
    spacing = (1.0,) * (mask.ndim - 2)
    return lambda: backend.edt_sq(mask, spacing, batch_ndim=2).sqrt_()


def _kornia(mask: Tensor) -> Forward:
    if not mask.is_cuda and mask.numel() * sum(mask.shape[2:]) > 2e10:
        raise UnavailableError("its work is pixels x side, too much for a CPU at this size")
    return partial(require("kornia.contrib").distance_transform, mask.float())


def _cupy(mask: Tensor) -> Forward:
    cupy, transform = require("cupy"), require("cupyx.scipy.ndimage").distance_transform_edt
    maps = cupy.from_dlpack((~mask).flatten(0, 1).contiguous())

    def forward() -> Tensor:
        distances = cupy.stack([transform(each, float64_distances=False) for each in maps])
        return torch.from_dlpack(distances).view(mask.shape)

    return forward


def _torchmorph(mask: Tensor) -> Forward:
    transform = getattr(require("torchmorph"), "euclidean_distance_transform", None)
    if transform is None:
        raise UnavailableError("this torchmorph has no euclidean_distance_transform; use intcomp/torchmorph")
    return partial(transform, (~mask).float().contiguous())


TRANSFORMS: dict[str, Callable[[Tensor], Forward]] = {
    "exacta": _exacta,
    "OpenCV": _opencv,
    "edt": _edt,
    "SciPy": _scipy,
    "kornia": _kornia,
    "CuPy": _cupy,
    "TorchMorph": _torchmorph,
}
GPU_ONLY = ("CuPy", "TorchMorph")


def fastest_transform(mask: Tensor, batch: Batch) -> Forward:
    """The transform that someone writing a loss by hand would choose for this mask."""
    on_device = ("exacta", "kornia", *GPU_ONLY) if mask.is_cuda else ("exacta", "OpenCV", "edt")
    calls = []
    for name in on_device:
        with suppress(UnavailableError):
            calls.append(warm(TRANSFORMS[name](mask), batch))
    return min(calls or [_scipy(mask)], key=lambda call: median_seconds(call, batch, budget=0.05)[0])
