"""Reads a prediction and its label for the segmentation protocol, and checks that they lie on one grid."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geoskel_ops.cli.folders import if_most, progress, sample_of
from geoskel_ops.files import Conventions, read_segmentation
from geoskel_ops.files.decoding import Raster, naming
from geoskel_ops.metrics.classes import MASK_LEVELS, classes_in
from geoskel_ops.metrics.inputs import require_same_size
from geoskel_ops.spacing import Spacing
from geoskel_ops.wording import name_a_few

type Steps = Sequence[float] | None

# More levels than this, up to a bright one, are shades of grey and not classes.
_MOST_CLASSES = 16
# Tools round a spacing differently as they copy it.
_SPACING_ROUNDING = 1e-3


class _Pair(NamedTuple):
    prediction: np.ndarray
    label: np.ndarray
    spacing: Spacing
    is_soft: bool
    maybe_erased: bool  # A side is lossy and dark, as a 0/1 mask saved as JPEG is.


def read_segmentation_pairs(
    paths: Sequence[tuple[Path, Path]], conventions: Conventions, spacing: Steps
) -> Generator[tuple[np.ndarray, np.ndarray, Spacing]]:
    """A faint soft map looks like classes, so the other files decide. A given `spacing` replaces the files'."""
    pictures = [pair for pair in paths if pair[0].suffix.lower() not in (".gz", ".nii")]  # Scans are slow to read.
    soft = bool(if_most({pair[0]: _read(*pair, conventions, spacing).is_soft for pair in sample_of(pictures)}))
    erased = {}
    with progress(paths) as pairs:
        for prediction_path, label_path in pairs:
            pair = _read(prediction_path, label_path, conventions, spacing, soft)
            erased[prediction_path] = pair.maybe_erased
            yield pair.prediction, pair.label, pair.spacing
    if suspects := if_most(erased):
        raise ValueError(f"{name_a_few(suspects)}: it or its label is dark, like a 0/1 mask saved as JPEG; use PNG")


def _read(prediction_path: Path, label_path: Path, conventions: Conventions, given: Steps, soft: bool = False) -> _Pair:
    axes = 3 if given and len(given) == 3 else 2
    label, void = read_segmentation(label_path, "label", conventions, axes)
    prediction, _ = read_segmentation(prediction_path, "prediction", conventions, axes)
    with naming(f"{prediction_path} against {label_path}"):
        require_same_size(prediction.values.shape, label.values.shape)
        _require_same_orientation(prediction, label)
        spacing = (given[0] if len(given) == 1 else given) if given else _shared_spacing(prediction, label)
        values = prediction.values if void is None else np.where(void, 0, prediction.values)
        classes = classes_in(label.values)
        if len(classes) > _MOST_CLASSES and max(classes) in MASK_LEVELS:
            raise ValueError("the label holds shades of grey, as if resized or anti-aliased; save it as a mask")
        is_soft = False
        if values.dtype.kind == "u":
            half = np.iinfo(values.dtype).max // 2
            is_mask = len(classes) < 2 and classes <= MASK_LEVELS
            is_grey = is_mask and values.max() > half and len(classes_in(values)) > _MOST_CLASSES
            if is_soft := bool(soft or prediction.lossy or is_grey):
                if not is_mask:
                    raise ValueError("the label holds classes, but predictions hold shades of grey; save the classes")
                values = values > half
    erased = (label.lossy and not classes) or (prediction.lossy and bool(classes) and not values.any())
    return _Pair(values, label.values, spacing, is_soft, erased)


def _require_same_orientation(prediction: Raster, label: Raster) -> None:
    if prediction.orientation and label.orientation and prediction.orientation != label.orientation:
        raise ValueError(
            f"the prediction's axes point {prediction.orientation} but the label's {label.orientation}; "
            "save the prediction with its label's affine and order of axes"
        )


def _shared_spacing(prediction: Raster, label: Raster) -> Steps:
    if (
        prediction.spacing
        and label.spacing
        and not np.allclose(prediction.spacing, label.spacing, _SPACING_ROUNDING, 0)
    ):
        ours, theirs = (" x ".join(f"{step:g}" for step in steps) for steps in (prediction.spacing, label.spacing))
        raise ValueError(
            f"the prediction's spacing is {ours} but the label's is {theirs}; if they do lie on one grid, "
            "give its spacing with --spacing"
        )
    return label.spacing or prediction.spacing
