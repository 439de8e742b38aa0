"""The size of a pixel, in each form that users may give it."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from geoskel_ops.checks import constant_beside

type Spacing = float | Sequence[float | Sequence[float] | Tensor] | Tensor | None
# As the ops take it: a (B, axes) tensor, or else one step along each of z, y and x.
type Steps = tuple[Tensor | None, float, float, float]

UNIT_STEPS: Steps = (None, 1.0, 1.0, 1.0)


def _is_valid(steps: object) -> bool:
    if not isinstance(steps, list) or not 1 <= len(steps) <= 3:
        return False
    for step in steps:
        if not (isinstance(step, (float, int, Real)) and 1e-9 <= float(step) <= 1e9):
            return False
    return bool(max(steps) <= 1e6 * min(steps))


def _gather(spacing: Any) -> Any:
    """Sequences and arrays as lists. Those that hold a tensor become one, so that the host need not wait for it."""
    if isinstance(spacing, (float, int, str, Tensor)):
        return spacing
    if not isinstance(spacing, (list, tuple, Sequence)):
        return spacing.tolist() if hasattr(spacing, "tolist") else spacing
    parts, tensor = [], None
    for part in spacing:
        if not isinstance(part, (float, int)):
            part = _gather(part)
            tensor = part if isinstance(part, Tensor) else tensor
        parts.append(part)
    if tensor is None:
        return parts
    if len(parts) > 1 and all(isinstance(part, Tensor) and part.shape == (len(parts),) for part in spacing):
        raise ValueError(
            f"spacing's {len(parts)} tensors could be one for each sample or, as a DataLoader collates tuples, one for "
            "each axis; pass torch.stack(spacing) for the first, or torch.stack(spacing, 1) for the second"
        )
    dtype = torch.promote_types(tensor.dtype, torch.float32)
    try:
        return torch.stack([torch.as_tensor(part, dtype=dtype, device=tensor.device) for part in parts])
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"spacing's parts must be numbers, or rows of one length, but it is {spacing!r}") from error


def check_spacing(spacing: Any) -> Any:
    """Returns `spacing` as None, a tensor, a number or lists. A tensor's values are left to the kernels."""
    values = None if spacing is None else _gather(spacing)
    if isinstance(values, list) and values and isinstance(values[0], list):
        is_valid = all(_is_valid(row) and len(row) == len(values[0]) for row in values)
    elif isinstance(values, list):
        is_valid = _is_valid(values)
    else:
        is_valid = values is None or _is_valid([values]) or isinstance(values, Tensor)
    if not is_valid:
        raise ValueError(
            "spacing must be a number, or one for each axis, between 1e-9 and 1e9 and within a factor of 1e6 of "
            f"each other, but is {spacing!r}"
        )
    return values


def spacing_as_numbers(spacing: Spacing) -> Any:
    """For use on the host, where a tensor's values are checked too."""
    values = check_spacing(spacing)
    return check_spacing(values.tolist()) if isinstance(values, Tensor) else values


def resolve_spacing(spacing: Spacing, maps: Tensor, axes: int) -> Steps:
    if spacing is None:
        return UNIT_STEPS
    values = check_spacing(spacing)
    if not isinstance(values, Tensor):
        if not isinstance(values, list):
            return None, float(values), float(values), float(values)
        if not isinstance(values[0], list):
            if len(values) != axes:
                hint = "; a volume has shape (B, C, D, H, W)" if len(values) == 3 else ""
                raise ValueError(f"spacing must have one value for each of the {axes} axes, but is {spacing!r}{hint}")
            return None, float(values[0]), float(values[-2]), float(values[-1])
        values = torch.tensor(values, dtype=torch.float64)

    samples = maps.shape[0] if maps.dim() > 2 else 1
    if values.shape not in ((), (axes,), (samples, axes)):
        raise ValueError(
            f"spacing must have shape ({axes},) or, with a row for each sample, ({samples}, {axes}), "
            f"but has {tuple(values.shape)}"
        )
    return constant_beside("spacing", values, maps).expand(samples, axes), 1.0, 1.0, 1.0
