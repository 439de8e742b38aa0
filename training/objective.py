"""The training loss: a weighted sum of named terms, written as in `dice+10*bce`."""

import math
import re

from torch import Tensor
from torch.nn import functional as F

from geoskel_ops import GeoSkeletonLoss

_GEOMETRIC_TERMS = ("gwc", "whd", "ppl")
_TERMS = ("bce", "dice", *_GEOMETRIC_TERMS)


def parse_loss(text: str) -> dict[str, float]:
    weights: dict[str, float] = {}
    for term in re.split(r"(?<!\de)\+", text):  # The plus of 1e+3 separates nothing.
        factor, _, name = (part.strip() for part in term.rpartition("*"))
        try:
            weight = float(factor or 1)
        except ValueError:
            weight = math.nan
        if name not in _TERMS or name in weights or not 0 < weight < math.inf:
            raise ValueError(
                f"cannot read {term!r} in the loss {text!r}: name each of {', '.join(_TERMS)} at most once, "
                "with an optional positive weight, as in dice+10*bce"
            )
        weights[name] = weight
    return weights


class Objective:
    """Gives each image's loss, (B,), from (B, 1, H, W) logits and labels. `mask` is False on padding."""

    def __init__(self, weights: dict[str, float], positive_weight: float, gamma: float, soft_min: float) -> None:
        self.weights, self.positive_weight = weights, positive_weight
        self.geometric = None
        if any(name in self.weights for name in _GEOMETRIC_TERMS):
            self.geometric = GeoSkeletonLoss(
                gwc=self.weights.get("gwc", 0.0),
                whd=self.weights.get("whd", 0.0),
                ppl=self.weights.get("ppl", 0.0),
                gamma=gamma,
                soft_min=soft_min or None,
                activation="sigmoid",
                reduction="none",
            )

    def __call__(self, logits: Tensor, label: Tensor, mask: Tensor) -> Tensor:
        terms = []
        if self.geometric is not None:
            terms.append(self.geometric(logits, label, mask)[:, 0])
        if "bce" in self.weights:
            weight = mask * (1.0 + (self.positive_weight - 1) * label)
            entropy = F.binary_cross_entropy_with_logits(logits, label.float(), weight, reduction="none")
            terms.append(self.weights["bce"] * _total(entropy) / _total(mask).clamp_min(1))
        if "dice" in self.weights:
            predicted = logits.sigmoid() * mask
            dice = (2 * _total(predicted * label) + 1) / (_total(predicted) + _total(label) + 1)
            terms.append(self.weights["dice"] * (1 - dice))
        return sum(terms[1:], terms[0])


def _total(maps: Tensor) -> Tensor:
    return maps.sum((1, 2, 3))
