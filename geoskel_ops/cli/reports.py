"""Writes scores as a table for the terminal, or as rows for a spreadsheet."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_TITLES = {
    "images": "Images",
    "f1": "F1",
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
    """With a byte-order mark, without which Excel misreads accents."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, ["name", *max(rows, key=len)], quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows({"name": _as_text(name), **row} for name, row in zip(names, rows, strict=True))


def _as_text(name: str) -> str:
    """An apostrophe goes wherever a formula could start, even if cells are split at semicolons.

    The extension already keeps names such as 007 and 1-2 from becoming numbers or dates.
    """
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""", r"\1'", name)


def _number(value: float) -> str:
    return format(value, "d" if isinstance(value, int) else ".4f")


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
