"""Hands each file to the library that decodes it. What its values mean is decided elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps, ImageSequence
from scipy import io, sparse

from geoskel_ops.files.listing import PathLike, split_name


class Raster(NamedTuple):
    """A map or a volume, upright and with transparency flattened, in the type that its file stores."""

    values: np.ndarray
    colour: bool = False  # The last axis holds red, green and blue.
    annotators: bool = False  # The first axis holds several people's maps.
    lossy: bool = False
    indices: np.ndarray | None = None  # Into the palette that `values` were looked up in.
    white_is_zero: bool = False  # The file asks to be shown inverted, as tifffile's and ImageJ's masks do.
    spacing: tuple[float, ...] | None = None  # Along each axis but colour's, in the file's own unit.
    orientation: str | None = None  # Where a scan's axes point, as in "RAS".


# Picks one of a .mat file's arrays, from their names and sizes.
type Chooser = Callable[[dict[str, int]], str]


def decode(path: PathLike, choose: Chooser = lambda sizes: only_variable(sizes, "save it alone")) -> Raster:
    """Any of `SUFFIXES`, with any number of axes, in the order that its library gives them."""
    path = Path(path)
    with naming(path):
        match split_name(path)[1]:
            case ".mat":
                raster = _decode_matlab(path, choose)
            case ".nii" | ".nii.gz":
                raster = _decode_nifti(path)
            case ".npy":
                with path.open("rb") as file:
                    raster = Raster(np.lib.format.read_array(file, allow_pickle=False))
            case ".tif" | ".tiff":
                raster = _decode_tiff(path)
            case _:
                raster = _decode_picture(path)
        if raster.values.dtype.kind not in "buif" or raster.values.ndim < 2 or not raster.values.size:
            raise ValueError(f"holds {raster.values.dtype} of shape {raster.values.shape}, not a map of numbers")
    return raster


def only_variable(sizes: dict[str, int], way_out: str, wanted: Sequence[str] | None = None) -> str:
    """The one of `wanted` or, without them, the one array that is more than a number."""
    names = [name for name in sizes if (sizes[name] > 1 if wanted is None else name in wanted)]
    if len(names) != 1:
        raise ValueError(f"expected one two-dimensional map, but its arrays of numbers are {list(sizes)}; {way_out}")
    return names[0]


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong becomes a ValueError that begins with the file's name."""
    try:
        yield
    except MemoryError:
        raise
    except Image.UnidentifiedImageError as error:
        raise ValueError(f"{path}: not an image, or damaged") from error
    except Exception as error:  # Decoders raise a dozen unrelated types on damaged files.
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _decode_nifti(path: Path) -> Raster:
    import nibabel  # Slow to import, and few commands need it.

    image: Any = nibabel.load(path, mmap=False)
    is_placed = image.header["sform_code"] or image.header["qform_code"]
    orientation = "".join(code or "?" for code in nibabel.aff2axcodes(image.affine)) if is_placed else None
    spacing = tuple(map(float, image.header.get_zooms()))
    return Raster(np.asarray(image.dataobj), spacing=spacing, orientation=orientation)


def _decode_tiff(path: Path) -> Raster:
    """Pillow has the codecs, palettes and transparency; tifffile has the stacks, the other types and the spacing."""
    with tifffile.TiffFile(path) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        # tifffile saves a stack of three or four maps as one picture's colour planes.
        stack = series.size > page.size or (tiff.is_shaped and series.axes == "SYX")
        pillows_type = page.dtype in (bool, np.uint8) or (page.dtype in (np.uint16, np.float32) and page.ndim == 2)
        decodable = len(tiff.series) == 1 and page.compression in tifffile.TIFF.DECOMPRESSORS
        if decodable and (stack or not pillows_type):
            colour = series.axes.endswith("S") and page.photometric == tifffile.PHOTOMETRIC.RGB
            raster = Raster(series.asarray()[..., :3] if colour else series.asarray(), colour)
        else:
            raster = _decode_picture(path)
        return raster._replace(spacing=_tiff_spacing(tiff, raster.values.ndim - raster.colour))


def _tiff_spacing(tiff: tifffile.TiffFile, axes: int) -> tuple[float, ...] | None:
    """As ImageJ and OME record it. A plain TIFF's resolution is a printer's, and says nothing of the scene."""
    spacing: list[Any] = []
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata or "").find(".//{*}Pixels")
        sizes = {} if pixels is None else pixels.attrib
        spacing = [sizes.get(f"PhysicalSize{axis}", 1) for axis in "ZYX"] if "PhysicalSizeX" in sizes else []
    elif (imagej := tiff.imagej_metadata or {}).keys() & {"unit", "spacing"}:
        spacing = [imagej.get("spacing", 1), *(1 / density for density in reversed(tiff.pages.first.resolution))]
    return tuple(map(float, spacing[-axes:])) if len(spacing) >= axes else None


def _decode_picture(path: Path) -> Raster:
    # Given a name, Pillow maps the file into memory and scrambles TIFFs that are stored turned.
    with path.open("rb") as file, Image.open(file) as image:
        previews = image.format == "MPO"  # A camera's further frames.
        first, *others = map(_decode_frame, [image] if previews else ImageSequence.Iterator(image))
    if not others:
        return first
    if any(frame.values.shape != first.values.shape for frame in others):
        raise ValueError("holds several frames of different sizes; save each as a file of its own")
    return first._replace(values=np.stack([frame.values for frame in (first, *others)]), indices=None)


def _decode_frame(image: Image.Image) -> Raster:
    lossy = image.format in ("JPEG", "MPO", "WEBP") or image.info.get("compression") == "jpeg"
    sixteen_bits = ";16" in str(getattr(image, "tile", ""))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "I" and image.format in ("PNG", "PPM"):  # Pillow widens these from 16 bits.
        return Raster(np.asarray(image).astype(np.uint16))
    if image.mode.startswith(("I", "F")):
        return Raster(np.asarray(image))
    if image.has_transparency_data:
        values = _flatten(image.convert("RGBA"))
    else:
        values = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
    if sixteen_bits and values.max() < 64:  # Pillow drops the low byte, and with it most of these levels.
        raise ValueError("is 16-bit colour that uses 14 bits or fewer; save it as grey, or as an uncompressed TIFF")
    white_is_zero = image.format == "TIFF" and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0
    indices = np.asarray(image) if image.mode == "P" else None
    return Raster(values, values.ndim == 3, lossy=lossy, indices=indices, white_is_zero=white_is_zero)


def _flatten(image: Image.Image) -> np.ndarray:
    """The picture over black or, for black strokes on a transparent layer, the strokes."""
    alpha = np.asarray(image.getchannel("A"))
    if not alpha.any():  # Either the channel was left unused, or the layer is blank.
        colours = np.asarray(image.convert("RGB"))
        return colours if colours.max(axis=-1).min() == 0 else alpha
    over_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")
    return alpha if over_black.getbbox() is None and alpha.min() == 0 else np.asarray(over_black)


def _decode_matlab(path: Path, choose: Chooser) -> Raster:
    with path.open("rb") as file:
        try:
            contents = io.loadmat(file, spmatrix=False)
        except NotImplementedError as error:
            raise ValueError("is a MATLAB 7.3 file; save it again with -v7") from error
        except Exception as error:
            raise ValueError(f"not a MATLAB file, or damaged ({error})") from error
    arrays: dict[str, list[np.ndarray]] = {}
    for variable in (name for name in contents if not name.startswith("__")):
        for name, array in _arrays_in(variable, contents[variable]):
            arrays.setdefault(name, []).append(array)
    first, *others = maps = arrays[choose({name: arrays[name][0].size for name in sorted(arrays)})]
    return Raster(np.stack(maps), annotators=True) if others else Raster(np.ascontiguousarray(first))


def _arrays_in(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """A struct's fields are named after a dot, and the items of a cell share its name."""
    array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    if array.dtype.names:
        for field in array.dtype.names:
            yield from _arrays_in(f"{name}.{field}", array[field])
    elif array.dtype == object and array.ndim:
        for item in array.flat:
            yield from _arrays_in(name, item)
    elif array.dtype.kind in "buif":
        yield name, array
