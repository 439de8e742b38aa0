"""Pixel SkelNetOn's scores for one binary prediction: F1 and M-CCORR."""

import math

import numpy as np
from scipy import fft

from geoskel_ops.metrics.inputs import Map, bounding_box, to_masks

MAX_SHIFT = 50
# A float32 FFT errs by about 1e-7 of the geometric mean of the pixel counts, so up to here rounding is exact.
_MOST_PIXELS_IN_FLOAT32 = 2**17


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
    return [(span.start + span.stop) / 2 for span in bounding_box(mask)]


def _count_shared(predicted: np.ndarray, true: np.ndarray, shifts: list[np.ndarray]) -> np.ndarray:
    box = bounding_box(predicted | true)
    pixels = math.sqrt(np.count_nonzero(predicted) * np.count_nonzero(true))
    dtype = np.float32 if pixels <= _MOST_PIXELS_IN_FLOAT32 else np.float64
    predicted, true = predicted[box].astype(dtype), true[box].astype(dtype)
    # Padded by the largest shift, so that nothing wraps round.
    padded = [fft.next_fast_len(side + shift[-1], real=True) for side, shift in zip(true.shape, shifts, strict=True)]
    spectrum = fft.rfft2(true, padded)
    spectrum *= fft.rfft2(predicted, padded).conj()
    wanted_rows = fft.ifft(spectrum, axis=0, overwrite_x=True)[shifts[0]]
    return np.rint(fft.irfft(wanted_rows, padded[1])[:, shifts[1]])


def _count_in_frame(predicted: np.ndarray, shifts: list[np.ndarray]) -> np.ndarray:
    """How many pixels each shift leaves in the frame."""
    counts = predicted
    for shift in shifts:  # Along the rows and then, transposed, along the columns.
        reach = shift[-1]
        lost_first = counts[:reach].cumsum(axis=0, dtype=np.int32)[::-1]
        lost_last = counts[::-1][:reach].cumsum(axis=0, dtype=np.int32)
        counts = (counts.sum(axis=0, dtype=np.int32) - np.vstack([lost_first, np.zeros(counts.shape[1]), lost_last])).T
    return counts
