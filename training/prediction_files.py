"""The files that predict.py reads and writes."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from geoskel_ops.files import find_files
from training.datasets import raise_problems, read_network_input
from training.inference import Predictor, require_network_size
from training.pictures import encode_png, overlay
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
    targets = {name: [out / kind / f"{name}.png" for kind in _KINDS] for name in images}
    for name, paths in targets.items():
        for path in filter(Path.exists, paths):
            if path.samefile(images[name]):
                raise ValueError(f"{path} is one of the images and would be replaced; choose another --out")
            if not overwrite:
                raise ValueError(f"{path} exists: pass --overwrite to replace it, or another --out")
    for kind in _KINDS:
        (out / kind).mkdir(parents=True, exist_ok=True)

    problems = []
    for name, source in tqdm(images.items(), "predicting", disable=None):
        try:
            image = read_network_input(source)
            require_network_size(source, image.shape, predictor.pixels, predictor.test_scales)
        except ValueError as error:
            problems.append(str(error))
            continue
        levels = predictor.probabilities(image)
        skeleton = predictor.skeleton(levels)
        pictures = map(encode_png, (skeleton, overlay(image, skeleton), levels))
        write_files(dict(zip(targets[name], pictures, strict=True)))
    raise_problems(problems)
