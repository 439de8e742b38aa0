"""Reads a dot image, whose connected patches are points."""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import ndimage

from geoskel_ops.files.conventions import Conventions, as_stored, choose_variable
from geoskel_ops.files.decoding import decode, naming
from geoskel_ops.files.labels import marked_levels

type Kind = Literal["label", "prediction"]


def read_dots(path: Path, kind: Kind, conventions: Conventions) -> np.ndarray:
    """The centres of the 8- or 26-connected patches, as (M, axes) float64 in array order."""
    raster = decode(path, partial(choose_variable, kind, getattr(conventions, f"{kind}_variable")))
    with naming(path):
        if raster.annotators:
            raise ValueError("holds several annotators' labels, not one map")
        levels = marked_levels(as_stored(raster, most_axes=3), conventions, f"{kind}s")
        patches, count = ndimage.label(levels, np.ones((3,) * levels.ndim))
        pixels = np.nonzero(patches)
        patch, level = patches[pixels] - 1, levels[pixels]
        # A painted label has soft edges. A prediction's would join a heat map's peaks into one patch.
        if kind == "prediction" and (level != level[np.unique(patch, return_index=True)[1]][patch]).any():
            raise ValueError("holds shades of grey, like a heat map; save the points that find_points gives for it")
        sizes = np.bincount(patch, minlength=count)
        return np.stack([np.bincount(patch, along, count) / sizes for along in pixels], axis=1)
