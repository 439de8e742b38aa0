"""Pixel SkelNetOn's scores for one binary prediction: F1 and M-CCORR."""

import math

import numpy as np
from scipy import fft

from .inputs import Map, to_masks

MAX_SHIFT = 50


def f1_score(prediction: Map, truth: Map) -> float:
    """F1 of the exact pixel overlap. Two empty maps score 1."""
    predicted, true = to_masks(prediction, truth)
    marked = np.count_nonzero(predicted) + np.count_nonzero(true)
    return float(2 * np.count_nonzero(predicted & true) / marked) if marked else 1.0


def m_ccorr(prediction: Map, truth: Map, *, printed: bool = False) -> float:
    """The best normalised correlation over shifts of the prediction by up to 50 pixels along each axis.

    That is what Ghanem and Anani's code and results use. With `printed`, it is divided by
    `offset_penalty`, as their paper's formula is. Two empty maps score 1.
    """
    predicted, true = to_masks(prediction, truth)
    if not (predicted.any() and true.any()):
        return float(predicted.any() == true.any())
    shifts = [np.arange(-min(MAX_SHIFT, side - 1), min(MAX_SHIFT, side - 1) + 1) for side in true.shape]
    in_frame = np.maximum(_count_in_frame(predicted, shifts), 1)
    best = np.max(_count_shared(predicted, true, shifts) / np.sqrt(in_frame * np.count_nonzero(true)))
    return float(best / offset_penalty(predicted, true) if printed else best)


def offset_penalty(predicted: np.ndarray, true: np.ndarray) -> float:
    """log2(distance between the centres of the masks' bounding boxes + 2), or 1 if either is empty."""
    if not (predicted.any() and true.any()):
        return 1.0
    return math.log2(math.dist(_box_centre(predicted), _box_centre(true)) + 2)


def _box_centre(mask: np.ndarray) -> list[float]:
    return [np.flatnonzero(mask.any(axis=axis))[[0, -1]].mean() for axis in (1, 0)]


def _count_shared(predicted: np.ndarray, true: np.ndarray, shifts: list[np.ndarray]) -> np.ndarray:
    padded = [fft.next_fast_len(side + MAX_SHIFT, real=True) for side in true.shape]  # Nothing wraps round.
    correlation = fft.irfft2(fft.rfft2(true, padded) * fft.rfft2(predicted, padded).conj(), padded)
    return np.rint(correlation[np.ix_(*shifts)])


def _count_in_frame(predicted: np.ndarray, shifts: list[np.ndarray]) -> np.ndarray:
    """How many pixels each shift leaves in the frame, from a summed-area table."""
    table = np.pad(predicted, (1, 0)).cumsum(axis=1, dtype=np.int32).cumsum(axis=0, dtype=np.int32)
    for axis, (side, shift) in enumerate(zip(predicted.shape, shifts, strict=True)):
        table = table.take(np.minimum(side - shift, side), axis) - table.take(np.maximum(-shift, 0), axis)
    return table.astype(np.float64)
