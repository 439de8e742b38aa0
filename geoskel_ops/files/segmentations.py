"""Reads a map or a volume of classes."""

from functools import partial
from typing import Literal

import numpy as np

from geoskel_ops.files.conventions import DEFAULTS, Conventions, as_stored, choose_variable, grey_of
from geoskel_ops.files.decoding import Raster, decode, naming
from geoskel_ops.files.labels import find_void, label_levels
from geoskel_ops.files.listing import PathLike
from geoskel_ops.grey_levels import is_mask, white_level


def read_segmentation(
    path: PathLike, kind: Literal["label", "prediction"], conventions: Conventions = DEFAULTS, axes: int = 2
) -> tuple[Raster, np.ndarray | None]:
    """The file with one number a pixel, and a label's void pixels, which become 0. It may fill its frame.

    Axes of size 1 are dropped while there are more than `axes`.
    """
    raster = decode(path, partial(choose_variable, kind, getattr(conventions, f"{kind}_variable")))
    with naming(path):
        if raster.annotators:
            raise ValueError("holds several annotators' labels, not one map")
        raster = as_stored(raster, axes, most_axes=3)
        void = find_void(raster, conventions.void) if kind == "label" else None
        if void is not None:
            raster = _filled(raster, void)
        if f"{kind}s" in conventions.invert:
            white = raster.values.dtype.type(white_level(raster.values))
            raster = raster._replace(values=white - raster.values, indices=None)
            raster = raster if void is None else _filled(raster, void)
        values = label_levels(raster) if raster.lossy and kind == "label" else _numbers(raster)
        return raster._replace(values=_compact(values), colour=False, indices=None), void


def _filled(raster: Raster, void: np.ndarray) -> Raster:
    values = np.where(void[..., None] if raster.colour else void, raster.values.dtype.type(0), raster.values)
    return raster._replace(values=values, indices=None if raster.indices is None else raster.indices * ~void)


def _numbers(raster: Raster) -> np.ndarray:
    grey = grey_of(raster)
    if not raster.colour or raster.lossy:
        return grey
    is_grey = (raster.values == grey[..., None]).all()
    # A palette's indices are the classes, unless it only packs grey levels or lists black after a colour.
    if raster.indices is not None and not (grey.any() and (is_grey or raster.indices[grey == 0].any())):
        return raster.indices
    if is_grey:
        return grey
    inks = raster.values[grey != 0]
    if (inks != inks[0]).any() or not is_mask(grey) or grey.all():
        raise ValueError("is in colours that do not say their classes' numbers; save the numbers, or use a palette")
    return grey != 0


def _compact(values: np.ndarray) -> np.ndarray:
    """In C order and, since scans are often saved as float64, with whole numbers in their smallest type."""
    low, high = values.min(), values.max()
    if values.dtype.kind in "bif" and 0 <= low <= high < 2**32:
        whole = values.astype(np.min_scalar_type(int(high)))
        values = whole if values.dtype.kind != "f" or (whole == values).all() else values
    return np.ascontiguousarray(values)
