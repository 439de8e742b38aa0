"""Finds each image's points among a folder's tables and dot images."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from geoskel_ops.files.conventions import DEFAULTS, Conventions
from geoskel_ops.files.dots import Kind, read_dots
from geoskel_ops.files.listing import PathLike, list_files, split_name
from geoskel_ops.files.pairing import pair_with_labels
from geoskel_ops.files.point_tables import read_point_table
from geoskel_ops.wording import name_a_few

_TABLES = (".csv", ".tsv")
_IMAGE_FOLDERS = ("images", "image", "imgs", "img")
# In a file's or a folder's name. The second kind may also be masks of something else, so it yields to points.
_DOT_WORDS = ("dots", "dot", "points")
_LABEL_WORDS = ("labels", "label", "annotations", "annotation", "gt", "groundtruth", "masks", "mask")


class ImagePoints(NamedTuple):
    points: np.ndarray  # (M, axes) float64, in array order
    source: Path  # The table or the dot image.
    listed_as: str | None = None  # The image's name, in a table that has a column of them.

    @property
    def known_as(self) -> Path:
        return Path(self.listed_as or self.source)


def read_labelled_points(
    folder: PathLike, conventions: Conventions = DEFAULTS, *, columns: str | None = None
) -> dict[Path, np.ndarray]:
    """Each image's path, in sorted order, and its points as (M, axes) float64 in array order.

    The points are in dot images or CSV files beside the images, or in `labels/` beside `images/`. `columns`, such as
    "xy", gives the order in CSV files that have no header.
    """
    images, sources = _sort_folder(Path(folder))
    if not images:
        raise ValueError(
            f"{folder}: expected images with CSV files or dot images, named like a.png and a_dots.png, "
            "or in the folders images and labels"
        )
    labels = _read_all(sources, "label", conventions, columns)
    pairs, unlabelled, spare = pair_with_labels(images, labels)
    if unlabelled:
        raise ValueError(
            f"{folder}: no points are given for {name_a_few(unlabelled)}; an image that has none needs a black dot "
            "image, a CSV file of only a header, or a row with its name and no coordinates"
        )
    if spare:
        raise ValueError(f"{folder}: there is no image for {name_a_few([each.known_as for each in spare])}")
    return {image: label.points for image, label in pairs.values()}


def read_points(
    path: PathLike, kind: Kind = "label", conventions: Conventions = DEFAULTS, *, columns: str | None = None
) -> dict[str, ImagePoints]:
    """The points in a table, a dot image or a folder of either, by their image's stem. Photographs are passed over."""
    path = Path(path)
    images, sources = ({}, [path]) if path.is_file() else _sort_folder(path)
    if not sources:
        raise ValueError(f"{path}: holds no CSV file or dot image")
    found = _read_all(sources, kind, conventions, columns)
    pairs = pair_with_labels(found, images).pairs
    return {split_name(pairs[stem][1])[0] if stem in pairs else stem: each for stem, each in found.items()}


def _sort_folder(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """The photographs by stem, and the files that hold points."""
    pictures, tables = list_files(folder), _list_tables(folder)
    children = {child.name.casefold(): child for child in folder.iterdir() if child.is_dir()}
    if image_folder := next((children[name] for name in _IMAGE_FOLDERS if name in children), None):
        for words in (_DOT_WORDS, _LABEL_WORDS):
            if len(candidates := [children[name] for name in words if name in children]) > 1:
                raise ValueError(f"{folder}: {name_a_few(candidates)} could each hold the points; keep one of them")
            if candidates and not (tables and "mask" in candidates[0].name.casefold()):
                return list_files(image_folder), _sort_folder(candidates[0])[1]
        images, sources = _sort_folder(image_folder)
        return (list_files(image_folder), tables) if tables else (images, sources if images else [])
    dots = _named_apart(pictures, _DOT_WORDS)
    if dots and tables:
        raise ValueError(
            f"{folder}: both {name_a_few(tables)} and {name_a_few([*dots.values()])} could hold the points; "
            "move one kind to another folder"
        )
    dots = dots or _named_apart(pictures, _LABEL_WORDS)
    if not dots and not tables:
        return {}, [*pictures.values()]
    return {stem: path for stem, path in pictures.items() if stem not in dots}, tables or [*dots.values()]


def _list_tables(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if path.suffix.lower() in _TABLES)
    return sorted(path for path in paths if not path.name.startswith(".") and not path.is_dir())


def _named_apart(pictures: Mapping[str, Path], words: Sequence[str]) -> dict[str, Path]:
    """Those whose names have the first of `words` that some have and others lack."""
    spelled = {stem: re.findall(r"[^\W\d_]+", stem.casefold()) for stem in pictures}
    for word in words:
        if 0 < len(having := {stem: pictures[stem] for stem in pictures if word in spelled[stem]}) < len(pictures):
            return having
    return {}


def _read_all(
    sources: Sequence[Path], kind: Kind, conventions: Conventions, columns: str | None
) -> dict[str, ImagePoints]:
    found: dict[str, ImagePoints] = {}
    for source in sources:
        for each in _read_one(source, kind, conventions, columns):
            name = PureWindowsPath(each.listed_as or (source.name if split_name(source)[1] else source.stem))
            first = found.setdefault(split_name(name)[0], each)
            if first is not each:
                both = (f"{one.listed_as} in {one.source}" if one.listed_as else one.source for one in (first, each))
                raise ValueError("{} and {} give points under the same name; keep or rename one".format(*both))
    return dict(sorted(found.items()))


def _read_one(source: Path, kind: Kind, conventions: Conventions, columns: str | None) -> Iterator[ImagePoints]:
    points = read_dots(source, kind, conventions) if split_name(source)[1] else read_point_table(source, columns)
    if isinstance(points, dict):
        yield from (ImagePoints(each, source, name) for name, each in points.items())
    else:
        yield ImagePoints(points, source)
