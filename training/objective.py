"""The training loss: a weighted sum of named terms, written as in `dice+10*bce`."""

import math
import re

import torch
from torch import Tensor
from torch.nn import functional as F

from geoskel_ops import (
    BoundaryLoss,
    GeoSkeletonLoss,
    HausdorffDTLoss,
    SkeletonRecallLoss,
    SoftClDiceLoss,
    distance_transform,
)
from geoskel_ops.arguments import Options

_FUSED_TERMS = ("gwc", "whd", "ppl")
TERMS = ("bce", "dice", "heatmap", *_FUSED_TERMS, "cldice", "skeleton_recall", "hausdorff_dt", "boundary")
_OPTIONS: Options = {"activation": "sigmoid", "reduction": "none"}
_HEATMAP_SIGMA = 2.0  # In pixels: about what ODS tolerates at the photographs' working size.
_HEATMAP_DICE = 0.1


def parse_loss(text: str) -> dict[str, float]:
    weights: dict[str, float] = {}
    for term in re.split(r"(?<!\de)\+", text):  # The plus of 1e+3 separates nothing.
        factor, _, name = (part.strip() for part in term.rpartition("*"))
        try:
            weight = float(factor or 1)
        except ValueError:
            weight = math.nan
        if name not in TERMS or name in weights or not 0 < weight < math.inf:
            raise ValueError(
                f"cannot read {term!r} in the loss {text!r}: name each of {', '.join(TERMS)} at most once, "
                "with an optional positive weight, as in dice+10*bce"
            )
        weights[name] = weight
    return weights


class Objective:
    """Gives each image's loss, (B,), from (B, 1, H, W) logits and labels. `mask` is False on padding."""

    def __init__(
        self, weights: dict[str, float], positive_weight: float, gamma: float, soft_min: float, cldice_iter: int
    ) -> None:
        self.weights, self.positive_weight = weights, positive_weight
        losses = {
            "cldice": SoftClDiceLoss(cldice_iter, **_OPTIONS),
            "skeleton_recall": SkeletonRecallLoss(**_OPTIONS),
            "hausdorff_dt": HausdorffDTLoss(**_OPTIONS),
            "boundary": BoundaryLoss(**_OPTIONS),
        }
        self.losses = [(weights[name], loss) for name, loss in losses.items() if name in weights]
        gwc, whd, ppl = (weights.get(name, 0.0) for name in _FUSED_TERMS)
        if gwc or whd or ppl:
            fused = GeoSkeletonLoss(gwc=gwc, whd=whd, ppl=ppl, gamma=gamma, soft_min=soft_min or None, **_OPTIONS)
            self.losses.append((1.0, fused))

    def __call__(self, logits: Tensor, label: Tensor, mask: Tensor) -> Tensor:
        terms = [weight * loss(logits, label, mask)[:, 0] for weight, loss in self.losses]
        if "bce" in self.weights:
            weight = mask * (1.0 + (self.positive_weight - 1) * label)
            terms.append(self.weights["bce"] * _mean_entropy(logits, label.float(), weight, mask))
        if "heatmap" in self.weights:
            terms.append(self.weights["heatmap"] * _heatmap_loss(logits, label, mask))
        if "dice" in self.weights:
            predicted = logits.sigmoid() * mask
            dice = (2 * _total(predicted * label) + 1) / (_total(predicted) + _total(label) + 1)
            terms.append(self.weights["dice"] * (1 - dice))
        return sum(terms[1:], terms[0])


def _heatmap_loss(logits: Tensor, label: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy and Dice against a Gaussian ridge on the label, so that a near miss costs little."""
    heat = torch.exp(-0.5 * (distance_transform(label) / _HEATMAP_SIGMA) ** 2) * mask
    predicted = logits.sigmoid() * mask
    dice = (2 * _total(predicted * heat) + 1) / (_total(predicted**2 + heat**2) + 1)
    return _mean_entropy(logits, heat, mask, mask) + _HEATMAP_DICE * (1 - dice)


def _mean_entropy(logits: Tensor, target: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return _total(weight * entropy) / _total(mask).clamp_min(1)


def _total(maps: Tensor) -> Tensor:
    return maps.sum((1, 2, 3))
