"""Reads the photographs and shapes that a network takes."""

import numpy as np

from geoskel_ops.files.conventions import BRIGHT, DEFAULTS, Conventions, squeezed
from geoskel_ops.files.decoding import decode, naming
from geoskel_ops.files.listing import PathLike
from geoskel_ops.grey_levels import to_eight_bits


def read_image(path: PathLike, conventions: Conventions = DEFAULTS, *, shape: bool = False) -> np.ndarray:
    """(H, W, 3) uint8, scaled from the bits that it uses. A `shape`, unlike a photograph, must be light on black."""
    return to_network_input(path, read_levels(path), conventions, shape=shape)


def read_levels(path: PathLike) -> np.ndarray:
    """An image as (H, W) or (H, W, 3), in the type that its file stores."""
    raster = decode(path)
    with naming(path):
        values = raster.values
        if values.ndim == 3 and 3 in (len(values), values.shape[2]):  # An array does not say where its channels are.
            return values if values.shape[2] == 3 else np.moveaxis(values, 0, 2)
        return squeezed(raster).values


def to_network_input(path: PathLike, levels: np.ndarray, conventions: Conventions, *, shape: bool) -> np.ndarray:
    """`read_levels`' result as `read_image` gives it. Between the two, a data set finds its white."""
    with naming(path):
        image = to_eight_bits(levels, conventions.white)
        if "images" in conventions.invert:
            image = (1 if image.max() == 1 else 255) - image
        if shape and image.min() < image.max() and _is_on_white(image):
            conventions.refuse_bright("images")
        return np.dstack([image] * 3) if image.ndim == 2 else image.copy()


def _is_on_white(image: np.ndarray) -> bool:
    """A shape may fill most of its frame and touch its sides, so the edges and the corners have a vote each."""
    edges = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    corners = image[[0, -1]][:, [0, -1]]
    return np.mean([np.mean(pixels > BRIGHT * image.max()) for pixels in (edges, corners)]).item() > 5 / 8
