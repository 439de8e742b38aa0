"""Scores objects found as points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geoskel_ops.checks import check_range
from geoskel_ops.metrics.inputs import Map, to_numbers
from geoskel_ops.metrics.point_matching import count_pairs
from geoskel_ops.spacing import Spacing, spacing_as_numbers
from geoskel_ops.wording import counted

_FARTHEST = 1e15  # Beyond it, float64 cannot tell neighbouring pixels apart.


class PointCounts(NamedTuple):
    found: int
    true: int
    matched: int


def point_scores(
    found: Sequence[Map], truth: Sequence[Map], radius: float, *, spacing: Spacing = None
) -> dict[str, float]:
    """Scores points by the largest one-to-one matching among the pairs that lie within `radius`, inclusive.

    Args:
        found: An (M, axes) tensor or array for each map, in array order, as `find_points` gives them.
        truth: The same, for the true points.
        radius: In the spacing's unit.
        spacing: The pixel's size: a number, one for each axis, or a row for each map.

    Returns:
        `precision`, `recall` and `f1`, from counts pooled over the maps, and `count_error`, the mean absolute
        difference in the number of points. With no points on either side, the first three are 1.
    """
    check_range("radius", radius, 0)
    for name, lists in (("found", found), ("truth", truth)):
        if not isinstance(lists, list | tuple) and getattr(lists, "ndim", 0) != 3:
            raise TypeError(
                f"{name} must be a list with the (M, axes) points of each map, but is {type(lists).__name__}; "
                "pass [points] for one map, or find_points(probabilities)"
            )
    if len(found) != len(truth):
        raise ValueError(f"found has {counted(len(found), 'point list')}, but truth has {len(truth)}")
    if not len(found):
        raise ValueError("there are no maps to score")
    steps = spacing_as_numbers(spacing)
    spacings = steps if np.ndim(steps) == 2 else [steps] * len(found)
    if len(spacings) != len(found):
        raise ValueError(f"spacing has {counted(len(spacings), 'row')}, but there are {counted(len(found), 'map')}")
    counts = []
    for index, pair in enumerate(zip(found, truth, spacings, strict=True)):
        try:
            counts.append(count_points(*pair, radius=radius))
        except ValueError as error:
            raise ValueError(f"map {index}: {error}") from None
    return summarise_points(counts)


def count_points(found: Map, truth: Map, spacing: Spacing = None, *, radius: float) -> PointCounts:
    ours, theirs = _to_points(found, "found points"), _to_points(truth, "true points")
    axes = [points.shape[1] for points in (ours, theirs) if len(points)]
    if len(set(axes)) > 1:
        raise ValueError(f"the found points have {axes[0]} axes, but the true points have {axes[1]}")
    steps = np.asarray(spacing_as_numbers(spacing) or 1.0)
    if axes and steps.shape not in ((), (axes[0],)):
        raise ValueError(f"spacing must have one value for each of the {axes[0]} axes, but is {spacing!r}")
    matched = count_pairs(ours * steps, theirs * steps, float(radius)) if len(axes) == 2 else 0
    return PointCounts(len(ours), len(theirs), matched)


def summarise_points(counts: Sequence[PointCounts]) -> dict[str, float]:
    found, true, matched = map(sum, zip(*counts, strict=True))
    if_empty = float(found == true)
    return {
        "precision": matched / found if found else if_empty,
        "recall": matched / true if true else if_empty,
        "f1": 2 * matched / (found + true) if found + true else if_empty,
        "count_error": sum(abs(each.found - each.true) for each in counts) / len(counts),
    }


def _to_points(values: Map, role: str) -> np.ndarray:
    points = to_numbers(values, role)
    if points.shape != (0,) and (points.ndim != 2 or points.shape[1] not in (2, 3)):
        raise ValueError(
            f"the {role} must have shape (M, 2) or (M, 3), but have {points.shape}; "
            "find_points gives the points of a map"
        )
    points = points.astype(np.float64)
    if not (np.abs(points) <= _FARTHEST).all():
        raise ValueError(f"the {role} hold NaN, or a coordinate past the limit of {_FARTHEST:g}")
    return points
