"""Scores a batch of segmentations, for each sample and class."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from geoskel_ops.checks import check_choice, check_maps, check_range, check_whole
from geoskel_ops.metrics.distances import steps_of
from geoskel_ops.metrics.inputs import (
    MAX_CLASS,
    Map,
    bounding_box,
    check_classes,
    cut_at_half,
    marked_pixels,
    to_numbers,
)
from geoskel_ops.metrics.mask_scores import score_masks, score_names
from geoskel_ops.metrics.topology import count_betti
from geoskel_ops.spacing import Spacing


def segmentation_scores(
    prediction: Map,
    truth: Map,
    scores: str | Sequence[str] | None = None,
    *,
    spacing: Spacing = None,
    tolerance: float = 1.0,
    num_classes: int | None = None,
    include_background: bool = True,
    ignore_index: int | None = -100,
) -> dict[str, Tensor]:
    """Overlap, topology and surface scores of each map, as docs/evaluation.md defines them.

    Args:
        prediction: (H, W), (B, C, H, W) or (B, C, D, H, W): masks, or probabilities that are cut at 0.5, or a class
            map with one channel. For exclusive classes, pass `argmax(1, keepdim=True)`.
        truth: masks of that shape, or a class map with one channel or without the channel axis.
        scores: which to compute, or else all: "dice", "cldice", "betti_0_error", "betti_1_error", in a volume
            "betti_2_error", "hausdorff", "hausdorff_95", "assd" and "surface_dice".
        spacing: the pixel's size: a number, one for each axis, or (B, axes).
        tolerance: for "surface_dice", in the spacing's unit.
        num_classes: needed if both are class maps.
        include_background: whether class 0 is scored.
        ignore_index: where the truth has this value, both count as empty.

    Returns:
        For each name, a (B, C) tensor on the prediction's device; for one (H, W) mask, a single number. It is
        float32, or float64 for a float64 prediction.
    """
    predictions, truths = to_numbers(prediction, "prediction"), to_numbers(truth, "truth")
    axes, is_batch = _count_axes("prediction", predictions), predictions.ndim > 2
    if is_batch and truths.shape == (len(predictions), *predictions.shape[2:]):
        truths = truths[:, None]
    _count_axes("truth", truths)
    predictions, truths = _as_batches(predictions, truths)
    classes = _scored_classes(predictions.shape[1], truths.shape[1], num_classes, include_background)
    names = _chosen_names(scores, axes)
    check_range("tolerance", tolerance, 0)
    if ignore_index is not None:
        check_whole("ignore_index", ignore_index, -(2**63), 2**63 - 1)

    rows = [
        list(score_masks(predicted, true, names, steps, tolerance, sides).values())
        for sample, steps in enumerate(steps_of(spacing, axes, len(truths)))
        for predicted, true, sides in _masks_of(predictions[sample], truths[sample], classes, ignore_index)
    ]
    shape = (len(truths), len(classes)) if is_batch else (len(classes),) if classes.stop > 1 else ()
    dtype = torch.float64 if predictions.dtype == np.float64 else torch.float32
    table = torch.tensor(rows, dtype=dtype, device=_device_of(prediction)).reshape(*shape, len(names))
    return dict(zip(names, table.movedim(-1, 0).contiguous(), strict=True))


def betti_numbers(mask: Map) -> Tensor:
    """Each map's number of pieces, of loops and, in a volume, of cavities.

    Pixels that share a corner are joined, and those of the background only if they share a side.

    Args:
        mask: (H, W), (B, C, H, W) or (B, C, D, H, W), on wherever it is not zero.

    Returns:
        int64 of shape (2,), (B, C, 2) or (B, C, 3), on the mask's device.
    """
    masks = to_numbers(mask, "mask")
    axes = _count_axes("mask", masks)
    leading = masks.shape[:-axes]
    numbers = [count_betti(marked_pixels(masks[index], "mask")) for index in np.ndindex(leading)]
    return torch.tensor(numbers, dtype=torch.int64, device=_device_of(mask)).reshape(*leading, axes)


def _device_of(values: Map) -> torch.device | str:
    return values.device if isinstance(values, Tensor) else "cpu"


def _count_axes(name: str, maps: np.ndarray) -> int:
    if maps.ndim == 3:
        raise ValueError(
            f"{name} has shape {maps.shape}, which could be a batch or a volume; "
            f"pass {name}[:, None] for a batch of maps, or {name}[None, None] for one volume"
        )
    return check_maps(name, torch.empty(maps.shape, device="meta"))


def _as_batches(predictions: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ours, theirs = (maps[None, None] if maps.ndim == 2 else maps for maps in (predictions, truths))
    channels_fit = len({ours.shape[1], theirs.shape[1]} - {1}) < 2
    if not channels_fit or len(ours) != len(theirs) or ours.shape[2:] != theirs.shape[2:]:
        raise ValueError(f"the prediction's shape is {predictions.shape} but the truth's is {truths.shape}")
    return ours, theirs


def _scored_classes(predicted: int, true: int, num_classes: int | None, include_background: bool) -> range:
    """From the two numbers of channels."""
    count = max(predicted, true)
    if num_classes is not None:
        check_whole("num_classes", num_classes, 1, MAX_CLASS + 1)
        if count not in (1, num_classes):
            raise ValueError(f"num_classes is {num_classes}, but there are {count} channels; a class map has one")
        count = num_classes
    if count < 2 and not include_background:
        raise ValueError("include_background=False needs two or more channels, or class maps with num_classes")
    return range(0 if include_background else 1, count)


def _chosen_names(scores: str | Sequence[str] | None, axes: int) -> list[str]:
    known = score_names(axes)
    names = known if scores is None else [scores] if isinstance(scores, str) else scores
    for name in names:
        check_choice(f"each of the scores of {axes}-D maps", name, known)
    return list(dict.fromkeys(names))


def _masks_of(
    prediction: np.ndarray, truth: np.ndarray, classes: range, ignore_index: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray, Sequence[int]]]:
    """For each class of one sample, its two masks and the sides of the box around the pixels that count."""
    counted = _counted_pixels(truth, ignore_index)
    if counted is not None:
        truth = np.where(counted, truth, truth.dtype.type(0))
        known = counted if len(prediction) >= len(truth) else counted.any(axis=0)
        prediction = np.where(known, prediction, prediction.dtype.type(0))
    for role, maps in (("prediction", prediction), ("truth", truth)):
        if len(maps) < classes.stop:
            check_classes(maps, role, classes.stop - 1)
    for label in classes:
        predicted = prediction[0] == label if len(prediction) < classes.stop else cut_at_half(prediction[label])
        true = truth[0] == label if len(truth) < classes.stop else marked_pixels(truth[label])
        if counted is None:
            yield predicted, true, true.shape
        else:
            counts = counted[label % len(counted)]
            yield predicted & counts, true & counts, counts[bounding_box(counts)].shape if counts.any() else true.shape


def _counted_pixels(truth: np.ndarray, ignore_index: int | None) -> np.ndarray | None:
    if ignore_index is None or (ignore_index < 0 and truth.dtype.kind in "bu"):
        return None
    counted = truth != ignore_index
    return None if counted.all() else counted
