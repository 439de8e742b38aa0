"""What the loss comparison measures: the quality of skeletons and masks, and where each loss's gradient points."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from geoskel_ops.metrics.counting import thin_mask
from geoskel_ops.metrics.distances import nearest_distances
from models import Model
from training.batches import Batch
from training.datasets import Sample
from training.inference import Predictor
from training.objective import Objective
from training.scoring import score


def measure_skeletons(predictor: Predictor, samples: Sequence[Sample]) -> dict[str, float]:
    """ODS and, at its threshold, the mean of four measures that ODS hardly sees."""
    evaluation = score(predictor, samples)
    # With `pixels=0`, skeletons are drawn at the image's own size, as ODS draws them.
    predictor = replace(predictor, pixels=0, threshold=evaluation.scores["ods_threshold"])
    rows = []
    for levels, sample in zip(evaluation.maps, samples, strict=True):
        skeleton, label = predictor.skeleton(levels), thin_mask(sample.label)
        band = predictor.strength(levels) >= predictor.threshold
        diagonal = math.hypot(*label.shape)  # Stands in for the distance to an empty skeleton.
        distances = nearest_distances(skeleton, label)
        rows.append(
            {
                "Hausdorff": min(distances.hausdorff(), diagonal),
                "Average Hausdorff": min(distances.average_hausdorff(), diagonal),
                "Thickness": band.sum() / max(thin_mask(band).sum(), 1),
                "Pieces": ndimage.label(skeleton, np.ones((3, 3)))[1],
            }
        )
    means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    return {"ODS": evaluation.scores["ods"], **means}


def measure_masks(predictor: Predictor, samples: Sequence[Sample]) -> dict[str, float]:
    titles = {"dice": "Dice", "cldice": "clDice", "betti_0_error": "Betti-0 error", "betti_1_error": "Betti-1 error"}
    scores = score(predictor, samples).scores
    return {title: scores[name] for name, title in (titles | {"hausdorff_95": "HD95"}).items()}


def measure_gradient(model: Model, objective: Objective, batches: Sequence[Batch]) -> dict[str, float]:
    """The loss's gradient with respect to the logits."""
    model.eval()
    totals = torch.zeros(4)
    for batch in batches:
        with torch.no_grad():
            logits = model(batch.image)
        loss = objective(logits.requires_grad_(), batch.label, batch.mask).sum()
        (gradient,) = torch.autograd.grad(loss, logits)
        upward = (-gradient).clamp_min(0)
        missed = torch.nn.functional.max_pool2d(logits.detach(), 5, 1, 2) < 0  # No p > 0.5 within two pixels.
        parts = [gradient.abs(), upward, upward * missed, torch.ones(len(logits), device=logits.device)]
        totals += torch.stack([part.sum() for part in parts]).cpu()
    size, upward_size, repairing_size, images = totals.tolist()
    return {
        "Size": size / images,
        "Raising, %": 100 * upward_size / (size or 1),
        "Raising in gaps, %": 100 * repairing_size / (size or 1),
    }
