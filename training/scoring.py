"""Scores a predictor on labelled images, and chooses its threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from geoskel_ops.metrics import evaluate
from training.datasets import Sample
from training.inference import Predictor

_THRESHOLDS = np.arange(1, 100) / 100


class Evaluation(NamedTuple):
    scores: dict[str, float]
    curve: dict[str, list[float]]
    maps: list[np.ndarray]  # Each image's probabilities, as 8-bit levels.


def score(predictor: Predictor, samples: Sequence[Sample]) -> Evaluation:
    maps = _predict(predictor, samples)
    if predictor.protocol != "skeleton":
        scores = evaluate(zip(map(predictor.skeleton, maps), _labels(samples), strict=True), predictor.protocol)
        precision, recall, _ = _sweep_overlap(maps, samples).tolist()
        curve = {"threshold": _THRESHOLDS.tolist(), "precision": precision, "recall": recall}
    else:
        scores = _score_maps(maps, samples)
        curve = scores.pop("curve")
        scores["ods_threshold"] = scores.pop("threshold")
    return Evaluation(scores, curve, maps)


def choose_threshold(predictor: Predictor, samples: Sequence[Sample]) -> float:
    maps = _predict(predictor, samples)
    if predictor.protocol != "skeleton":
        return float(_THRESHOLDS[_sweep_overlap(maps, samples)[2].argmax()])
    return _score_maps(maps, samples)["threshold"]


def _predict(predictor: Predictor, samples: Sequence[Sample]) -> list[np.ndarray]:
    maps = [predictor.probabilities(s.image) for s in tqdm(samples, "predicting", leave=False, disable=None)]
    return [levels if s.void is None else levels * ~s.void for levels, s in zip(maps, samples, strict=True)]


def _labels(samples: Sequence[Sample]) -> list[np.ndarray]:
    return [sample.label for sample in samples]


def _score_maps(maps: Sequence[np.ndarray], samples: Sequence[Sample]) -> dict[str, Any]:
    pairs = zip((levels / np.float32(255) for levels in maps), _labels(samples), strict=True)
    return evaluate(tqdm(pairs, "scoring", len(maps), leave=False, disable=None), "skeleton")


def _sweep_overlap(maps: Sequence[np.ndarray], samples: Sequence[Sample]) -> np.ndarray:
    """The mean per-image precision, recall and F1 of exact overlap, (3, thresholds)."""
    kept = np.arange(256) / 255 >= _THRESHOLDS[:, None]
    rows = []
    for levels, label in zip(maps, _labels(samples), strict=True):
        marked, correct = (kept @ np.bincount(some, minlength=256) for some in (levels.ravel(), levels[label]))
        true = np.full_like(marked, label.sum())
        rows.append(correct / np.maximum([marked, true, (marked + true) / 2], 0.5))
    return np.mean(rows, axis=0)
