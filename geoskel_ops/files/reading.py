"""Reads photographs, labels and soft maps in the forms that data sets and people save them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps
from scipy import io, sparse

from geoskel_ops.files.listing import PathLike
from geoskel_ops.grey_levels import to_unit_range, white_level

# SK-LARGE and SYM-PASCAL's test split, SYM-PASCAL's training split, WH-SYMMAX, SYMMAX300, BSDS.
_LABEL_VARIABLES = ("symmetry", "skeleton", "sym", "gt", "groundTruth")
# A fainter lossy label holds radii or classes, which cannot be told from its ringing.
_FAINTEST_LOSSY_LABEL = 128
# Read as it stands, a drawing on white paper would be taken for its background.
_MOST_MARKED = 0.8
# Channels further apart than this are a colour, not a tinted grey.
_MOST_TINT = 32


class _Picture(NamedTuple):
    pixels: np.ndarray  # (H, W) or (H, W, 3), upright, with transparency flattened
    lossy: bool
    palette_indices: np.ndarray | None = None
    white_is_zero: bool = False

    def grey(self) -> np.ndarray:
        if self.pixels.ndim == 2:
            # tifffile and ImageJ mark masks to be shown black on white; the stored values are the mask.
            return ~self.pixels if self.white_is_zero else self.pixels
        if self.lossy:  # Colour is stored at half resolution and bleeds; luminance does not.
            return np.asarray(Image.fromarray(self.pixels).convert("L"))
        red, green, blue = np.moveaxis(self.pixels, -1, 0)
        return np.maximum(np.maximum(red, green), blue)


def read_image(path: PathLike) -> np.ndarray:
    """A photograph as (H, W, 3) uint8."""
    with _naming(path):
        pixels = _read_picture(path).pixels
        if pixels.dtype != np.uint8:
            pixels = np.rint(to_unit_range(pixels, white_level(pixels, may_be_mask=False)) * 255).astype(np.uint8)
        return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels.copy()


def read_mask(path: PathLike) -> np.ndarray:
    """A label as (H, W) bool. Where several people annotated it, the pixels that any of them marked."""
    return np.any(read_annotations(path), axis=0)


def read_annotations(path: PathLike) -> np.ndarray:
    """A label as (annotators, H, W) bool. Only BSDS's .mat files have more than one annotator."""
    with _naming(path):
        labels = _read_mat(path) if _is_mat(path) else [_label_levels(_read_picture(path))]
        return np.stack([_foreground(label) for label in labels])


def read_map(path: PathLike) -> np.ndarray:
    """A soft prediction or a grey shape as (H, W) float32 in [0, 1]."""
    with _naming(path):
        values, *others = _read_mat(path) if _is_mat(path) else [_map_levels(_read_picture(path))]
        if others:
            raise ValueError("holds several annotators' labels, not one map")
        return to_unit_range(values, white_level(values))


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Image.UnidentifiedImageError as error:
        raise ValueError(
            f"{path}: not an image, damaged, or of a type that Pillow lacks, such as 64-bit TIFF"
        ) from error
    except Exception as error:  # Decoders raise a dozen unrelated types on damaged files.
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _is_mat(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".mat"


def _read_picture(path: PathLike) -> _Picture:
    # Given a name, Pillow maps the file into memory and scrambles TIFFs that are stored turned.
    with Path(path).open("rb") as file, Image.open(file) as image:
        camera_file = image.format in ("JPEG", "MPO")  # MPO's further frames are previews.
        if not camera_file and getattr(image, "n_frames", 1) > 1:
            raise ValueError("holds several frames; save each as a file of its own")
        lossy = camera_file or image.format == "WEBP" or image.info.get("compression") == "jpeg"
        deep = ";16" in str(getattr(image, "tile", ""))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "I" and image.format in ("PNG", "PPM"):  # Pillow widens these from 16 bits.
            return _Picture(np.asarray(image).astype(np.uint16), lossy)
        if image.mode.startswith(("I", "F")):
            return _Picture(np.asarray(image), lossy)
        if image.has_transparency_data:
            pixels = _flatten(image.convert("RGBA"))
        else:
            pixels = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
        if deep and not pixels.any():  # Pillow drops the low byte, where 0/1 and 0/255 masks live.
            raise ValueError("is 16-bit colour with no value above 255; save it as grey, or in 8 bits")
        white_is_zero = image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0 and image.format == "TIFF"
        return _Picture(pixels, lossy, np.asarray(image) if image.mode == "P" else None, white_is_zero)


def _flatten(image: Image.Image) -> np.ndarray:
    """The picture over black or, for black strokes on a transparent layer, the strokes."""
    alpha = np.asarray(image.getchannel("A"))
    if not alpha.any():  # Either the channel was left unused, or the layer is blank.
        colours = np.asarray(image.convert("RGB"))
        return colours if colours.max(axis=-1).min() == 0 else alpha
    over_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")
    return alpha if over_black.getbbox() is None and alpha.min() == 0 else np.asarray(over_black)


def _read_mat(path: PathLike) -> list[np.ndarray]:
    with Path(path).open("rb") as file:
        try:
            contents = io.loadmat(file)
        except NotImplementedError as error:
            raise ValueError("is a MATLAB 7.3 file; save it again with -v7") from error
        except Exception as error:
            raise ValueError(f"not a MATLAB file, or damaged ({error})") from error
    names = [name for name in contents if not name.startswith("__")]
    candidates = [name for name in _LABEL_VARIABLES if name in names][:1] or names
    if len(candidates) != 1:
        raise ValueError(f"expected one variable, or one of {list(_LABEL_VARIABLES)}, but found {names}")
    variable = contents[candidates[0]]
    if candidates[0] == "groundTruth" and variable.dtype == object:
        maps = [annotator["Boundaries"].item() for annotator in variable.flat]
    else:
        maps = [variable.toarray() if sparse.issparse(variable) else variable]
    if not maps or any(m.ndim != 2 or m.size == 0 or m.dtype.kind not in "buif" for m in maps):
        raise ValueError(f"variable '{candidates[0]}' is not a two-dimensional map of numbers")
    return [np.ascontiguousarray(m) for m in maps]


def _label_levels(picture: _Picture) -> np.ndarray:
    grey = picture.grey()
    # Colours decide, since a palette may list white first, unless they set nothing apart on black.
    if picture.palette_indices is not None and not grey.min() == 0 < grey.max():
        return picture.palette_indices if grey.any() or np.ptp(picture.palette_indices) else grey
    if not picture.lossy:
        return grey
    if 0 < picture.pixels.max() < _FAINTEST_LOSSY_LABEL:
        raise ValueError("lossy compression has blurred this faint label; save it as PNG, or as 0/255")
    return grey > np.median(grey[grey >= grey.max() / 2]) / 2  # Ringing lifts the peak above the lines' level.


def _map_levels(picture: _Picture) -> np.ndarray:
    grey = picture.grey()
    if picture.palette_indices is not None and not grey.any() and np.ptp(picture.palette_indices):
        return picture.palette_indices
    could_be_mask = grey.min() == 0 and not picture.lossy
    if picture.pixels.ndim == 3 and not could_be_mask and np.ptp(picture.pixels, axis=-1).max() > _MOST_TINT:
        raise ValueError("is in colour, like a photograph or a heat map; save the map as grey levels")
    return grey


def _foreground(label: np.ndarray) -> np.ndarray:
    """Every non-zero pixel, because labels often hold the skeleton's radius or a class."""
    low, high = label.min(), label.max()
    if not low >= 0:
        raise ValueError("a label cannot hold negative values or NaN")
    if 0 < low < high:
        raise ValueError(f"a label's background must be 0 (black), but its values span {low} to {high}")
    marked = label != 0
    if _MOST_MARKED < np.count_nonzero(marked) / marked.size < 1:
        raise ValueError(f"over {_MOST_MARKED:.0%} of the label is marked; lines must be bright on black")
    return marked
