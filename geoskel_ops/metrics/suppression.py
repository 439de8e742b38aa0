"""Non-maximum suppression across a ridge, as the MATLAB evaluators of edges and skeletons do it."""

import numpy as np
from scipy import ndimage

from .inputs import Map, to_probabilities

_TRIANGLE = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25
_MARGIN = 1.01
_BORDER = 5
_PIXELS_AT_ONCE = 1 << 14  # Keeps the temporaries in cache.


def suppress_non_maxima(prediction: Map) -> np.ndarray:
    """Zeroes pixels that a neighbour across the ridge exceeds, and fades the five outermost rows and columns.

    Takes an (H, W) map of probabilities and returns float32.
    """
    strength = to_probabilities(prediction).astype(np.float64)
    height, width = strength.shape
    kept = (strength * _border_fade(height)[:, None] * _border_fade(width)).astype(np.float32)
    candidates = np.flatnonzero(kept)
    if candidates.size == 0:  # Also every map too narrow to differentiate.
        return kept
    sxx, syy, sxy = _curvatures(strength)
    for start in range(0, candidates.size, _PIXELS_AT_ONCE):
        pixels = candidates[start : start + _PIXELS_AT_ONCE]
        # The normal is at atan(rise / run). Both of its ends are sampled, so its sign does not matter.
        rise, run = syy.take(pixels) * np.sign(-sxy.take(pixels)), sxx.take(pixels) + 1e-5
        length = np.maximum(np.sqrt(rise * rise + run * run), np.finfo(np.float64).tiny)
        sin, cos = rise / length, run / length
        y = pixels // width
        x = pixels - y * width
        rival = np.maximum(_sample(strength, y + sin, x + cos), _sample(strength, y - sin, x - cos))
        kept.put(pixels[_MARGIN * strength.take(pixels) < rival], 0)
    return kept


def _border_fade(side: int) -> np.ndarray:
    ramp = np.minimum(np.arange(side) / _BORDER, 1)
    return ramp * ramp[::-1]


def _curvatures(strength: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    smooth = ndimage.correlate1d(ndimage.correlate1d(strength, _TRIANGLE, axis=0), _TRIANGLE, axis=1)
    dy, dx = np.gradient(smooth)
    return np.gradient(dx, axis=1), np.gradient(dy, axis=0), np.gradient(dy, axis=1)


def _sample(strength: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Bilinear samples, at positions clamped to just inside the last row and column."""
    height, width = strength.shape
    positions = [y.clip(0, height - 1.001), x.clip(0, width - 1.001)]
    return ndimage.map_coordinates(strength, positions, order=1)
