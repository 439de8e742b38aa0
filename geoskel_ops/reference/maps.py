"""Splits a call into single maps, and reduces their values."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from geoskel_ops.arguments import ACTIVATIONS, REDUCTIONS, Call


def pairwise(a: Tensor, b: Tensor) -> Iterator[Tensor]:
    """The distances from the points `a` to the points `b`, some rows at a time."""
    for rows in a.split(max(1, 2**22 // max(1, len(b)))):
        yield torch.cdist(rows, b, compute_mode="donot_use_mm_for_euclid_dist")


@dataclass
class Map:
    """One map. Its vectors have an entry for each pixel that counts, in memory order."""

    counted: Tensor  # bool, in the map's shape
    p: Tensor
    rest: Tensor  # 1 - p
    log_p: Tensor
    log_rest: Tensor
    on: Tensor
    pixels: Tensor  # (N, axes) positions after spacing
    targets: Tensor  # (M, axes)
    diagonal: Tensor

    def distance_to(self, points: Tensor) -> Tensor:
        """From each pixel to the nearest of `points`, or inf."""
        if len(points) == 0:
            return torch.full_like(self.p, math.inf)
        return torch.cat([rows.amin(1) for rows in pairwise(self.pixels, points)])

    def signed_distance(self, inside: Tensor) -> Tensor:
        return self.distance_to(self.pixels[inside]) - self.distance_to(self.pixels[~inside])

    def as_image(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.counted.shape).masked_scatter(self.counted, values)


def _bounded_log(x: Tensor, log_x: Tensor) -> Tensor:
    """`log_x` with the derivatives of log(x), bounded as in torch.nn.BCELoss: by -100, and by 1e12 in slope."""
    steady = (x + (x.clamp(min=1e-12) - x).detach()).log()
    return log_x.detach().clamp(min=-100) + (steady - steady.detach())


def _probabilities(input: Tensor, activation: str | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """p, 1 - p and their logarithms, for (B, C, ...) input."""
    if activation is None:
        p = input + (input.clamp(0, 1) - input).detach()
        return p, 1 - p, _bounded_log(p, p.log()), _bounded_log(1 - p, torch.log1p(-p))
    if activation == "softmax":
        channels = range(input.shape[1])
        input = input - torch.stack([input[:, [k for k in channels if k != c]].logsumexp(1) for c in channels], 1)
    return input.sigmoid(), (-input).sigmoid(), F.logsigmoid(input), F.logsigmoid(-input)


def _counted_points(points: Tensor, counted: Tensor) -> Tensor:
    last = torch.tensor(counted.shape, device=points.device) - 1
    nearest = (points + 0.5).floor().long().clamp(min=0).minimum(last)
    return points[counted[nearest.unbind(1)]]


def _check_target(values: Tensor, classes: int | None) -> None:
    """`values` is (B, C, ...), and 0 where a pixel does not count."""
    values = values.flatten(2)
    if classes is not None:
        if not ((values >= 0) & (values < classes)).all():
            raise ValueError("target has a class index outside [0, channels); to skip such pixels, pass ignore_index")
        if (values % 1 != 0).any():
            raise ValueError("target is a class map, but has a fraction; resize class maps with mode='nearest'")
        return
    if not (values >= 0).all():
        raise ValueError("target has a negative or NaN value; to skip such pixels, pass ignore_index")
    if ((values > 0) & (values < 1)).any():
        raise ValueError(
            "target has values strictly between 0 and 1; pass target > 0 for a faint or resized mask, or "
            "target > 0.5 for a soft label"
        )
    if ((values == 1).any(2) & (values == 255).any(2) & ((values <= 1) | (values == 255)).all(2)).any():
        raise ValueError(
            "target holds both 1 and 255; pass ignore_index=255 if 255 is void, or target > 0 if both are on"
        )


def over_maps(call: Call, loss: Callable[[Map], Tensor]) -> Tensor:
    """Applies `loss` to each map that is scored. A map in which no pixel counts scores 0."""
    axes = 3 if call.input.dim() == 5 else 2
    leading, sides = list(call.input.shape[:-axes]), call.input.shape[-axes:]
    samples, channels = [*leading, 1, 1][:2]
    shape, first = (samples, channels, *sides), 0 if call.include_background else 1
    input = call.input.to(torch.promote_types(call.input.dtype, torch.float32)).reshape(shape)

    def planes(tensor: Tensor) -> Tensor:
        return tensor.reshape(shape if tensor.numel() == input.numel() else (samples, 1, *sides))

    counted = torch.ones_like(input, dtype=torch.bool)
    on = ~counted
    if call.mask is not None:
        counted = counted & (planes(call.mask) != 0)
    if call.target is not None:
        target = planes(call.target)
        target = target.to(
            torch.promote_types(target.dtype, torch.float32 if target.is_floating_point() else torch.int64)
        )
        classes = torch.arange(channels, device=input.device).view(-1, *[1] * axes)
        on = target != 0 if target.shape == shape else target == classes
        counted = counted & (target != call.ignore_index)
        _check_target(target.where(counted, 0)[:, first:], None if target.shape == shape else channels)
    shared = input.new_tensor([call.spacing_z, call.spacing_y, call.spacing_x][-axes:])
    spacings = shared.expand(samples, axes) if call.spacings is None else call.spacings.to(input)
    is_softmax = ACTIVATIONS[call.activation] == "softmax"
    probabilities = _probabilities(
        input.where(counted.any(1, keepdim=True) if is_softmax else counted, 0), ACTIVATIONS[call.activation]
    )

    def score(sample: int, channel: int) -> Tensor:
        counts, spacing = counted[sample, channel], spacings[sample]
        p, rest, log_p, log_rest = (each[sample, channel][counts] for each in probabilities)
        if len(p) == 0:
            return p.sum()
        grid, is_on = counts.nonzero(), on[sample, channel][counts]
        targets = grid[is_on]
        if call.target is None:
            targets = _counted_points(
                call.points[sample * channels + channel].detach().to(input).reshape(-1, axes), counts
            )
        diagonal = ((grid.amax(0) - grid.amin(0) + 1) * spacing).norm()
        value = loss(Map(counts, p, rest, log_p, log_rest, is_on, grid * spacing, targets * spacing, diagonal))
        return value if call.weight is None else value * call.weight[channel - first].to(value)

    scores = [score(sample, channel) for sample in range(samples) for channel in range(first, channels)]
    values = torch.stack(scores) if scores else input.flatten()
    if REDUCTIONS[call.reduction] == "none":
        return values.reshape([samples, channels - first][: len(leading)])
    return values.mean() if REDUCTIONS[call.reduction] == "mean" else values.sum()
