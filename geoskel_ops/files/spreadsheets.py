"""Reads and writes CSV files as spreadsheets do, with names kept as text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# A formula could start here, even if cells are split at semicolons.
_CELL_START, _FORMULA = r"(^|[;\t\r\n])", r"""(?=[\s"]*[=+\-@])"""
_LONGEST_CELL = 2**31 - 1


def read_cells(path: Path) -> list[list[str]]:
    """The rows that are not blank. Commas part cells only if tabs and semicolons do not, as they may be decimal."""
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace").lstrip("\r\n")
    text = text.removeprefix("# ")  # NumPy writes a header as a comment.
    first_line = re.sub(r'"[^"]*"', "", re.split("[\r\n]", text, maxsplit=1)[0])
    delimiter = next((mark for mark in "\t;," if mark in first_line), " ")
    usual_limit = csv.field_size_limit(_LONGEST_CELL)  # One cell may list all of an image's points.
    try:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        return [row for row in rows if any(map(str.strip, row))]
    finally:
        csv.field_size_limit(usual_limit)


def write_named_rows(path: Path, columns: Sequence[str], rows: Iterable[tuple[str, Iterable[float | None]]]) -> None:
    """Each row follows its name. The byte-order mark keeps Excel from misreading accents.

    An apostrophe keeps a name from being a formula. Only its extension keeps 007 or 1-2 from being a number or a date.
    """
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["name", *columns])
        writer.writerows([re.sub(_CELL_START + _FORMULA, r"\1'", name), *values] for name, values in rows)


def unescaped(name: str) -> str:
    """A name as `write_named_rows` was given it."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", name)
