"""Lists a folder's maps by name, and pairs them with their labels."""

import os
import unicodedata
from pathlib import Path
from typing import NamedTuple

from geoskel_ops.wording import name_a_few

PathLike = str | os.PathLike[str]

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".mat", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")

_LABEL_PREFIX = "gt_"  # SYMMAX300's


class Pairing(NamedTuple):
    pairs: dict[str, tuple[Path, Path]]  # Each file and its label, by the file's stem.
    unlabelled: list[Path]
    spare_labels: list[Path]


def list_files(folder: PathLike) -> dict[str, Path]:
    """The image and .mat files directly in `folder`, by stem, in sorted order."""
    try:
        paths = sorted(Path(folder).iterdir())
    except OSError as error:
        raise ValueError(f"{folder}: {error.strerror}") from error
    files: dict[str, Path] = {}
    for path in paths:
        if path.name.startswith(".") or path.suffix.lower() not in SUFFIXES or path.is_dir():
            continue
        if (first := files.setdefault(_stem(path), path)) != path:
            raise ValueError(f"{folder}: {first.name} and {path.name} have the same name; keep one of them")
    return dict(sorted(files.items()))


def find_files(path: Path) -> dict[str, Path]:
    """The one file, or those of a folder that must have some, by stem."""
    files = {_stem(path): path} if path.is_file() else list_files(path)
    if not files:
        folders = sorted(child for child in path.iterdir() if child.is_dir())
        hint = f"; name one of its folders ({name_a_few(folders)})" if folders else ""
        raise ValueError(f"{path}: holds no image or .mat file{hint}")
    return files


def pair_with_labels(files: dict[str, Path], labels: dict[str, Path]) -> Pairing:
    """A file's label has its name or, failing that, its name after `gt_`. No label serves two files."""
    spare = {stem: label for stem, label in labels.items() if stem not in files}
    pairs, unlabelled = {}, []
    for stem, path in files.items():
        if label := labels.get(stem) or spare.pop(_LABEL_PREFIX + stem, None):
            pairs[stem] = path, label
        else:
            unlabelled.append(path)
    return Pairing(pairs, unlabelled, list(spare.values()))


def _stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem)  # macOS stores accents decomposed.
