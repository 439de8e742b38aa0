"""Writes scores as a table for the terminal, or as rows for a spreadsheet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from geoskel_ops.files.spreadsheets import write_named_rows

_TITLES = {
    "images": "Images",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "count_error": "Count error",
    "m_ccorr": "M-CCORR",
    "m_ccorr_printed": "M-CCORR, printed formula",
    "dice": "Dice",
    "cldice": "clDice",
    "betti_0_error": "Betti 0 error",
    "betti_1_error": "Betti 1 error",
    "betti_2_error": "Betti 2 error",
    "hausdorff": "Hausdorff",
    "hausdorff_95": "Hausdorff, 95th percentile",
    "average_hausdorff": "Average Hausdorff",
    "assd": "ASSD",
    "surface_dice": "Surface Dice",
    "ods": "ODS",
    "ois": "OIS",
    "ap": "AP",
    "threshold": "Threshold at ODS",
}


class Report(NamedTuple):
    scores: dict[str, Any]
    names: list[str]  # Of the images scored.
    unscored_labels: int


def table(scores: Mapping[str, Any]) -> str:
    """The means and, below them, a row for each class."""
    means = _aligned([[title, _number(scores[key])] for key, title in _TITLES.items() if key in scores])
    if not (classes := scores.get("classes")):
        return means
    heading = ["class", *next(iter(classes.values()))]
    rows = [[str(label), *map(_number, row.values())] for label, row in classes.items()]
    return f"{means}\n\n{_aligned([heading, *rows])}"


def check_csv_path(path: Path) -> None:
    """Before the scoring, which may take long. No other kind of file is ever replaced."""
    if path.suffix.lower() != ".csv" or path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"--per-image must name a .csv file in a folder that exists, not {path}")


def write_rows(path: Path, names: Sequence[str], rows: Sequence[Mapping[str, float]]) -> None:
    columns = [*max(rows, key=len).keys()]
    write_named_rows(path, columns, zip(names, (map(row.get, columns) for row in rows), strict=True))


def _number(value: float) -> str:
    return format(value, "d" if isinstance(value, int) else ".4f")


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
