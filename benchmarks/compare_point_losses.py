"""Compares losses for point labels at equal training, on three splits. See docs/points.md.

    python benchmarks/compare_point_losses.py MBM

Every loss trains the net of examples/point_localisation.py from the same weights, on the same crops.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples"))

from point_localisation import hausdorff_loss, read_folder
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

from geoskel_ops.cli.endings import exit_status


def cut_off_hausdorff(logits: Tensor, points: list[Tensor], most: float = 5, q: float = -1, eps: float = 0.5) -> Tensor:
    """The soft Hausdorff loss with no distance above `most`, and each point's mean over the pixels nearer than that."""
    pixels = torch.cartesian_prod(*map(torch.arange, logits.shape[2:])).float()
    losses = []
    for p, nearby in zip(logits.sigmoid().flatten(1), points, strict=True):
        if not len(within_crop(nearby)):
            losses.append(most * p.mean())
            continue
        stray = p @ torch.cdist(nearby, pixels).amin(0).clamp(max=most) / (p.sum() + 1e-6)
        distances = torch.cdist(within_crop(nearby), pixels)
        point, pixel = (distances < most).nonzero().unbind(1)
        costs = p[pixel] * distances[point, pixel] + (1 - p[pixel]) * most + eps
        means = torch.zeros(len(distances)).index_add(0, point, costs**q) / point.bincount()
        losses.append(stray + (means ** (1 / q)).mean())
    return torch.stack(losses).mean()


LOSSES: dict[str, Criterion] = {
    "Heat map": heat_map_loss,
    "Hausdorff": hausdorff_loss(-9),
    "Cut-off Hausdorff": cut_off_hausdorff,
    "Heat map + cut-off": lambda *both: heat_map_loss(*both) + 0.005 * cut_off_hausdorff(*both),
}


def compare(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="images with dot images or CSV files")
    parser.add_argument("--radius", type=float, default=10.0)
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args(argv)
    if args.steps < 1 or not 0 < args.radius < math.inf:
        parser.error("--steps and --radius must be positive")
    scenes = [make_scene(*each, args.radius) for each in read_folder(args.data).values()]

    print("| Loss | F1 | By split | Count error |\n|---|---|---|---|")
    for name, criterion in LOSSES.items():
        rows = []
        for seed in range(3):
            training, choosing, test = ([scenes[index] for index in part] for part in thirds(len(scenes), seed))
            net = train(training, criterion, args.steps, seed)
            found = locate([predict(net, scene) for scene in test], test, choose_decoding(net, choosing, args.radius))
            rows.append(score(found, test, args.radius))
        f1, error = ([row[key] for row in rows] for key in ("f1", "count_error"))
        cells = f"{fmean(f1):.3f} ± {stdev(f1):.3f}", ", ".join(f"{each:.3f}" for each in f1)
        print(f"| {name} | {' | '.join(cells)} | {fmean(error):.1f} ± {stdev(error):.1f} |", flush=True)


if __name__ == "__main__":
    sys.exit(exit_status("compare_point_losses", compare))
