"""Goes through a folder's pairs, and judges the folder by most of its files."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from geoskel_ops.wording import name_a_few

_SAMPLED = 5


def check_coverage(truth: Path, scored: int, unlabelled: Sequence[Path], unscored: Sequence[Path]) -> None:
    """Every prediction needs a label, but one split may be scored against all labels."""
    if unlabelled:
        raise ValueError(f"{truth} has no label for {name_a_few(unlabelled)}")
    if unscored:
        total = scored + len(unscored)
        print(f"Scoring {scored} of {total} labels: no prediction for {name_a_few(unscored)}", file=sys.stderr)


def progress(paths: Sequence[tuple[Path, Path]]) -> tqdm:
    return tqdm(paths, unit="image", leave=False, disable=None)


def sample_of(paths: Sequence[tuple[Path, Path]]) -> Sequence[tuple[Path, Path]]:
    """A few pairs, or none if there are too few for a majority to say anything."""
    return paths[:: len(paths) // _SAMPLED or 1] if len(paths) > 2 else []


def if_most(suspect: dict[Path, bool]) -> list[Path]:
    paths = [path for path in suspect if suspect[path]]
    return paths if len(paths) > len(suspect) / 2 else []
