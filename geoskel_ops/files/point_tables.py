"""Points in CSV files: the forms that are read, and the one that is written."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

import numpy as np
import torch

from geoskel_ops.checks import check_choice
from geoskel_ops.files.decoding import naming
from geoskel_ops.files.listing import PathLike, split_name
from geoskel_ops.files.spreadsheets import read_cells, unescaped, write_named_rows

COLUMN_ORDERS = ("xy", "yx", "xyz", "zyx")
_WRITTEN = ("plane", "row", "column")
# Each in array order, and a volume's before the map's that it includes.
_COORDINATES = [
    _WRITTEN,
    _WRITTEN[1:],
    ("plane", "row", "col"),
    ("row", "col"),
    ("axis-0", "axis-1", "axis-2"),  # napari
    ("axis-0", "axis-1"),
    ("z", "y", "x"),
    ("y", "x"),
    ("ym", "xm"),  # ImageJ's centres of mass
]
_FURTHER_AXES = ("z", "slice", "plane", "frame", "t", "axis-3")
_NAMES = ("filename", "file_name", "file", "image", "image_name", "image_id", "img", "path", "name")
_BRACKETS = str.maketrans("()", "[]")

type Rows = Sequence[Sequence[str]]


def read_point_table(path: Path, columns: str | None = None) -> dict[str, np.ndarray] | np.ndarray:
    """(M, axes) float64 points in array order: by image, as the table spells it, if it has a column of names.

    `columns` is one of `COLUMN_ORDERS`, for a table without a header.
    """
    check_choice("columns", columns, (None, *COLUMN_ORDERS))
    with naming(path):
        rows: Rows = read_cells(path)
        if not rows:
            return np.empty((0, 2))
        header, rows = _split_header(rows, columns)
        cells = {title: [row[at].strip() if at < len(row) else "" for row in rows] for at, title in enumerate(header)}
        names = _names(cells)
        if "locations" in cells:
            per_row = [_listed_points(cell) for cell in cells["locations"]]
            points = np.concatenate([np.empty((0, 2)), *per_row])
            row_of_point = np.repeat(np.arange(len(rows)), [len(each) for each in per_row])
        else:
            points, row_of_point = _points_in_columns(header, cells)
        if not np.isfinite(points).all():
            raise ValueError("holds a coordinate that is not finite")
        if names is None:
            return points
        members: dict[str, list[int]] = {name: [] for name in names}
        for point, row in enumerate(row_of_point.tolist()):
            members[names[row]].append(point)
        return {unescaped(name): points[indices] for name, indices in members.items()}


def write_points(path: PathLike, points: Mapping[str, np.ndarray | torch.Tensor]) -> None:
    """Writes (M, axes) points, given by their image's file name, with the columns name, (plane,) row and column.

    An image with no points has a row without coordinates.
    """
    arrays = {name: torch.as_tensor(each).detach().cpu().double().numpy() for name, each in points.items()}
    shapes = {each.shape[1:] for each in arrays.values() if len(each)} or {(2,)}
    if shapes not in ({(2,)}, {(3,)}) or not all(np.isfinite(each).all() for each in arrays.values()):
        raise ValueError("points must be finite, and have shape (M, 2) for every image or (M, 3) for every volume")
    ((axes,),) = shapes
    rows = ((name, row) for name, each in arrays.items() for row in each.round(4).tolist() or [[None] * axes])
    write_named_rows(Path(path), _WRITTEN[-axes:], list(rows))


def _split_header(rows: Rows, columns: str | None) -> tuple[list[str], Rows]:
    first = [cell.strip().casefold() for cell in rows[0]]
    if not any(map(_is_number, first)):
        header, rows = first, rows[1:]
    elif columns is None:
        raise ValueError(
            "has no header, so x and y cannot be told apart; pass --columns xy or --columns yx, "
            "or name the columns in a first line"
        )
    else:
        header = [*([] if _is_number(first[0]) else ["name"]), *columns]
    for row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise ValueError(
                f"the row {list(row)} has more cells than the columns {header}; "
                "with decimal commas, part the cells by semicolons"
            )
    return header, rows


def _names(cells: Mapping[str, list[str]]) -> list[str] | None:
    # ImageJ's Label is "image.tif:region". Anyone else's is a class or a number.
    labels = [label.partition(":")[0] for label in cells.get("label", ())]
    is_imagej = labels and all(split_name(PurePath(label))[1] for label in set(labels))
    names = next((cells[title] for title in _NAMES if any(cells.get(title, ()))), labels if is_imagej else None)
    if names and not all(names):
        raise ValueError("has a row without its image's name; repeat the name in every row")
    if names and any("\ufffd" in name for name in names):
        raise ValueError("has names that are not in UTF-8; save it as CSV UTF-8")
    return names


def _points_in_columns(header: list[str], cells: Mapping[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """The points, and the rows that hold one."""
    matches = [titles for titles in _COORDINATES if cells.keys() >= set(titles)]
    if not matches:
        raise ValueError(
            f"its columns are {header}, but points need x and y, row and column, axis-0 and axis-1, or locations"
        )
    titles = matches[0]
    # Rows and columns may also be those of a plate's wells.
    if any(header.count(title) > 1 for title in titles) or ("row" in titles and ("y", "x") in matches):
        raise ValueError(f"its columns {header} hold two sets of coordinates; keep one")
    for title in _FURTHER_AXES:
        if title not in titles and len(set(cells.get(title, ())) - {""}) > 1:
            raise ValueError(
                f"its points differ in {title}, beside {', '.join(titles)}; save each image's points by themselves "
                "or, for a volume, name the columns x, y and z, counted from 0"
            )
    rows = list(zip(*(cells[title] for title in titles), strict=True))
    filled = [index for index, row in enumerate(rows) if any(row)]
    points = np.empty((len(filled), len(titles)))
    for point, index in enumerate(filled):
        try:
            points[point] = [_to_number(cell) for cell in rows[index]]
        except ValueError:
            raise ValueError(f"{', '.join(titles)} must be numbers, but a row has {list(rows[index])}") from None
    return points, np.array(filled, int)


def _listed_points(cell: str) -> np.ndarray:
    """Ribera et al.'s "[(y, x), ...]", in which (-1, -1) alone stands for no points."""
    plain = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell)  # As NumPy 2 prints a list's numbers.
    try:
        listed = json.loads(plain.translate(_BRACKETS) or "[]")
        return np.empty((0, 2)) if listed in ([-1, -1], [[-1, -1]]) else np.array(listed, float).reshape(len(listed), 2)
    except TypeError, ValueError:
        raise ValueError(f'locations must be like "[(y, x), (y, x)]", but one begins {cell[:40]!r}') from None


def _to_number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _is_number(cell: str) -> bool:
    try:
        _to_number(cell)
    except ValueError:
        return False
    return True
