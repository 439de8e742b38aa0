"""The segmentation scores of one pair of masks."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import torch

from geoskel_ops import thin
from geoskel_ops.metrics.distances import measure_masks
from geoskel_ops.metrics.inputs import thinning_box
from geoskel_ops.metrics.overlap import dice
from geoskel_ops.metrics.topology import count_betti

_BETTI_ERRORS = ("betti_0_error", "betti_1_error", "betti_2_error")
_SURFACE_SCORES = ("hausdorff", "hausdorff_95", "assd", "surface_dice")


def score_names(axes: int) -> tuple[str, ...]:
    return ("dice", "cldice", *_BETTI_ERRORS[:axes], *_SURFACE_SCORES)


def score_masks(
    predicted: np.ndarray,
    true: np.ndarray,
    names: Collection[str],
    steps: Sequence[float],
    tolerance: float,
    sides: Sequence[int],
) -> dict[str, float]:
    """The diagonal of a frame with these `sides` stands for the distance to an empty mask."""
    scores = {}
    if "dice" in names:
        scores["dice"] = dice(predicted, true)
    if "cldice" in names:
        scores["cldice"] = _cldice(predicted, true)
    if any(name in names for name in _BETTI_ERRORS):
        errors = np.abs(np.subtract(count_betti(predicted), count_betti(true)), dtype=float)
        scores.update(zip(_BETTI_ERRORS, errors.tolist(), strict=False))
    if any(name in names for name in _SURFACE_SCORES):
        distances = measure_masks(predicted, true, steps, surface=True)
        measures = {
            "hausdorff": distances.hausdorff,
            "hausdorff_95": lambda: distances.hausdorff(95),
            "assd": distances.pooled_mean,
            "surface_dice": lambda: distances.share_within(tolerance),
        }
        for name in measures.keys() & names:
            value = measures[name]()
            scores[name] = math.hypot(*np.multiply(sides, steps)) if math.isinf(value) else value
    return {name: scores[name] for name in names}


def _cldice(predicted: np.ndarray, true: np.ndarray) -> float:
    if not (predicted.any() and true.any()):
        return float(predicted.any() == true.any())
    precision, recall = _share_of_skeleton(predicted, true), _share_of_skeleton(true, predicted)
    return 2 * precision * recall / (precision + recall or 1)


def _share_of_skeleton(mask: np.ndarray, other: np.ndarray) -> float:
    """How much of the skeleton of `mask` lies in `other`."""
    box = thinning_box(mask)
    if 2 * mask[box].size < mask.size:  # Otherwise the copy costs more than it saves.
        mask, other = mask[box], other[box]
    skeleton = thin(torch.from_numpy(np.require(mask.view(np.uint8), None, ("C", "W")))[None, None]).numpy()[0, 0]
    length = np.count_nonzero(skeleton)
    return float(np.count_nonzero(np.logical_and(skeleton, other, out=skeleton)) / length)
