"""Reads and checks all of a data set's files, and splits it."""

import re
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from geoskel_ops.files import Conventions, find_pairs, read_label
from geoskel_ops.files.images import read_levels, to_network_input
from geoskel_ops.files.listing import split_name
from geoskel_ops.grey_levels import white_of_depth
from geoskel_ops.metrics.inputs import MAX_PIXELS
from geoskel_ops.wording import counted
from training.layouts import Folders, find_layout
from training.split_lists import read_split_list

_PROBLEMS_SHOWN = 20
_AUTHORS_SPLIT = "paper_val_402.txt"


class Sample(NamedTuple):
    name: str
    image: np.ndarray  # (H, W, 3) uint8
    label: np.ndarray  # (H, W) bool
    void: np.ndarray | None = None  # (H, W) bool: pixels that the losses and scores leave out


@dataclass
class Dataset:
    description: str
    train: list[Sample]
    evaluation: list[Sample]
    settings: dict[str, Any] = field(default_factory=dict)  # Where the papers treat this set differently.
    evaluation_is_test: bool = False
    evaluation_is_validation: bool = False  # The paper chose its weights on these images.
    white: float | None = None  # Of its images that are deeper than 8 bits.

    def fingerprint(self) -> int:
        checksum = len(self.train)
        for sample in self.train + self.evaluation:
            checksum = zlib.crc32(sample.label.tobytes(), zlib.crc32(sample.image.tobytes(), checksum))
            checksum = checksum if sample.void is None else zlib.crc32(sample.void.tobytes(), checksum)
        return checksum


def load_dataset(
    root: Path,
    labels: Path | None = None,
    split: Path | None = None,
    conventions: Conventions | None = None,
    *,
    shapes: bool = False,
) -> Dataset:
    """`split` lists the evaluation images. `shapes`, unlike photographs, must be light on black."""
    layout = find_layout(root, labels)
    if layout.has_splits and split is None:
        if layout.evaluation is None:
            raise ValueError(
                f"{root}: needs a test or val split with folders like {layout.train.images} and "
                f"{layout.train.labels}, or a list of training images to evaluate on, given with --split"
            )
        (train, evaluation), white = _read_pairs([layout.train, layout.evaluation], conventions, shapes)
        return replace(_with_own_split(train, evaluation, layout.train.images, layout.evaluation.images), white=white)
    if split is None and (root / _AUTHORS_SPLIT).is_file():
        split = root / _AUTHORS_SPLIT
    (samples,), white = _read_pairs([layout.train], conventions, shapes)
    dataset = _divide(
        samples, layout.train.images, split, 0.33 if layout.is_skelneton else 0.2
    )  # 402 of 1,218, as in the paper
    return replace(dataset, white=white, evaluation_is_validation=layout.is_skelneton)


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


def read_within_limit(path: Path) -> np.ndarray:
    image = read_levels(path)
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise ValueError(f"{path}: {_size(image)} is past the limit of {MAX_PIXELS:,} pixels")
    return image


def raise_problems(problems: Sequence[str]) -> None:
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] if len(problems) > _PROBLEMS_SHOWN else []
        heading = f"{counted(len(problems), 'file')} cannot be used:"
        raise ValueError("\n  ".join([heading, *problems[:_PROBLEMS_SHOWN], *more]))


def _with_own_split(train: list[Sample], evaluation: list[Sample], trained_on: Path, scored_on: Path) -> Dataset:
    scored = {sample.name: sample.image for sample in evaluation}
    repeats = [s.name for s in train if s.name in scored and np.array_equal(s.image, scored[s.name])]
    description = f"{trained_on}, evaluated on {scored_on}"
    if len(repeats) == len(train):
        raise ValueError(f"every image in {trained_on} is also in {scored_on}")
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


def _divide(samples: list[Sample], images: Path, split: Path | None, share: float) -> Dataset:
    if split is None:
        return Dataset(f"{images}, evaluated on a seeded {share:.0%} of it", *split_off(samples, share))
    listed = read_split_list(split, {sample.name for sample in samples})
    train = [sample for sample in samples if sample.name not in listed]
    evaluation = [sample for sample in samples if sample.name in listed]
    if not (train and evaluation):
        raise ValueError(f"{split}: must name some of the images, but names {len(listed)} of {len(samples)}")
    return Dataset(f"{images}, evaluated on the images in {split}", train, evaluation)


def _read_pairs(
    splits: Sequence[Folders], conventions: Conventions | None, shapes: bool
) -> tuple[list[list[Sample]], float | None]:
    """Each split's samples, and their white. Reads everything before raising, so that one message names it all."""
    conventions = conventions or Conventions()
    problems: list[str] = []

    def attempt(work: Callable[..., Sample], jobs: dict[Path, Any]) -> dict[Path, Sample]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            futures = {path: pool.submit(work, path, job) for path, job in jobs.items()}
        problems.extend(str(future.exception()) for future in futures.values() if future.exception())
        return {path: future.result() for path, future in futures.items() if not future.exception()}

    def read(image_path: Path, label_path: Path) -> Sample:
        image, label = read_within_limit(image_path), read_label(label_path, conventions)
        if image.shape[:2] != label.mask.shape:
            raise ValueError(f"{label_path}: is {_size(label.mask)}, but {image_path} is {_size(image)}")
        return Sample(split_name(image_path)[0], image, label.mask, label.void)

    def scale(path: Path, sample: Sample) -> Sample:
        return sample._replace(image=to_network_input(path, sample.image, scaled, shape=shapes))

    stored = []
    for images, labels in splits:
        if labels.exists() and images.samefile(labels):
            raise ValueError(f"{images}: the images would be their own labels; move the labels to another folder")
        pairs, unlabelled, spare_labels = find_pairs(images, labels)
        problems += [f"{image}: no label in {labels}" for image in unlabelled]
        problems += [f"{label}: no image in {images}" for label in spare_labels]
        stored.append(attempt(read, dict(pairs.values())))
    depth = white_of_depth(sample.image for samples in stored for sample in samples.values())
    scaled = replace(conventions, white=conventions.white or (depth if depth > 1 else None))
    ready = [list(attempt(scale, samples).values()) for samples in stored]
    raise_problems(problems)
    return ready, scaled.white


def _size(array: np.ndarray) -> str:
    return f"{array.shape[1]} wide and {array.shape[0]} high"
