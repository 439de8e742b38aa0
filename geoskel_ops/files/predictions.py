"""Reads a prediction as probabilities."""

from functools import partial
from typing import NamedTuple

import numpy as np

from geoskel_ops.files.conventions import BRIGHT, DEFAULTS, Conventions, as_stored, choose_variable, grey_of
from geoskel_ops.files.decoding import Raster, decode, naming
from geoskel_ops.files.listing import PathLike
from geoskel_ops.grey_levels import is_mask, to_unit_range, white_level

# Channels further apart than this share of white are a colour, not a tinted grey.
_MOST_TINT = 1 / 8
# A soft map has more levels than this.
_MOST_CLASSES = 16


class Prediction(NamedTuple):
    values: np.ndarray  # (H, W) float32 in [0, 1]
    # For grey levels, the one that must be bright enough to count. None for floats and clean masks.
    telling_level: float | None


def read_map(path: PathLike, conventions: Conventions = DEFAULTS) -> np.ndarray:
    """A soft prediction as (H, W) float32 in [0, 1]."""
    return read_prediction(path, conventions).values


def read_prediction(
    path: PathLike, conventions: Conventions = DEFAULTS, void: np.ndarray | None = None, *, soft: bool = False
) -> Prediction:
    """Whatever it holds where its label is `void` becomes zero. A `soft` map's levels are never taken for a mask."""
    raster = decode(path, partial(choose_variable, "prediction", conventions.prediction_variable))
    with naming(path):
        raster = as_stored(raster)
        if raster.annotators:
            raise ValueError("holds several annotators' labels, not one map")
        if "predictions" in conventions.invert:
            raster = raster._replace(values=raster.values.dtype.type(white_level(raster.values)) - raster.values)
        levels = _prediction_levels(raster)
        if void is not None and void.shape == levels.shape:  # Unequal sizes are reported when the pair is scored.
            levels = levels * ~void
        grey_levels = raster.lossy or (levels.dtype.kind == "u" and (soft or not is_mask(levels)))
        white = white_level(levels, may_be_mask=not grey_levels)
        unit = to_unit_range(levels, white)
        if np.count_nonzero(unit > BRIGHT) > unit.size / 2 and unit.min() < unit.max():
            conventions.refuse_bright("predictions")
        if not grey_levels:
            return Prediction(unit, None)
        return Prediction(unit, float(unit.max()) if raster.lossy else _telling_level(levels) / white)


def _prediction_levels(raster: Raster) -> np.ndarray:
    grey = grey_of(raster)
    if raster.indices is not None and not grey.any() and np.ptp(raster.indices):
        return raster.indices
    if raster.colour and np.ptp(raster.values, axis=-1).max() > _MOST_TINT * white_level(raster.values):
        one_ink = is_mask(grey) or raster.values.any(axis=(0, 1)).sum() == 1
        if raster.lossy or grey.min() > 0 or not one_ink:
            raise ValueError(
                "is in colour, like a photograph, a heat map or classes; save the map as grey levels "
                "or, if it is drawn on white, pass --invert predictions"
            )
    return grey


def _telling_level(levels: np.ndarray) -> int:
    """A soft map's peak, or the first class of a class map, whose few levels are evenly spaced or small beside void."""
    used = np.flatnonzero(np.bincount(levels.ravel()))
    classes = 2 < len(used) <= _MOST_CLASSES and (np.ptp(np.diff(used)) <= 1 or used[-2] < _MOST_CLASSES)
    return int(used[1] if classes else used[-1])
