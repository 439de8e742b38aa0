"""Non-maximum suppression across a ridge, as the MATLAB evaluators of edges and skeletons do it."""

import numpy as np
from scipy import ndimage

from geoskel_ops.metrics.inputs import Map, to_probabilities

_TRIANGLE = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25
_MARGIN = 1.01
_BORDER = 5
# Bands of rows bound the memory. Each needs four more rows a side for smoothing and two for differences.
_BAND, _HALO = 128, 6


def suppress_non_maxima(prediction: Map) -> np.ndarray:
    """Zeroes pixels that a neighbour across the ridge exceeds, and fades the five outermost rows and columns.

    Takes an (H, W) map of probabilities and returns float32.
    """
    strength = to_probabilities(prediction)
    height, width = strength.shape
    kept = strength * _border_fade(height)[:, None] * _border_fade(width)
    for top in range(0, height, _BAND):
        band = kept[top : top + _BAND]
        y, x = np.nonzero(band > 0)
        if y.size == 0:  # Also every map too narrow to differentiate.
            continue
        y += top
        first = max(top - _HALO, 0)
        sin, cos = _normals(strength[first : top + _BAND + _HALO], (y - first) * width + x)
        rival = np.maximum(_sample(strength, y + sin, x + cos), _sample(strength, y - sin, x - cos))
        band[band > 0] *= _MARGIN * strength[y, x].astype(np.float64) >= rival
    return kept


def _border_fade(side: int) -> np.ndarray:
    ramp = np.minimum(np.arange(side, dtype=np.float32) / _BORDER, 1)
    return ramp * ramp[::-1]


def _normals(strength: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sine and cosine of the direction across the ridge, up to their sign, at flat indices."""
    smooth = ndimage.correlate1d(strength, _TRIANGLE, axis=0, output=np.float64)
    sy, sx = np.gradient(ndimage.correlate1d(smooth, _TRIANGLE, axis=1))
    syy, sxy = (curvature.take(pixels) for curvature in np.gradient(sy))
    rise, run = syy * np.sign(-sxy), np.gradient(sx, axis=1).take(pixels) + 1e-5
    length = np.maximum(np.sqrt(rise * rise + run * run), np.finfo(np.float64).tiny)
    return rise / length, run / length


def _sample(strength: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Bilinear samples, at positions clamped to just inside the last row and column."""
    height, width = strength.shape
    positions = [y.clip(0, height - 1.001), x.clip(0, width - 1.001)]
    return ndimage.map_coordinates(strength, positions, output=np.float64, order=1)
