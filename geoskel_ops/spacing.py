"""The size of a pixel, in each form that users may give it."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import torch
from torch import Tensor

from geoskel_ops.checks import constant_beside

Spacing: TypeAlias = float | Sequence[float] | Sequence[Sequence[float]] | Tensor | None
# As the ops take it: a (B, axes) tensor, or else one step along each of z, y and x.
Steps: TypeAlias = tuple[Tensor | None, float, float, float]

UNIT_STEPS: Steps = (None, 1.0, 1.0, 1.0)


def _check_steps(steps: Sequence[Any], given: object) -> None:
    is_valid = all(isinstance(step, (float, int, Real)) and 1e-9 <= float(step) <= 1e9 for step in steps)
    if not (is_valid and len(steps) in (1, 2, 3) and max(steps) <= 1e6 * min(steps)):
        raise ValueError(
            "spacing must be a number, or one for each axis, between 1e-9 and 1e9 and within a factor of 1e6 of "
            f"each other, but is {given!r}"
        )


def _is_sequence(value: object) -> bool:
    return isinstance(value, (list, tuple))


def check_spacing(spacing: Any) -> Any:
    """Returns `spacing` as None, a tensor, a number or lists. A tensor's values are left to the kernels."""
    if spacing is None or isinstance(spacing, Tensor):
        return spacing
    values = (
        spacing
        if isinstance(spacing, (float, int, list, tuple)) or not hasattr(spacing, "tolist")
        else spacing.tolist()
    )
    if not _is_sequence(values):
        _check_steps([values], spacing)
    elif len(values) > 0 and _is_sequence(values[0]):
        for row in values:
            _check_steps(row if _is_sequence(row) and len(row) == len(values[0]) else [], spacing)
    else:
        _check_steps(values, spacing)
    return values


def spacing_as_numbers(spacing: Spacing) -> Any:
    """For use on the host, where a tensor's values are checked too."""
    return check_spacing(spacing.tolist() if isinstance(spacing, Tensor) else spacing)


def resolve_spacing(spacing: Spacing, maps: Tensor, axes: int) -> Steps:
    if spacing is None:
        return UNIT_STEPS
    values = check_spacing(spacing)
    if not isinstance(values, Tensor):
        if not _is_sequence(values):
            return None, float(values), float(values), float(values)
        if not _is_sequence(values[0]):
            if len(values) != axes:
                raise ValueError(f"spacing must have one value for each of the {axes} axes, but is {spacing!r}")
            return None, float(values[0]), float(values[-2]), float(values[-1])
        values = torch.tensor(values, dtype=torch.float64)

    samples = maps.shape[0] if maps.dim() > 2 else 1
    if values.shape not in ((), (axes,), (samples, axes)):
        raise ValueError(f"spacing must have shape ({axes},) or ({samples}, {axes}), but has {tuple(values.shape)}")
    return constant_beside("spacing", values, maps).expand(samples, axes), 1.0, 1.0, 1.0
