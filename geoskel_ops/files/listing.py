"""Lists a folder's maps by name."""

import os
import unicodedata
from pathlib import Path, PurePath

from geoskel_ops.wording import name_a_few

type PathLike = str | os.PathLike[str]

_PICTURES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
SUFFIXES = (*_PICTURES, ".mat", ".nii", ".nii.gz", ".npy")


def split_name(path: PurePath) -> tuple[str, str]:
    """The stem, and the suffix in lower case, if it is one of `SUFFIXES`."""
    name = unicodedata.normalize("NFC", path.name)  # macOS stores accents decomposed.
    suffix = next(filter(name.lower().endswith, SUFFIXES), "")
    return name[: len(name) - len(suffix)], suffix


def list_files(folder: PathLike) -> dict[str, Path]:
    """The images and arrays directly in `folder`, by stem, in sorted order."""
    try:
        paths = sorted(Path(folder).iterdir())
    except OSError as error:
        raise ValueError(f"{folder}: {error.strerror}") from error
    files: dict[str, Path] = {}
    for path in paths:
        stem, suffix = split_name(path)
        if path.name.startswith(".") or not suffix or path.is_dir():
            continue
        if (first := files.setdefault(stem, path)) != path:
            raise ValueError(f"{folder}: {first.name} and {path.name} have the same name; keep one of them")
    return dict(sorted(files.items()))


def find_files(path: Path) -> dict[str, Path]:
    """The one file, or those of a folder that must have some, by stem."""
    files = {split_name(path)[0]: path} if path.is_file() else list_files(path)
    if not files:
        folders = sorted(child for child in path.iterdir() if child.is_dir())
        hint = f"; name one of its folders ({name_a_few(folders)})" if folders else ""
        raise ValueError(f"{path}: holds no image, .mat, .npy or NIfTI file{hint}")
    return files
