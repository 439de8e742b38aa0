"""What files cannot say of themselves, and the reading that images, labels and predictions share."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from geoskel_ops.files.decoding import Raster, only_variable

# Read as it stands, a drawing on white paper would be taken for its background.
BRIGHT = 0.8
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


@dataclass(frozen=True)
class Conventions:
    """Each field is a flag of the commands."""

    invert: tuple[str, ...] = ()  # Which of images, labels and predictions are dark on white. "none" trusts the rest.
    white: float | None = None  # In images deeper than 8 bits.
    void: int | None = None  # The label value of pixels that count neither way.
    label_variable: str | None = None
    prediction_variable: str | None = None

    def refuse_bright(self, kind: str) -> None:
        """Called for a file that is mostly bright."""
        if "none" not in self.invert:
            problem = f"is mostly bright after --invert {kind}" if kind in self.invert else "is mostly bright"
            raise ValueError(
                f"{problem}, and {kind} must be bright on black: pass --invert {kind} for files drawn dark on white, "
                "or --invert none for files that are right as they are"
            )


DEFAULTS = Conventions()


def choose_variable(kind: str, given: str | None, sizes: dict[str, int]) -> str:
    """Which of a .mat file's arrays is the label or the prediction."""
    usual = _LABEL_VARIABLES if kind == "label" or set(sizes) in _PUBLISHED else _PREDICTION_VARIABLES
    wanted = [given] if given else [name for name in sizes if name.rpartition(".")[2].lower() in usual]
    return only_variable(sizes, f"name one with --{kind}-variable", wanted or None)


def squeezed(raster: Raster, axes: int = 2, most_axes: int = 2) -> Raster:
    """Without the axes of size 1, beyond `axes`, that a network or a volume's format leaves around a map."""
    values, spacing, others = raster.values, raster.spacing, raster.colour + raster.annotators
    while values.ndim > axes + others and 1 in values.shape:
        # NIfTI's spare axes come last.
        axis = values.ndim - 1 if spacing and values.shape[-1] == 1 else values.shape.index(1)
        values, spacing = values.squeeze(axis), spacing and spacing[:axis] + spacing[axis + 1 :]
    if values.ndim > most_axes + others:
        raise ValueError(f"holds several frames or channels, of shape {raster.values.shape}; save each map by itself")
    return raster._replace(values=values, spacing=spacing)


def as_stored(raster: Raster, axes: int = 2, most_axes: int = 2) -> Raster:
    """A mask is its stored numbers, however it asks to be shown."""
    raster = squeezed(raster, axes, most_axes)
    values = ~raster.values if raster.white_is_zero else raster.values
    return raster._replace(values=values.astype(np.uint8) if values.dtype == bool else values, white_is_zero=False)


def grey_of(raster: Raster) -> np.ndarray:
    if not raster.colour:
        return raster.values
    if raster.lossy:  # Colour is stored at half resolution and bleeds; luminance does not.
        return np.asarray(Image.fromarray(raster.values).convert("L"))
    red, green, blue = np.moveaxis(raster.values, -1, 0)
    return np.maximum(np.maximum(red, green), blue)
