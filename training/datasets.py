"""Finds a data set's layout, reads and checks all of its files, and splits it."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from geoskel_ops.files import find_files, list_files, pair_with_labels, read_image, read_mask
from geoskel_ops.metrics.inputs import MAX_PIXELS
from geoskel_ops.wording import counted

_PROBLEMS_SHOWN = 20
_AUTHORS_SPLIT = "paper_val_402.txt"

# Image and label folders, where {} is the split.
_SPLIT_LAYOUTS = [
    ("images/{}", "groundTruth/{}"),  # SK-LARGE, SK-SMALL, SYM-PASCAL
    ("{}/im", "{}/gt"),  # SK-LARGE with PNG labels
    ("images/{}", "human/{}"),  # SYMMAX300
    ("imgs/{}", "gt/{}"),  # WH-SYMMAX
    ("images/{}", "labels/{}"),
    ("{}/images", "{}/labels"),
]
_SKELNETON_LAYOUTS = [
    ("train", "gt"),
    ("img_train_shape", "img_train_skeletons"),
    ("img_train_shape", "img_train2"),
]
_PLAIN_LAYOUTS = [("images", labels) for labels in ("labels", "masks", "skeletons", "gt", "groundTruth")]


class Sample(NamedTuple):
    name: str
    image: np.ndarray  # (H, W, 3) uint8
    label: np.ndarray  # (H, W) bool


@dataclass
class Dataset:
    description: str
    train: list[Sample]
    evaluation: list[Sample]
    settings: dict[str, Any] = field(default_factory=dict)  # Where the papers treat this set differently.
    evaluation_is_test: bool = False

    def fingerprint(self) -> int:
        checksum = len(self.train)
        for sample in self.train + self.evaluation:
            checksum = zlib.crc32(sample.label.tobytes(), zlib.crc32(sample.image.tobytes(), checksum))
        return checksum


def load_dataset(root: Path, labels: Path | None = None, split: Path | None = None) -> Dataset:
    """With `labels`, `root` holds the images themselves. `split` lists the evaluation images."""
    if not root.is_dir():
        raise ValueError(f"{root}: no such folder")
    if labels is not None:
        return _load_unsplit(root, labels, split, share=0.2)
    for images, truths in _SPLIT_LAYOUTS:
        train = root / images.format("train"), root / truths.format("train")
        if train[0].is_dir() and train[1].is_dir():
            if split is not None:
                return _load_unsplit(*train, split, share=0.2)
            return _load_split(train, _evaluation_folders(root, images, truths))
    for images, truths in _SKELNETON_LAYOUTS + _PLAIN_LAYOUTS:
        if (root / images).is_dir() and (root / truths).is_dir():
            if split is None and (root / _AUTHORS_SPLIT).is_file():
                split = root / _AUTHORS_SPLIT
            share = 0.33 if (images, truths) in _SKELNETON_LAYOUTS else 0.2  # 402 of 1,218, as in the paper
            return _load_unsplit(root / images, root / truths, split, share)
    raise ValueError(
        f"{root}: not a layout listed in docs/data.md. Put your files in images/ and labels/ inside it, "
        "or name both folders with --data IMAGES --labels LABELS"
    )


def split_off(samples: Sequence[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """The rest and a random `share`. The draw is fixed, so that runs with different seeds compare."""
    if len(samples) < 2:
        raise ValueError(f"cannot set images aside for scoring from only {len(samples)}; add more images")
    count = min(max(round(share * len(samples)), 1), len(samples) - 1)
    chosen = set(np.random.RandomState(0).permutation(len(samples))[:count])  # This generator never changes.
    return (
        [sample for index, sample in enumerate(samples) if index not in chosen],
        [sample for index, sample in enumerate(samples) if index in chosen],
    )


def read_network_input(path: Path) -> np.ndarray:
    image = read_image(path)
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise ValueError(f"{path}: {_size(image)} is past the limit of {MAX_PIXELS:,} pixels")
    return image


def raise_problems(problems: Sequence[str]) -> None:
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] if len(problems) > _PROBLEMS_SHOWN else []
        heading = f"{counted(len(problems), 'file')} cannot be used:"
        raise ValueError("\n  ".join([heading, *problems[:_PROBLEMS_SHOWN], *more]))


def _evaluation_folders(root: Path, images: str, truths: str) -> tuple[Path, Path]:
    # SYMMAX300's test labels belong to the images that BSDS500 calls val.
    choices = [("val", "test")] * truths.startswith("human") + [("test", "test"), ("val", "val")]
    for image_split, label_split in choices:
        folders = root / images.format(image_split), root / truths.format(label_split)
        if folders[0].is_dir() and folders[1].is_dir():
            return folders
    raise ValueError(
        f"{root}: needs both {images.format('test')} and {truths.format('test')}, or a list of training "
        "images to evaluate on, given with --split"
    )


def _load_split(train_folders: tuple[Path, Path], evaluation_folders: tuple[Path, Path]) -> Dataset:
    train, evaluation = _read_pairs([train_folders, evaluation_folders])
    scored = {sample.name: sample.image for sample in evaluation}
    repeats = [s.name for s in train if s.name in scored and np.array_equal(s.image, scored[s.name])]
    description = f"{train_folders[0]}, evaluated on {evaluation_folders[0]}"
    if len(repeats) == len(train):
        raise ValueError(f"every image in {train_folders[0]} is also in {evaluation_folders[0]}")
    if repeats:
        description += f" (left out of training for being in both: {', '.join(repeats)})"
    is_pascal = all(re.fullmatch(r"20(0[7-9]|1[0-2])_\d{6}", sample.name) for sample in train)
    return Dataset(
        description,
        [sample for sample in train if sample.name not in repeats],
        evaluation,
        settings={"pixels": 180_000} if is_pascal else {},
        evaluation_is_test=True,
    )


def _load_unsplit(images: Path, labels: Path, split: Path | None, share: float) -> Dataset:
    (samples,) = _read_pairs([(images, labels)])
    if split is None:
        return Dataset(f"{images}, evaluated on a seeded {share:.0%} of it", *split_off(samples, share))
    listed = _read_split(split, {sample.name for sample in samples})
    train = [sample for sample in samples if sample.name not in listed]
    evaluation = [sample for sample in samples if sample.name in listed]
    if not (train and evaluation):
        raise ValueError(f"{split}: must name some of the images, but names {len(listed)} of {len(samples)}")
    return Dataset(f"{images}, evaluated on the images in {split}", train, evaluation)


def _read_split(path: Path, known: set[str]) -> set[str]:
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: not UTF-8 text ({error.reason})") from error
    lines = filter(None, map(str.strip, text.splitlines()))
    names = {line if line in known else Path(line).stem for line in lines}
    raise_problems([f"{name}: listed in {path}, but no image has this name" for name in sorted(names - known)])
    return names


def _read_pairs(folder_pairs: Iterable[tuple[Path, Path]]) -> list[list[Sample]]:
    """Reads everything before raising, so that one message names every problem."""
    splits, problems = [], []
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for image_folder, label_folder in folder_pairs:
            pairs, unlabelled, spare_labels = pair_with_labels(find_files(image_folder), list_files(label_folder))
            problems += [f"{image}: no label in {label_folder}" for image in unlabelled]
            problems += [f"{label}: no image in {image_folder}" for label in spare_labels]
            reads = [pool.submit(_read_pair, name, *paths) for name, paths in pairs.items()]
            problems += [str(read.exception()) for read in reads if read.exception()]
            splits.append([read.result() for read in reads if not read.exception()])
    raise_problems(problems)
    return splits


def _read_pair(name: str, image_path: Path, label_path: Path) -> Sample:
    image, label = read_network_input(image_path), read_mask(label_path)
    if image.shape[:2] != label.shape:
        raise ValueError(f"{label_path}: is {_size(label)}, but {image_path} is {_size(image)}")
    return Sample(name, image, label)


def _size(array: np.ndarray) -> str:
    return f"{array.shape[1]} wide and {array.shape[0]} high"
