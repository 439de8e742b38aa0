"""Built-in data: branching limbs grown around known skeletons, as grey shapes or as coloured scenes."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from geoskel_ops.metrics.counting import thin_mask
from training.datasets import Dataset, Sample

# From 71 pixels a side, the skeleton protocol's tolerance of 1% of the diagonal reaches a neighbouring pixel.
_GREY_SIDE, _COLOURED_SIDE = 64, 72
_MARGIN = 8
_TRAIN_COUNT, _EVALUATION_COUNT = 1024, 64


def generate_dataset(coloured: bool) -> Dataset:
    rng = np.random.default_rng(0)
    samples = [generate_sample(f"shape-{i:04}", rng, coloured) for i in range(_EVALUATION_COUNT + _TRAIN_COUNT)]
    description = "built-in generated shapes, because no --data was given"
    return Dataset(description, samples[_EVALUATION_COUNT:], samples[:_EVALUATION_COUNT], evaluation_is_validation=True)


def generate_sample(name: str, rng: np.random.Generator, coloured: bool) -> Sample:
    side = _COLOURED_SIDE if coloured else _GREY_SIDE
    skeleton = _draw_skeleton(side, rng)
    coverage = np.clip(rng.uniform(3, 7) - ndimage.distance_transform_edt(~skeleton), 0, 1)[..., None]
    if coloured:
        background = rng.uniform(0, 1, 3)
        foreground = (background + rng.uniform(0.3, 0.7, 3)) % 1
        image = coverage * _mottle(foreground, side, rng) + (1 - coverage) * _mottle(background, side, rng)
    else:
        image = coverage.repeat(3, axis=2)
    return Sample(name, np.rint(255 * image.clip(0, 1)).astype(np.uint8), skeleton)


def _draw_skeleton(side: int, rng: np.random.Generator) -> np.ndarray:
    """Two to four limbs of two segments each, spread evenly around a joint."""
    canvas = Image.new("1", (side, side))
    joint = rng.uniform(0.4 * side, 0.6 * side, 2)
    limbs = rng.integers(2, 5)
    for direction in 2 * np.pi * (rng.uniform() + np.arange(limbs) / limbs):
        angles = direction + rng.uniform(-0.4, 0.4, 2).cumsum()
        strides = rng.uniform(0.12 * side, 0.22 * side, (2, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        points = np.vstack([joint, joint + strides.cumsum(axis=0)]).clip(_MARGIN, side - 1 - _MARGIN)
        ImageDraw.Draw(canvas).line(points.round().ravel().tolist(), fill=1)
    return thin_mask(np.array(canvas, np.uint8))


def _mottle(colour: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    return colour + ndimage.gaussian_filter(rng.normal(0, 0.3, (side, side, 3)), (1.5, 1.5, 0))
