"""Learns to find and count objects from one point each: in your images, or in generated ones of cells.

A third of the images train the net, a third choose how points are read from its maps, and the rest are scored.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from generated_cells import draw_scene
from matplotlib.figure import Figure
from point_training import (
    Criterion,
    choose_decoding,
    heat_map_loss,
    locate,
    make_scene,
    predict,
    score,
    thirds,
    train,
    within_crop,
)
from torch import Tensor

from geoskel_ops import WeightedHausdorffLoss, files
from geoskel_ops.cli.endings import exit_status
from geoskel_ops.files.images import read_levels, to_network_input
from geoskel_ops.grey_levels import white_of_depth

GENERATED = 300
SHOWN = 4

type Labelled = dict[str, tuple[np.ndarray, np.ndarray]]  # By name, an (H, W, 3) image and its (M, 2) points.


def read_folder(folder: Path, columns: str | None = None) -> Labelled:
    labels = files.read_labelled_points(folder, columns=columns)
    if len(labels) < 3:
        raise ValueError(f"{folder}: training, choosing and scoring need three images, but it has {len(labels)}")
    levels = {path: read_levels(path) for path in labels}
    for path, points in labels.items():
        height, width = levels[path].shape[:2]
        if points.shape[1] != 2 or ((points < -1) | (points > (height, width))).any():
            raise ValueError(
                f"{path}: its points must be rows and columns within its {height} rows and {width} columns"
            )
    white = white_of_depth(levels.values())  # One for all, so that a dim image stays dim.
    conventions = files.Conventions(white=white if white > 1 else None)
    return {
        path.name: (to_network_input(path, levels[path], conventions, shape=False), labels[path]) for path in labels
    }


def hausdorff_loss(soft_min: float) -> Criterion:
    criterion = WeightedHausdorffLoss(soft_min=soft_min, activation="sigmoid")
    return lambda logits, points: criterion(logits, [within_crop(each) for each in points])


def save_picture(
    shown: Sequence[tuple[np.ndarray, np.ndarray]], maps: list[Tensor], found: list[Tensor], path: Path
) -> None:
    figure = Figure(figsize=(3.2 * len(shown), 6.8), layout="constrained")
    panels = figure.subplots(2, len(shown), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for (above, below), (image, truth), probabilities, points in zip(panels.T, shown, maps, found, strict=False):
        above.imshow(image)
        above.plot(*truth.T[::-1], "o", color="cyan", fillstyle="none", markersize=8, label="label")
        above.plot(*points.numpy().T[::-1], "+", color="orange", markersize=6, markeredgewidth=1.5, label="found")
        above.set_title(f"{len(truth)} labelled, {len(points)} found")
        below.imshow(probabilities.numpy(), cmap="magma", vmin=0, vmax=1)
    panels[0, 0].set_ylabel("Image")
    panels[1, 0].set_ylabel("The net's output")
    figure.legend(handles=panels[0, 0].lines, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=90)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="images with dot images or CSV files")
    parser.add_argument("--columns", choices=("xy", "yx"), help="their order in CSV files with no header")
    parser.add_argument(
        "--radius", type=float, help="of a match, and so about an object's; default: 10, or 3 without data"
    )
    parser.add_argument(
        "--soft-min", type=float, metavar="Q", help="train with the Hausdorff loss instead of a heat map"
    )
    parser.add_argument("--steps", type=int, help="default: 5000, or 400 without data")
    parser.add_argument("--seed", type=int, default=0, help="of the split and the training; default: %(default)s")
    parser.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="default: %(default)s")
    known, _ = parser.parse_known_args(argv)
    parser.set_defaults(**({"radius": 10.0, "steps": 5000} if known.data else {"radius": 3.0, "steps": 400}))
    args = parser.parse_args(argv)
    if args.steps < 1 or args.seed < 0 or not 0 < args.radius < math.inf:
        parser.error("--steps and --radius must be positive, and --seed not negative")
    if args.data and args.out.resolve() in (args.data.resolve(), *(each.resolve() for each in args.data.glob("*"))):
        parser.error(f"the results in {args.out} would be taken for data; choose an --out outside {args.data}")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args, start = parse(argv), time.perf_counter()
    criterion = heat_map_loss if args.soft_min is None else hausdorff_loss(args.soft_min)
    rng = np.random.default_rng(args.seed)
    data = (
        read_folder(args.data, args.columns) if args.data else {f"cells-{i}": draw_scene(rng) for i in range(GENERATED)}
    )
    parts = [[list(data)[index] for index in part] for part in thirds(len(data), args.seed)]
    training, choosing, test = ([make_scene(*data[name], args.radius) for name in part] for part in parts)
    if not any(len(scene.points) for scene in training):
        raise ValueError("the training images have no points; add images, or try another --seed")
    args.out.mkdir(parents=True, exist_ok=True)

    net = train(training, criterion, args.steps, args.seed)
    decoding = choose_decoding(net, choosing, args.radius)
    maps = [predict(net, scene) for scene in test]
    found = locate(maps, test, decoding)
    scores = score(found, test, args.radius)

    stem = args.out / "point-localisation"
    files.write_points(stem.with_suffix(".csv"), dict(zip(parts[2], found, strict=True)))
    stem.with_suffix(".json").write_text(json.dumps(scores | {"radius": args.radius} | decoding, indent=2) + "\n")
    save_picture([data[name] for name in parts[2][:SHOWN]], maps, found, stem.with_suffix(".png"))
    report = "precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}, mean count error {count_error:.2f}"
    print(f"On the scored third of {len(data)} images: {report.format(**scores)}")
    print(f"Saved {stem}.csv, .json and .png after {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    sys.exit(exit_status("point_localisation", main))
