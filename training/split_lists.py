"""Reads the list of evaluation images that --split names."""

import json
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

from geoskel_ops.files.listing import split_name

_HEADER = r"(?i)((image|img|file|sample|case|name|path|stem|id)s?[ _]?)+"


def read_split_list(path: Path, known: Collection[str]) -> set[str]:
    """One name a line, with or without its folder and suffix. A line that could mean anything else is refused."""
    content = path.read_bytes()
    try:
        text = unicodedata.normalize("NFC", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: not UTF-8 or UTF-16 text ({error.reason}); save it as UTF-8") from error
    entries = {number: entry for number, line in enumerate(text.splitlines(), 1) if (entry := _entry(line, known))}
    folders = {PureWindowsPath(entry).parent for entry in entries.values()}
    names = set()
    for number, entry in entries.items():
        name = _name(entry, known)
        first, *others = re.split(r"[,;|\s]+", entry)
        folder = str(PureWindowsPath(entry).parent)
        # What stands before the last slash may be other columns. A folder with a space is the same on every line.
        if re.search(r"[,;|\t]", folder) or (" " in folder and (len(folders) > 1 or _name(first, known))):
            name = None
        if name:
            names.add(name)
        elif not (number == min(entries) and re.fullmatch(_HEADER, entry)):
            advice = "; list only the evaluation images, one a line, with no other column" if others else ""
            raise ValueError(f"{entry}: listed in {path}, line {number}, but no image has this name{advice}")
    return names


def _entry(line: str, known: Collection[str]) -> str:
    """The line without its comment, and without a spreadsheet's quotes and empty cells."""
    line = line.strip()
    if split_name(PureWindowsPath(line))[0] in known and PureWindowsPath(line).name == line:
        return line
    return re.sub(r"(^|\s)#.*", "", line).strip(" \t\xa0,;\"'")


def _name(entry: str, known: Collection[str]) -> str | None:
    file = PureWindowsPath(entry)  # It takes both kinds of slash.
    spellings = [entry, file.name, split_name(file)[0]]
    matches = [name for name in spellings if name in known][:1] or [
        name for name in known if name.casefold() == spellings[-1].casefold()
    ]
    return matches[0] if len(matches) == 1 else None
