"""Times `find_points` beside scikit-image, and `point_scores`, in CPU time on one thread.

    python benchmarks/point_speed.py

It needs `pip install ".[bench]"`.
"""

import argparse
from functools import partial

import numpy as np
import torch
from evaluation_speed import seconds
from scipy import ndimage
from skimage import feature, filters

from geoskel_ops import find_points, metrics

BUDGET = 0.3  # Seconds for each figure.


def blobs(maps: int, sides: tuple[int, ...], points: int) -> np.ndarray:
    """Gaussians over faint noise, as a trained network gives them."""
    rng = np.random.default_rng(0)
    dots = np.zeros((maps, *sides), np.float32)
    for each in dots:
        each[tuple(rng.integers(0, sides, (points, len(sides))).T)] = (2 * (2 * np.pi) ** 0.5) ** len(sides)
    heat = np.stack([ndimage.gaussian_filter(each, 2) for each in dots])
    return 0.98 * np.tanh(2 * heat) + 0.01 * rng.random(dots.shape, np.float32)


def peers_points(maps: np.ndarray, min_distance: int, sigma: float) -> list[np.ndarray]:
    smoothed = (filters.gaussian(each, sigma, mode="reflect") if sigma else each for each in maps)
    return [feature.peak_local_max(each, min_distance, threshold_abs=0.5, exclude_border=False) for each in smoothed]


def time_finding() -> None:
    usual, noise = blobs(8, (512, 512), 150), np.random.default_rng(0).random((1, 512, 512), np.float32)
    cases = {
        "8 x 512², 150 points each": (usual, 3, 0),
        "The same, sigma 2": (usual, 3, 2),
        "The same, with flat tops": (np.minimum(usual, 0.8), 3, 0),
        "64 x 64², 5 points each": (blobs(64, (64, 64), 5), 3, 0),
        "1500 x 2100, 5,000 points": (blobs(1, (1500, 2100), 5000), 3, 0),
        "61 x 130 x 111, 300 points": (blobs(1, (61, 130, 111), 300), 3, 0),
        "512² of noise": (noise, 3, 0),
        "The same, min_distance 50": (noise, 50, 0),
    }
    print("| `find_points`, CPU milliseconds | geoskel_ops | scikit-image | Ratio |\n|---|--:|--:|--:|")
    for name, (maps, min_distance, sigma) in cases.items():
        batch = torch.from_numpy(maps)[:, None]
        ours = seconds(partial(find_points, batch, min_distance=min_distance, sigma=sigma), BUDGET, runs=3)
        theirs = seconds(partial(peers_points, maps, min_distance, sigma), BUDGET)
        print(f"| {name} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.1f}x |", flush=True)


def time_scoring() -> None:
    rng = np.random.default_rng(0)
    truth, unrelated = rng.random((2, 100_000, 2)) * 10_000
    found = truth + rng.normal(0, 3, truth.shape)
    in_maps = truth.reshape(500, -1, 2) / 20
    cases = {
        "Found within a few pixels, radius 10": ([found], [truth], 10),
        "The same, as 500 maps of 500²": (in_maps + rng.normal(0, 3, in_maps.shape), in_maps, 10),
        "Unrelated, with 12 in each radius": ([unrelated], [truth], 62),
        "Unrelated, with 100 in each radius": ([unrelated], [truth], 178),
        "Unrelated, and moved by the radius of 1,000": ([unrelated + np.array([1000, 0])], [truth], 1000),
        "All within the radius": ([unrelated], [truth], 20_000),
        "All in one place": ([0 * found], [0 * truth], 10),
    }
    print("| `point_scores`, 100,000 points a side in 10,000² | CPU seconds |\n|---|--:|")
    for name, arguments in cases.items():
        print(f"| {name} | {seconds(partial(metrics.point_scores, *arguments), BUDGET):.2f} |", flush=True)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    torch.set_num_threads(1)
    time_finding()
    print()
    time_scoring()
