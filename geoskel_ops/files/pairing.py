"""Pairs files with their labels by name."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from geoskel_ops.files.listing import find_files

type Keys = Mapping[str, Hashable]  # What each name is matched by.


class Pairing[File, Truth](NamedTuple):
    """Holds paths, or what was read from them."""

    pairs: dict[str, tuple[File, Truth]]  # Each file and its label, by the file's stem.
    unlabelled: list[File]
    spare_labels: list[Truth]


def find_pairs(files: Path, labels: Path) -> Pairing[Path, Path]:
    """Each is a folder or one file. Two files are a pair, whatever their names."""
    found, found_labels = find_files(files), find_files(labels)
    if [*found.values(), *found_labels.values()] == [files, labels]:
        found_labels = dict.fromkeys(found, labels)
    return pair_with_labels(found, found_labels)


def pair_with_labels[File, Truth](files: Mapping[str, File], labels: Mapping[str, Truth]) -> Pairing[File, Truth]:
    """Tries ever looser spellings on the names that are left, and takes those that give one match each."""
    unlabelled, spare, pairs = dict(files), dict(labels), {}
    for keys, label_keys in _spellings(files, labels):
        owners = _sole_owners(label_keys, spare)
        for key, name in _sole_owners(keys, unlabelled).items():
            if key in owners:
                pairs[name] = unlabelled.pop(name), spare.pop(owners[key])
    return Pairing({name: pairs[name] for name in files if name in pairs}, [*unlabelled.values()], [*spare.values()])


def _spellings(names: Collection[str], labels: Collection[str]) -> Iterator[tuple[Keys, Keys]]:
    yield {name: name for name in names}, {name: name for name in labels}
    # Unlike other words, SYMMAX300's prefix may be on only some of the labels.
    yield {name: name for name in names}, {name: name.removeprefix("gt_") for name in labels}
    yield {name: name.casefold() for name in names}, {name: name.casefold() for name in labels}
    yield _without_shared_words(names, labels, r"[^\W_]+", lambda _: True)  # 21_training and 21_manual1
    yield _without_shared_words(names, labels, r"[^\W\d_]+|\d+", str.isalpha)  # image21 and mask21


def _without_shared_words(
    names: Collection[str], labels: Collection[str], word: str, may_go: Callable[[str], bool]
) -> tuple[Keys, Keys]:
    """Drops the words that are in all of one folder's names and in none of the other's."""
    ours, theirs = ({name: re.findall(word, name.casefold()) for name in side} for side in (names, labels))

    def shared(side: dict[str, list[str]], other: dict[str, list[str]]) -> set[str]:
        words = set.intersection(*map(set, side.values() or [()])).difference(*other.values())
        # A lone name shares every word with itself, its number included.
        return {word for word in words if may_go(word) and (len(side) > 1 or word.isalpha())}

    dropped = shared(ours, theirs), shared(theirs, ours)
    if all(any(map(str.isdigit, words)) for words in dropped):  # scan_1_a is not scan_2_a.
        return {}, {}
    gone = set.union(*dropped)
    keys, label_keys = (
        {name: tuple(word for word in words if word not in gone) for name, words in side.items()}
        for side in (ours, theirs)
    )
    return keys, label_keys


def _sole_owners(keys: Keys, names: Collection[str]) -> dict[Hashable, str]:
    counts = Counter(keys.get(name) for name in names)
    return {key: name for name in names if (key := keys.get(name)) and counts[key] == 1}
