"""ODS, OIS, AP and the precision-recall curve, from counts of matched pixels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_POINTS_BETWEEN_THRESHOLDS = 100


class Counts(NamedTuple):
    """Pixel counts, each an array whose last axis runs over the thresholds."""

    matched_true: np.ndarray
    true: np.ndarray
    matched_predicted: np.ndarray
    predicted: np.ndarray

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        precision = self.matched_predicted / np.maximum(self.predicted, 1)
        return precision, self.matched_true / np.maximum(self.true, 1)


def summarise_counts(images: Sequence[Counts], thresholds: np.ndarray) -> dict[str, Any]:
    thresholds = thresholds.round(12)  # 0.06, not 0.060000000000000005
    counts = np.stack(images, axis=1)  # (4, images, thresholds)
    precision, recall = Counts(*counts.sum(axis=1)).precision_recall()

    fine_f = _f_measure(_refine(precision), _refine(recall))
    best_of_each = _f_measure(*Counts(*counts).precision_recall()).argmax(axis=1)
    at_best = counts[:, np.arange(len(images)), best_of_each]
    return {
        "ods": float(fine_f.max()),
        "ois": float(_f_measure(*Counts(*at_best.sum(axis=1)).precision_recall())),
        "ap": _average_precision(precision, recall),
        "threshold": float(_refine(thresholds)[fine_f.argmax()]),
        "curve": {
            "threshold": thresholds.tolist(),
            "precision": precision.tolist(),
            "recall": recall.tolist(),
        },
    }


def summarise_image(image: Counts, thresholds: np.ndarray) -> dict[str, float]:
    """At the image's best threshold, which OIS uses."""
    precision, recall = image.precision_recall()
    f = _f_measure(precision, recall)
    columns = {"best_f": f, "precision": precision, "recall": recall, "threshold": thresholds.round(12)}
    return {name: float(column[f.argmax()]) for name, column in columns.items()}


def _f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return 2 * precision * recall / np.maximum(precision + recall, np.finfo(np.float64).tiny)


def _refine(values: np.ndarray) -> np.ndarray:
    between = np.linspace(values[:-1], values[1:], _POINTS_BETWEEN_THRESHOLDS, axis=1)
    return np.append(values[0], between)


def _average_precision(precision: np.ndarray, recall: np.ndarray) -> float:
    recalls, first = np.unique(recall, return_index=True)
    return float(np.interp(np.arange(101) / 100, recalls, precision[first], left=0, right=0).sum() / 100)
