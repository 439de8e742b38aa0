"""Finds the folders that hold a data set's images and labels."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from geoskel_ops.files import list_files, pair_with_labels

_IMAGES = ("images", "image", "imgs", "img", "im")
_SKELNETON = {"train": ("gt",), "img_train_shape": ("img_train_skeletons", "img_train2")}
_LABELS = r"(?<![a-z])(label|mask|skel|annot|manual|target|ground.?truth|(gt|human|segs?)(?![a-z])|segment|img_train2)"
_DRIVE_LABELS = "1st_manual"  # Beside it, mask/ is the camera's field of view.
_TRAIN, _TEST, _VALIDATION = ("train", "training"), ("test", "testing"), ("val", "valid", "validation")


class Folders(NamedTuple):
    images: Path
    labels: Path


class Layout(NamedTuple):
    train: Folders
    has_splits: bool = False
    evaluation: Folders | None = None
    is_skelneton: bool = False


def find_layout(root: Path, labels: Path | None = None) -> Layout:
    """`labels` is the folder for the images in `root`, or picks one of the data set's own."""
    if not root.is_dir():
        raise ValueError(f"{root}: no such folder")
    if labels and labels.is_dir() and pair_with_labels(list_files(root), list_files(labels)).pairs:
        return Layout(Folders(root, labels))
    images, train = _child(root, _IMAGES), _child(root, _TRAIN)
    if images and (train_images := _child(images, _TRAIN)):
        truths = _label_folder(root, labels.parent if labels and labels.name.lower() in _TRAIN else labels)
        if train_labels := _child(truths, _TRAIN):
            # SYMMAX300's test labels belong to the images that BSDS500 calls val.
            splits = [(_VALIDATION, _TEST)] * (truths.name == "human") + [(_TEST, _TEST), (_VALIDATION, _VALIDATION)]
            choices = [(_child(images, ours), _child(truths, theirs)) for ours, theirs in splits]
            return Layout(Folders(train_images, train_labels), True, _first_complete(choices))
    if train and (train_images := _child(train, _IMAGES)):
        truths = _label_folder(train, labels)
        folders = filter(None, (_child(root, _TEST), _child(root, _VALIDATION)))
        choices = [(_child(folder, _IMAGES), _child(folder, [truths.name.lower()])) for folder in folders]
        return Layout(Folders(train_images, truths), True, _first_complete(choices))
    if images := images or _child(root, _SKELNETON):
        truths = _label_folder(root, labels)
        return Layout(Folders(images, truths), is_skelneton=truths.name in _SKELNETON.get(images.name, ()))
    if labels:
        return Layout(Folders(root, labels))
    raise _no_layout(root)


def _children(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith("."))


def _child(folder: Path, names: Iterable[str]) -> Path | None:
    """The first of `names` that is there, in any case."""
    children = {child.name.lower(): child for child in _children(folder)}
    return next((children[name] for name in names if name in children), None)


def _label_folder(parent: Path, chosen: Path | None) -> Path:
    if chosen:
        if not chosen.is_dir() and not (chosen := parent / chosen.name).is_dir():  # It was given by its bare name.
            raise ValueError(f"{chosen}: no such folder")
        return chosen
    if drive := _child(parent, [_DRIVE_LABELS]):
        return drive
    found = [child for child in _children(parent) if re.search(_LABELS, child.name.lower())]
    if len(found) > 1:
        raise ValueError(f"{' and '.join(map(str, found))} could each be the labels; name one with --labels")
    if not found:
        raise _no_layout(parent)
    return found[0]


def _first_complete(choices: Iterable[tuple[Path | None, Path | None]]) -> Folders | None:
    return next((Folders(images, labels) for images, labels in choices if images and labels), None)


def _no_layout(folder: Path) -> ValueError:
    return ValueError(
        f"{folder}: not a layout listed in docs/data.md. Put your files in images/ and labels/ inside it, "
        "or name both folders with --data IMAGES --labels LABELS"
    )
