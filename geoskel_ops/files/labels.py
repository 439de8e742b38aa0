"""Decides which pixels of a label are marked, and which are void."""

from functools import partial
from typing import NamedTuple

import numpy as np

from geoskel_ops.files.conventions import BRIGHT, DEFAULTS, Conventions, as_stored, choose_variable, grey_of
from geoskel_ops.files.decoding import Raster, decode, naming
from geoskel_ops.files.listing import PathLike
from geoskel_ops.grey_levels import is_mask

# A fainter lossy label holds radii or classes, which cannot be told from its ringing.
_FAINTEST_LOSSY_LABEL = 128
# Radii and anti-aliased edges fill the range below white, and classes beside void stay under this.
_MOST_CLASSES = 64


class Label(NamedTuple):
    annotations: np.ndarray  # (annotators, H, W) bool
    void: np.ndarray | None  # (H, W) bool, if there is any
    maybe_erased: bool  # Black and lossy, as a 0/1 mask is once JPEG has rounded its lines away.

    @property
    def mask(self) -> np.ndarray:
        return np.any(self.annotations, axis=0)


def read_mask(path: PathLike, conventions: Conventions = DEFAULTS) -> np.ndarray:
    """A label as (H, W) bool. Where several people annotated it, the pixels that any of them marked."""
    return read_label(path, conventions).mask


def read_annotations(path: PathLike, conventions: Conventions = DEFAULTS) -> np.ndarray:
    """A label as (annotators, H, W) bool. Only .mat files, such as BSDS's, have more than one annotator."""
    return read_label(path, conventions).annotations


def read_label(path: PathLike, conventions: Conventions = DEFAULTS) -> Label:
    """Every pixel that is not zero is marked, because labels often hold the skeleton's radius or a class."""
    raster = decode(path, partial(choose_variable, "label", conventions.label_variable))
    with naming(path):
        raster = as_stored(raster)
        void = find_void(raster, conventions.void)
        marked = marked_levels(raster, conventions, "labels", void) != 0
        size = (-1, *marked.shape[-2:])
        void = None if void is None else np.logical_or.reduce(void.reshape(size))
        return Label(marked.reshape(size), void, raster.lossy and not marked.any())


def marked_levels(raster: Raster, conventions: Conventions, kind: str, void: np.ndarray | None = None) -> np.ndarray:
    """One number a pixel, which is 0 wherever nothing is marked. `kind` is the file's, as --invert names it."""
    values = raster.values
    if kind in conventions.invert:
        known = values if void is None or void.all() else values[~void]
        values = known.reshape(-1, 3 if raster.colour else 1).max(axis=0) - values
    levels = label_levels(raster._replace(values=values))
    levels = levels if void is None else np.where(void, 0, levels)
    _check_levels(levels, kind)
    if np.count_nonzero(levels) > BRIGHT * levels.size and (values != values[0, 0]).any():
        conventions.refuse_bright(kind)
    return levels


def find_void(raster: Raster, void: int | None) -> np.ndarray | None:
    numbers = grey_of(raster)
    # A palette's indices are the classes, unless it only packs a few grey levels, as a GIF's does.
    if raster.indices is not None and (raster.indices.max() == 255 or (raster.values != numbers[..., None]).any()):
        numbers = raster.indices
    if void is not None:
        found = numbers == void
        return found if found.any() else None
    peak = numbers.max().item()
    if peak in (255, 65535) and not raster.lossy and 0 < numbers.max(where=numbers < peak, initial=0) < _MOST_CLASSES:
        raise ValueError(
            f"holds classes beside {peak:g}, which often means void: pass --void {peak:g} to leave those pixels out, "
            "or save the label as a mask"
        )
    return None


def label_levels(raster: Raster) -> np.ndarray:
    grey = grey_of(raster)
    # Colours decide, since a palette may list white first, unless they set nothing apart on black.
    if raster.indices is not None and not grey.min() == 0 < grey.max():
        return raster.indices if grey.any() or np.ptp(raster.indices) else grey
    if not raster.lossy:
        return grey
    if 0 < raster.values.max() < _FAINTEST_LOSSY_LABEL:
        raise ValueError("lossy compression has blurred this faint label; save it as PNG, or as 0/255")
    return grey > np.median(grey[grey >= grey.max() / 2]) / 2  # Ringing lifts the peak above the lines' level.


def _check_levels(levels: np.ndarray, kind: str) -> None:
    low, high = levels.min(), levels.max()
    if not low >= 0:
        raise ValueError("a label cannot hold NaN, or a negative value other than that of --void")
    if high <= 1 and not is_mask(levels):
        raise ValueError("holds values between 0 and 1: save `label > 0.5` of a soft label, or `label > 0` of a mask")
    if 0 < low < high:
        raise ValueError(
            f"a label's background must be 0 (black), but its values span {low} to {high}; "
            f"if it is drawn on white, pass --invert {kind}"
        )
