"""The files that predict.py reads and writes."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from geoskel_ops.cli.endings import is_out_of_memory
from geoskel_ops.files import find_files, list_files, pair_with_labels
from geoskel_ops.files.images import to_network_input
from training.datasets import raise_problems, read_within_limit
from training.inference import Predictor, require_network_size
from training.own_files import encode_signed, is_ours
from training.pictures import overlay
from training.saving import write_files

_KINDS = ("skeletons", "overlays", "probabilities")


def find_images(paths: Sequence[Path]) -> dict[str, Path]:
    images: dict[str, Path] = {}
    for path in paths:
        for name, file in find_files(path).items():
            if not images.setdefault(name, file).samefile(file):
                raise ValueError(f"{images[name]} and {file} would both be written as {name}.png")
    return images


def write_predictions(predictor: Predictor, images: dict[str, Path], out: Path, overwrite: bool) -> None:
    """An unreadable image does not hold up the others; all such are named at the end."""
    for kind in _KINDS:
        _require_room(out / kind, images, overwrite)
    for kind in _KINDS:
        (out / kind).mkdir(parents=True, exist_ok=True)

    problems = []
    for name, source in tqdm(images.items(), "predicting", disable=None):
        try:
            image = read_within_limit(source)
            require_network_size(source, image.shape, predictor.pixels, predictor.test_scales)
            image = to_network_input(source, image, predictor.conventions, shape=predictor.protocol == "shapes")
        except ValueError as error:
            problems.append(str(error))
            continue
        try:
            levels = predictor.probabilities(image)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            problems.append(f"{source}: out of memory")
            continue
        skeleton = predictor.skeleton(levels)
        pictures = zip(_KINDS, (skeleton, overlay(image, skeleton), levels), strict=True)
        write_files({out / kind / f"{name}.png": encode_signed(name, pixels) for kind, pixels in pictures})
    raise_problems(problems)


def _require_room(folder: Path, images: dict[str, Path], overwrite: bool) -> None:
    """A result may neither replace one of the user's files nor, by a closer name, take a label's place."""
    present = list_files(folder) if folder.is_dir() else {}
    for name, (image, path) in pair_with_labels(images, present).pairs.items():
        if path.samefile(image):
            raise ValueError(f"{path} is one of the images and would be replaced; choose another --out")
        if not is_ours(path):
            raise ValueError(f"{path} is not as predict.py wrote it, and may be a label; choose another --out")
        if not overwrite and (folder / f"{name}.png").exists():
            raise ValueError(f"{path} exists: pass --overwrite to replace it, or another --out")
