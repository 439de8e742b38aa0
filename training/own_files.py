"""PNG files that say who wrote them, so that --overwrite replaces nothing of the user's."""

import unicodedata
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from training.pictures import encode_png

_KEY = "geoskel_ops"


def encode_signed(name: str, pixels: np.ndarray) -> bytes:
    """For a file called `name`.png. Editors keep a PNG's notes, so the note is a checksum of its name and pixels."""
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    return encode_png(pixels, {_KEY: _signature(name, pixels)})


def is_ours(path: Path, *, unsigned: bool = False) -> bool:
    """Whether it is as we wrote it. `unsigned` also accepts the very bytes that release 0.1.0 gave its pixels."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            if _KEY in image.info:
                return path.suffix == ".png" and image.info[_KEY] == _signature(path.stem, np.asarray(image))
            return unsigned and path.read_bytes() == encode_png(np.asarray(image))
    except Exception:  # Whatever cannot be read is not ours to remove.
        return False


def _signature(name: str, pixels: np.ndarray) -> str:
    spelt = unicodedata.normalize("NFC", name).encode(errors="surrogateescape")
    return f"{zlib.crc32(pixels.tobytes(), zlib.crc32(spelt)):08x}"
