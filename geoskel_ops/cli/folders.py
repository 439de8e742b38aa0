"""Goes through a folder's pairs, and judges the folder by most of its files."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

_SAMPLED = 5


def progress(paths: Sequence[tuple[Path, Path]]) -> tqdm:
    return tqdm(paths, unit="image", leave=False, disable=None)


def sample_of(paths: Sequence[tuple[Path, Path]]) -> Sequence[tuple[Path, Path]]:
    """A few pairs, or none if there are too few for a majority to say anything."""
    return paths[:: len(paths) // _SAMPLED or 1] if len(paths) > 2 else []


def if_most(suspect: dict[Path, bool]) -> list[Path]:
    paths = [path for path in suspect if suspect[path]]
    return paths if len(paths) > len(suspect) / 2 else []
