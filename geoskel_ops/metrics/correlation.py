"""Exact pixel counts for each shift of a mask, as tables that run from -reach to reach along both axes."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from geoskel_ops.metrics.inputs import Box, bounding_box

# A float32 FFT errs by up to about 6e-7 of the geometric mean of two masks' counts, so up to here rounding is exact.
_MOST_MARKED = 2**18
# A larger window leaves the cache.
_MOST_PIXELS = 2**20


def count_shared(moved: np.ndarray, fixed: np.ndarray, reach: Sequence[int]) -> np.ndarray:
    """How many pixels of `fixed` each shift of `moved` covers, added up over tiles. Neither mask is empty."""
    frame = bounding_box(moved | fixed)
    moved, fixed = moved[frame], fixed[frame]
    counts = np.zeros([2 * most + 1 for most in reach])
    parts: list[Box] = [tuple(slice(0, side) for side in fixed.shape)]
    while parts:
        part = parts.pop()
        if not fixed[part].any():
            continue
        tile = _trim(part, fixed)
        window = tuple(
            slice(max(span.start - most, 0), span.stop + most) for span, most in zip(tile, reach, strict=True)
        )
        if _is_too_much(moved[window], fixed[tile]):
            parts += _halve(tile)
        elif moved[window].any():
            margins = [inner.start - outer.start for inner, outer in zip(tile, window, strict=True)]
            counts += _correlate(moved[window], fixed[tile], margins, reach)
    return counts


def count_in_frame(mask: np.ndarray, reach: Sequence[int]) -> np.ndarray:
    """How many pixels each shift leaves in the frame."""
    counts = mask
    for most in reach:  # No shift cuts between the inner rows, so they become one. Transposed, so do the columns.
        if (end := len(counts) - most) > most:
            counts = np.concatenate([counts[:most], counts[most:end].sum(0, np.int32, keepdims=True), counts[end:]])
        counts = counts.T
    for most in reach:
        without_first, without_last = counts[::-1].cumsum(0), counts.cumsum(0)[::-1]
        counts = np.concatenate([without_first[-most - 1 :], without_last[1 : most + 1]]).T
    return counts


def _trim(part: Box, mask: np.ndarray) -> Box:
    spans = zip(part, bounding_box(mask[part]), strict=True)
    return tuple(slice(outer.start + inner.start, outer.start + inner.stop) for outer, inner in spans)


def _is_too_much(window: np.ndarray, tile: np.ndarray) -> bool:
    return window.size > _MOST_PIXELS or math.sqrt(np.count_nonzero(window) * np.count_nonzero(tile)) > _MOST_MARKED


def _halve(tile: Box) -> list[Box]:
    """Across its longer side."""
    rows, columns = tile
    longer = max(tile, key=lambda span: span.stop - span.start)
    middle = (longer.start + longer.stop) // 2
    halves = slice(longer.start, middle), slice(middle, longer.stop)
    return [(half, columns) if longer is rows else (rows, half) for half in halves]


def _correlate(window: np.ndarray, tile: np.ndarray, margins: Sequence[int], reach: Sequence[int]) -> np.ndarray:
    """The tile starts `margins` into the window."""
    padded, lags = [], []
    for window_side, tile_side, margin, most in zip(window.shape, tile.shape, margins, reach, strict=True):
        # Long enough that no shift wraps either round onto the other.
        padded.append(fft.next_fast_len(max(tile_side + margin, window_side - margin) + most, real=True))
        lags.append(np.arange(-most, most + 1) - margin)
    spectrum = _spectrum(tile, padded)
    spectrum *= _spectrum(window, padded).conj()
    wanted_rows = fft.ifft(spectrum, axis=0, overwrite_x=True)[lags[0]]
    return np.rint(fft.irfft(wanted_rows, padded[1])[:, lags[1]])


def _spectrum(mask: np.ndarray, padded: Sequence[int]) -> np.ndarray:
    """As rfft2, which would also transform the rows of padding."""
    return fft.fft(fft.rfft(mask.astype(np.float32), padded[1]), padded[0], axis=0, overwrite_x=True)
