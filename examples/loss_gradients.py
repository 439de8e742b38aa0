"""Draws each loss's gradient on one flawed prediction."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

import geoskel_ops
from geoskel_ops.cli.endings import exit_status

SIDE = 96

# Quadratic Bezier curves, as three (row, column) points each.
TRUNK = [(88, 40), (66, 38), (50, 46)]
LEFT = [(50, 46), (36, 24), (10, 20)]
RIGHT = [(50, 46), (36, 62), (12, 62)]
TWIG = [(50, 46), (58, 66), (50, 88)]
GAP = (68, 41)
STRAY = (82, 80)

# Where each flaw is, and where its name goes.
FLAWS = {
    "gap": (GAP, (68, 16)),
    "shifted": ((24, 20), (48, 14)),
    "too thick": ((22, 63), (8, 79)),
    "missed": ((53, 76), (38, 80)),
    "stray": (STRAY, (90, 60)),
}

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Plain cross-entropy": torch.nn.BCELoss(),
    "Geometric cross-entropy": geoskel_ops.GeometricCrossEntropyLoss(),
    "Boundary": geoskel_ops.BoundaryLoss(),
    "HausdorffDT": geoskel_ops.HausdorffDTLoss(),
    "Weighted Hausdorff, hard": geoskel_ops.WeightedHausdorffLoss(),
    "Weighted Hausdorff, q = -1": geoskel_ops.WeightedHausdorffLoss(soft_min=-1),
    "Weighted Hausdorff, q = -9": geoskel_ops.WeightedHausdorffLoss(soft_min=-9),
    "Patch point": geoskel_ops.PatchPointLoss(patch_size=16),
    "Soft clDice": geoskel_ops.SoftClDiceLoss(),
}


def draw(*curves: list[tuple[int, int]]) -> Tensor:
    """The curves as one-pixel lines."""
    t = torch.linspace(0, 1, 4 * SIDE)[:, None]
    basis = torch.cat([(1 - t) ** 2, 2 * t * (1 - t), t**2], dim=1)
    rows, columns = (basis @ torch.tensor(curves).float()).round().long().unbind(-1)
    canvas = torch.zeros(SIDE, SIDE, dtype=torch.bool)
    canvas[rows, columns] = True
    return geoskel_ops.thin(canvas)


def glow(lines: Tensor, radius: float) -> Tensor:
    return (radius - geoskel_ops.distance_transform(lines)).clamp(0, 1)


def flawed_prediction() -> Tensor:
    trunk = glow(draw(TRUNK), 1.3) * (1 - glow(draw([GAP] * 3), 6))
    shifted = glow(draw(LEFT).roll((1, -4), (0, 1)), 1.3)
    strokes = torch.stack([trunk, shifted, glow(draw(RIGHT), 3.6), glow(draw([STRAY] * 3), 4)]).amax(0)
    return 0.01 + 0.97 * strokes


def show_prediction(axes: Axes, prediction: Tensor, target: Tensor) -> None:
    axes.imshow(prediction.numpy(), cmap="gray_r", vmin=0, vmax=1.5)
    axes.plot(*target.nonzero().T.flip(0), "s", color="limegreen", markersize=1.5, markeredgewidth=0)
    axes.set_title("Prediction, target in green", fontweight="bold", fontsize="medium")
    for name, (flaw, label) in FLAWS.items():
        arrow = {"arrowstyle": "-", "linewidth": 0.7, "shrinkB": 6}
        axes.annotate(name, flaw[::-1], label[::-1], ha="center", va="center", arrowprops=arrow)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="default: %(default)s")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)

    target, prediction = draw(TRUNK, LEFT, RIGHT, TWIG), flawed_prediction().requires_grad_()
    figure = Figure(figsize=(12.5, 5.7), layout="constrained")
    panels = figure.subplots(2, 5, subplot_kw={"xticks": [], "yticks": []})
    show_prediction(panels[0, 0], prediction.detach(), target)
    for axes, (name, criterion) in zip(panels.flat[1:], LOSSES.items(), strict=True):
        (gradient,) = torch.autograd.grad(criterion(prediction, target.float()), prediction)
        # A few pixels can hold most of a gradient. The quantile and the root keep the rest visible.
        push = -gradient.sign() * (gradient.abs() / gradient.abs().quantile(0.995)).sqrt()
        image = axes.imshow(push.numpy(), cmap="RdBu", vmin=-1, vmax=1)
        axes.set_title(name, fontsize="medium")
    scale = figure.colorbar(image, ax=panels, location="bottom", shrink=0.3, aspect=40, pad=0.02)
    scale.set_ticks([-1, 0, 1], labels=["lowers the prediction", "no gradient", "raises it"])
    figure.savefig(out / "loss-gradients.png", dpi=110)
    print(f"Saved {out / 'loss-gradients.png'}")


if __name__ == "__main__":
    sys.exit(exit_status("loss_gradients", main))
