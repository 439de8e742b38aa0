"""Learns to find and count cells in generated images, from one point a cell and nothing else."""

import argparse
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from geoskel_ops import WeightedHausdorffLoss
from geoskel_ops.cli.endings import exit_status

SIDE = 64
MOST_CELLS = 12
CELL_GAP = 7.0  # between centres, so the larger cells overlap
MATCH_RADIUS = 3.0
GRID = np.indices((SIDE, SIDE), dtype=np.float32).transpose(1, 2, 0)


class Scenes(NamedTuple):
    images: Tensor  # (count, 1, SIDE, SIDE)
    points: list[Tensor]  # for each image (cells, 2): row and column, off the pixel grid


def draw_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Round cells, and equally bright fibres that must be ignored, under noise and uneven light."""
    centres = np.empty((0, 2))
    for centre in rng.uniform(2, SIDE - 3, (rng.integers(MOST_CELLS + 1), 1, 2)):
        if (cdist(centre, centres) > CELL_GAP).all():
            centres = np.concatenate([centres, centre])
    outlines = [np.linalg.norm(GRID - centre, axis=2) - rng.uniform(2.5, 4.5) for centre in centres]
    for _ in range(3):
        angle, offset = rng.uniform(0, np.pi), GRID - rng.uniform(0, SIDE, 2)
        along, across = offset @ [np.cos(angle), np.sin(angle)], offset @ [-np.sin(angle), np.cos(angle)]
        outlines.append(np.hypot(np.maximum(np.abs(along) - rng.uniform(5, 14), 0), across) - 1.2)
    shapes = np.max([rng.uniform(0.6, 1) * np.clip(0.5 - outline, 0, 1) for outline in outlines], axis=0)
    light = (GRID / SIDE - 0.5) @ rng.uniform(-0.4, 0.4, 2)
    return shapes + light + rng.normal(0, 0.15, shapes.shape), centres


def draw_scenes(count: int, rng: np.random.Generator) -> Scenes:
    images, points = zip(*(draw_scene(rng) for _ in range(count)), strict=True)
    return Scenes(torch.tensor(np.stack(images)).float()[:, None], [torch.tensor(p).float() for p in points])


def make_net(width: int = 16) -> nn.Module:
    layers: list[nn.Module] = []
    for index, dilation in enumerate([1, 2, 3, 2, 1]):
        convolution = nn.Conv2d(width if index else 1, width, 3, padding=dilation, dilation=dilation)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(width, 1, 1))


def train(net: nn.Module, scenes: Scenes, criterion: nn.Module, steps: int) -> None:
    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for step in range(1, steps + 1):
        chosen = torch.randint(len(scenes.images), (8,))
        loss = criterion(net(scenes.images[chosen]), [scenes.points[index] for index in chosen])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.2f}")


def locate(probabilities: np.ndarray) -> np.ndarray:
    """One point for each connected patch of likely pixels."""
    patches, count = ndimage.label(probabilities > 0.5, np.ones((3, 3)))
    return np.reshape(ndimage.center_of_mass(probabilities, patches, range(1, count + 1)), (count, 2))


def count_matches(found: np.ndarray, truth: np.ndarray) -> int:
    """The most pairs within MATCH_RADIUS that use no point twice."""
    close = cdist(found, truth) <= MATCH_RADIUS
    return int(close[linear_sum_assignment(close, maximize=True)].sum())


def print_scores(found: list[np.ndarray], truths: list[np.ndarray]) -> None:
    matches = sum(map(count_matches, found, truths))
    counts, true_counts = np.array([len(f) for f in found]), np.array([len(t) for t in truths])
    print(
        f"{len(truths)} new images, {true_counts.sum()} cells: "
        f"precision {matches / max(counts.sum(), 1):.3f}, recall {matches / true_counts.sum():.3f}, "
        f"F1 {2 * matches / (counts.sum() + true_counts.sum()):.3f}, "
        f"mean count error {np.abs(counts - true_counts).mean():.2f}"
    )


def save_picture(scenes: Scenes, maps: np.ndarray, found: list[np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(2, 5, subplot_kw={"xticks": [], "yticks": []})
    for index, (above, below) in enumerate(panels.T):
        truth = scenes.points[index].numpy()
        above.imshow(scenes.images[index, 0].numpy(), cmap="gray")
        above.plot(*truth.T[::-1], "o", color="tab:cyan", fillstyle="none", markersize=13, label="label")
        above.plot(*found[index].T[::-1], "+", color="tab:red", markersize=8, markeredgewidth=2, label="found")
        above.set_title(f"{len(truth)} cells, {len(found[index])} found")
        below.imshow(maps[index], cmap="magma", vmin=0, vmax=1)
    panels[0, 0].set_ylabel("Image")
    panels[1, 0].set_ylabel("The net's output")
    figure.legend(handles=panels[0, 0].lines, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1200, help="default: %(default)s")
    parser.add_argument("--soft-min", type=float, default=-9.0, metavar="Q", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="default: %(default)s")
    args = parser.parse_args()
    if args.steps < 1 or args.seed < 0:
        parser.error(f"--steps must be positive and --seed not negative, not {args.steps} and {args.seed}")
    criterion = WeightedHausdorffLoss(soft_min=args.soft_min, activation="sigmoid")
    args.out.mkdir(parents=True, exist_ok=True)

    start = time.perf_counter()
    torch.manual_seed(args.seed)
    rng = np.random.default_rng(args.seed)
    training, test = draw_scenes(1000, rng), draw_scenes(300, rng)
    net = make_net().to(memory_format=torch.channels_last)
    train(net, training, criterion, args.steps)

    with torch.no_grad():
        maps = net.eval()(test.images).sigmoid()[:, 0].numpy()
    found = [locate(each) for each in maps]
    print_scores(found, [points.numpy() for points in test.points])
    picture = args.out / "point-localisation.png"
    save_picture(test, maps, found, picture)
    print(f"Saved {picture} after {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    sys.exit(exit_status("point_localisation", main))
