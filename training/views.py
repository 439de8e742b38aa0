"""The eight ways to turn and mirror an image, numbered by three bits: transpose, then flip either axis."""

from torch import Tensor

FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE = 1, 2, 4

_TURNS, _REFLECTIONS = (0, 3, 5, 6), (1, 2, 4, 7)
VIEW_SETS = {
    "none": (0,),
    "mirror": (0, FLIP_COLUMNS),
    # Four turns, each unflipped and flipped either way, reach every reflection twice.
    "paper": _TURNS + 2 * _REFLECTIONS,
    "all": _TURNS + _REFLECTIONS,
}


def apply_view(maps: Tensor, view: int) -> Tensor:
    return (maps.mT if view & TRANSPOSE else maps).flip(_flipped_axes(view))


def undo_view(maps: Tensor, view: int) -> Tensor:
    maps = maps.flip(_flipped_axes(view))
    return maps.mT if view & TRANSPOSE else maps


def _flipped_axes(view: int) -> list[int]:
    return [axis for axis, bit in ((-2, FLIP_ROWS), (-1, FLIP_COLUMNS)) if view & bit]
