"""Decides what is marked in a decoded file, and refuses what is ambiguous."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from geoskel_ops.files.decoding import Raster, decode, naming, only_variable
from geoskel_ops.files.listing import PathLike
from geoskel_ops.grey_levels import is_mask, to_eight_bits, to_unit_range, white_level

# SK-LARGE and SYM-PASCAL's test split, SYM-PASCAL's training split, WH-SYMMAX, SYMMAX300, and BSDS's two.
_LABEL_VARIABLES = ("symmetry", "skeleton", "sym", "gt", "groundtruth", "boundaries")
_PREDICTION_VARIABLES = ("pred", "prediction")
# These labels, as published, may be scored as predictions. Beside anything else, a label's name is the truth's.
_PUBLISHED = [
    {"symmetry", "edge"},
    {"skeleton", "edge"},
    {"sym", "segmentation"},
    {"groundTruth.Boundaries", "groundTruth.Segmentation"},
]
# A fainter lossy label holds radii or classes, which cannot be told from its ringing.
_FAINTEST_LOSSY_LABEL = 128
# Read as it stands, a drawing on white paper would be taken for its background.
_BRIGHT = 0.8
# Channels further apart than this are a colour, not a tinted grey.
_MOST_TINT = 32
# A soft map has more levels than this.
_MOST_CLASSES = 16


@dataclass(frozen=True)
class Conventions:
    """What files cannot say of themselves. Each field is a flag of the commands."""

    invert: tuple[str, ...] = ()  # Which of images, labels and predictions are dark on white. "none" trusts the rest.
    white: float | None = None  # In images deeper than 8 bits.
    void: int | None = None  # The label value of pixels that count neither way.
    label_variable: str | None = None
    prediction_variable: str | None = None


_PLAIN = Conventions()


class Label(NamedTuple):
    annotations: np.ndarray  # (annotators, H, W) bool
    void: np.ndarray | None  # (H, W) bool, if there is any
    maybe_erased: bool  # Black and lossy, as a 0/1 mask is once JPEG has rounded its lines away.

    @property
    def mask(self) -> np.ndarray:
        return np.any(self.annotations, axis=0)


class Prediction(NamedTuple):
    values: np.ndarray  # (H, W) float32 in [0, 1]
    # For grey levels, the one that must be bright enough to count. None for floats and clean masks.
    telling_level: float | None


def read_image(path: PathLike, conventions: Conventions = _PLAIN, *, shape: bool = False) -> np.ndarray:
    """(H, W, 3) uint8, scaled from the bits that it uses. A `shape`, unlike a photograph, must be light on black."""
    return to_network_input(path, read_levels(path), conventions, shape=shape)


def read_mask(path: PathLike, conventions: Conventions = _PLAIN) -> np.ndarray:
    """A label as (H, W) bool. Where several people annotated it, the pixels that any of them marked."""
    return read_label(path, conventions).mask


def read_annotations(path: PathLike, conventions: Conventions = _PLAIN) -> np.ndarray:
    """A label as (annotators, H, W) bool. Only .mat files, such as BSDS's, have more than one annotator."""
    return read_label(path, conventions).annotations


def read_map(path: PathLike, conventions: Conventions = _PLAIN) -> np.ndarray:
    """A soft prediction as (H, W) float32 in [0, 1]."""
    return read_prediction(path, conventions).values


def read_levels(path: PathLike) -> np.ndarray:
    """An image as (H, W) or (H, W, 3), in the type that its file stores."""
    raster = decode(path)
    with naming(path):
        values = raster.values
        if values.ndim == 3 and 3 in (len(values), values.shape[2]):  # An array does not say where its channels are.
            return values if values.shape[2] == 3 else np.moveaxis(values, 0, 2)
        return _one_map(raster).values


def to_network_input(path: PathLike, levels: np.ndarray, conventions: Conventions, *, shape: bool) -> np.ndarray:
    """`read_levels`' result as `read_image` gives it. Between the two, a data set finds its white."""
    with naming(path):
        image = to_eight_bits(levels, conventions.white)
        if "images" in conventions.invert:
            image = (1 if image.max() == 1 else 255) - image
        if shape and image.min() < image.max():
            # A shape may fill most of its frame, so the background is what lies along the edge.
            edge = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
            _refuse_bright(np.median(edge) > _BRIGHT * image.max(), "images", conventions.invert)
        return np.dstack([image] * 3) if image.ndim == 2 else image.copy()


def read_label(path: PathLike, conventions: Conventions = _PLAIN) -> Label:
    """Every pixel that is not zero is marked, because labels often hold the skeleton's radius or a class."""
    raster = decode(path, partial(_choose_variable, "label", conventions.label_variable))
    with naming(path):
        raster = _one_map(raster)
        void = _find_void(raster, conventions.void)
        values = _stored(raster)
        if "labels" in conventions.invert:
            known = values if void is None or void.all() else values[~void]
            values = known.reshape(-1, 3 if raster.colour else 1).max(axis=0) - values
        levels = _label_levels(raster._replace(values=values))
        marked = _marked(levels if void is None else np.where(void, 0, levels))
        # White beside a full colour is as bright as it, so only a flat picture is marked all over.
        flat = marked.all() and (values == values[0, 0]).all()
        _refuse_bright(np.count_nonzero(marked) > _BRIGHT * marked.size and not flat, "labels", conventions.invert)
        size = (-1, *marked.shape[-2:])
        void = None if void is None else np.logical_or.reduce(void.reshape(size))
        return Label(marked.reshape(size), void, raster.lossy and not marked.any())


def read_prediction(path: PathLike, conventions: Conventions = _PLAIN, void: np.ndarray | None = None) -> Prediction:
    """Whatever it holds where its label is `void` becomes zero."""
    raster = decode(path, partial(_choose_variable, "prediction", conventions.prediction_variable))
    with naming(path):
        raster = _one_map(raster)
        if raster.annotators:
            raise ValueError("holds several annotators' labels, not one map")
        values = _stored(raster)
        if "predictions" in conventions.invert:
            values = values.dtype.type(white_level(values)) - values
        levels = _prediction_levels(raster._replace(values=values))
        if void is not None and void.shape == levels.shape:  # Unequal sizes are reported when the pair is scored.
            levels = levels * ~void
        white = white_level(levels, may_be_mask=not raster.lossy)
        unit = to_unit_range(levels, white)
        bright = np.count_nonzero(unit > _BRIGHT) > unit.size / 2 and unit.min() < unit.max()
        _refuse_bright(bright, "predictions", conventions.invert)
        if raster.lossy:
            return Prediction(unit, float(unit.max()))
        graded = levels.dtype.kind == "u" and not is_mask(levels)
        return Prediction(unit, _telling_level(levels) / white if graded else None)


def _choose_variable(kind: str, given: str | None, sizes: dict[str, int]) -> str:
    usual = _LABEL_VARIABLES if kind == "label" or set(sizes) in _PUBLISHED else _PREDICTION_VARIABLES
    wanted = [given] if given else [name for name in sizes if name.rpartition(".")[2].lower() in usual]
    return only_variable(sizes, f"name one with --{kind}-variable", wanted or None)


def _one_map(raster: Raster) -> Raster:
    """Without the axes of size 1 that a network or a volume's format leaves around a map."""
    values, axes = raster.values, 2 + raster.colour + raster.annotators
    while values.ndim > axes and 1 in values.shape:
        values = values.squeeze(values.shape.index(1))
    if values.ndim > axes:
        raise ValueError(f"holds several frames or channels, of shape {raster.values.shape}; save each map by itself")
    return raster._replace(values=values)


def _stored(raster: Raster) -> np.ndarray:
    """A mask is its stored values, however it asks to be shown."""
    values = ~raster.values if raster.white_is_zero else raster.values
    return values.astype(np.uint8) if values.dtype == bool else values


def _grey(raster: Raster) -> np.ndarray:
    if not raster.colour:
        return raster.values
    if raster.lossy:  # Colour is stored at half resolution and bleeds; luminance does not.
        return np.asarray(Image.fromarray(raster.values).convert("L"))
    red, green, blue = np.moveaxis(raster.values, -1, 0)
    return np.maximum(np.maximum(red, green), blue)


def _find_void(raster: Raster, void: int | None) -> np.ndarray | None:
    numbers = _grey(raster._replace(values=_stored(raster)))
    # A palette's indices are the classes, unless it only packs a few grey levels, as a GIF's does.
    if raster.indices is not None and (raster.indices.max() == 255 or np.ptp(raster.values, axis=-1).any()):
        numbers = raster.indices
    if void is not None:
        found = numbers == void
        return found if found.any() else None
    # Radii and anti-aliased edges fill the range below the peak, and classes leave it empty.
    peak = numbers.max().item()
    if peak in (255, 65535) and not raster.lossy and 0 < numbers.max(where=numbers < peak, initial=0) < 64:
        raise ValueError(
            f"holds classes beside {peak:g}, which often means void: pass --void {peak:g} to leave those pixels out, "
            "or save the label as a mask"
        )
    return None


def _label_levels(raster: Raster) -> np.ndarray:
    grey = _grey(raster)
    # Colours decide, since a palette may list white first, unless they set nothing apart on black.
    if raster.indices is not None and not grey.min() == 0 < grey.max():
        return raster.indices if grey.any() or np.ptp(raster.indices) else grey
    if not raster.lossy:
        return grey
    if 0 < raster.values.max() < _FAINTEST_LOSSY_LABEL:
        raise ValueError("lossy compression has blurred this faint label; save it as PNG, or as 0/255")
    return grey > np.median(grey[grey >= grey.max() / 2]) / 2  # Ringing lifts the peak above the lines' level.


def _marked(levels: np.ndarray) -> np.ndarray:
    low, high = levels.min(), levels.max()
    if not low >= 0:
        raise ValueError("a label cannot hold NaN, or a negative value other than that of --void")
    if high <= 1 and not is_mask(levels):
        raise ValueError("holds values between 0 and 1: save `label > 0.5` of a soft label, or `label > 0` of a mask")
    if 0 < low < high:
        raise ValueError(
            f"a label's background must be 0 (black), but its values span {low} to {high}; "
            "if it is drawn on white, pass --invert labels"
        )
    return levels != 0


def _prediction_levels(raster: Raster) -> np.ndarray:
    grey = _grey(raster)
    if raster.indices is not None and not grey.any() and np.ptp(raster.indices):
        return raster.indices
    if raster.colour and np.ptp(raster.values, axis=-1).max() > _MOST_TINT:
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


def _refuse_bright(bright: object, kind: str, invert: tuple[str, ...]) -> None:
    if bright and "none" not in invert:
        problem = f"is mostly bright after --invert {kind}" if kind in invert else "is mostly bright"
        raise ValueError(
            f"{problem}, and {kind} must be bright on black: pass --invert {kind} for files drawn dark on white, "
            "or --invert none for files that are right as they are"
        )
