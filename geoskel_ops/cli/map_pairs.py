"""Reads a prediction and its label for the protocols that score one map of probabilities."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np

from geoskel_ops.cli.folders import if_most, progress, sample_of
from geoskel_ops.files import Conventions, Label, Prediction, read_label, read_prediction
from geoskel_ops.wording import name_a_few

# A fainter level counts as nothing: it is below the cut of shapes, or at the first thresholds of a curve.
_FAINTEST = {"shapes": 0.5, "skeleton": 0.03, "edges": 0.03}


def read_map_pairs(
    paths: Sequence[tuple[Path, Path]], conventions: Conventions, protocol: str
) -> Generator[tuple[np.ndarray, np.ndarray]]:
    """A faint file is ambiguous by itself, so the others decide.

    Among soft maps it is a net that found nothing, even if its levels are 0 and 1. Where most are faint, they hold
    classes or JPEG has erased them.
    """

    def read(prediction_path: Path, label_path: Path, soft: bool = False) -> tuple[Prediction, Label]:
        label = read_label(label_path, conventions)
        return read_prediction(prediction_path, conventions, label.void, soft=soft), label

    faintest = _FAINTEST[protocol]
    soft = bool(if_most({pair[0]: (read(*pair)[0].telling_level or 0) >= faintest for pair in sample_of(paths)}))
    faint_predictions, erased_labels = {}, {}
    with progress(paths) as pairs:
        for prediction_path, label_path in pairs:
            prediction, label = read(prediction_path, label_path, soft)
            erased_labels[label_path] = label.maybe_erased
            # With nothing to find, faint is right.
            if prediction.telling_level is not None and label.annotations.any():
                faint_predictions[prediction_path] = prediction.telling_level < faintest
            yield prediction.values, label.annotations
    if faint := if_most(faint_predictions):
        raise ValueError(
            f"{name_a_few(faint)}: too faint to score as grey levels, like classes or a 0/1 mask saved as JPEG. "
            "Save masks as PNG with one level beside 0, and soft maps over the whole range or as floats in .npy"
        )
    if erased := if_most(erased_labels):
        raise ValueError(f"{name_a_few(erased)}: black, like a 0/1 mask saved as JPEG; save labels as PNG")
