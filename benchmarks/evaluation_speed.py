"""Times evaluation.

    python benchmarks/evaluation_speed.py dataset PREDICTIONS TRUTH --images 745
    python benchmarks/evaluation_speed.py peer PREDICTIONS TRUTH --images 20
    python benchmarks/evaluation_speed.py awkward

`peer` needs `pip install pyEdgeEval opencv-python-headless`. pyEdgeEval holds GPL code, so it is never a
dependency.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from geoskel_ops import files, metrics, thin

Pair = tuple[np.ndarray, np.ndarray]


def seconds(work: Callable[[], object], budget: float) -> float:
    """The median CPU time of as many runs as start within the budget. Other programs barely disturb it."""
    times: list[float] = []
    while not times or sum(times) < budget:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def paired_paths(arguments: argparse.Namespace) -> list[tuple[Path, Path]]:
    """`--images` pairs, going round the folder again if it holds fewer."""
    pairs = files.pair_with_labels(files.find_files(arguments.predictions), files.find_files(arguments.truth)).pairs
    return list(itertools.islice(itertools.cycle(pairs.values()), arguments.images or len(pairs)))


def time_command(arguments: argparse.Namespace) -> None:
    """The whole installed command: start-up, reading and scoring."""
    pairs = paired_paths(arguments)
    with tempfile.TemporaryDirectory() as predictions, tempfile.TemporaryDirectory() as truth:
        for number, pair in enumerate(pairs):
            for folder, path in zip((predictions, truth), pair, strict=True):
                shutil.copyfile(path, Path(folder, f"{number}{path.suffix}"))
        command = ["geoskel", "evaluate", predictions, truth, "--protocol", arguments.protocol]
        start = time.perf_counter()
        subprocess.run(command, check=True)
        elapsed = time.perf_counter() - start
    cpu = os.times().children_user + os.times().children_system
    print(f"{len(pairs)} images on {torch.get_num_threads()} threads: {elapsed:.1f} s, and {cpu:.1f} s of CPU time")


def time_against_peer(arguments: argparse.Namespace) -> None:
    """Suppression, 99 thinnings and 99 matchings of each map, from memory, on one thread."""
    from pyEdgeEval.common.binary_label import evaluate_boundaries_threshold_multiple_gts

    torch.set_num_threads(1)
    skeleton = arguments.protocol == "skeleton"
    ours = theirs = 0.0
    pairs = paired_paths(arguments)
    for prediction_path, truth_path in pairs:  # In turn, so that both meet the same load on the machine.
        prediction, truth = files.read_map(prediction_path), files.read_annotations(truth_path)
        ours += seconds(partial(metrics.evaluate, [(prediction, truth)], arguments.protocol), budget=0)
        if skeleton:  # The peer lacks these steps, and is not charged for them.
            prediction, truth = prediction / prediction.max(), thin(torch.from_numpy(truth)).numpy()
        peer = partial(
            evaluate_boundaries_threshold_multiple_gts,
            np.arange(1, 100) / 100,
            prediction.astype(np.float64),
            truth,
            max_dist=0.01 if skeleton else 0.0075,
            apply_nms=True,
        )
        theirs += seconds(peer, budget=0)
    print(f"{len(pairs)} images, CPU seconds each: geoskel_ops {ours / len(pairs):.4f}", end=", ")
    print(f"pyEdgeEval {theirs / len(pairs):.2f}, ratio {theirs / ours:.0f}")


def roads(height: int, width: int) -> Pair:
    """A grid of lines 100 pixels apart, and a blurred prediction that lies a little to one side."""
    truth = np.zeros((height, width), bool)
    truth[min(50, height // 2) :: 100] = truth[:, min(50, width // 2) :: 100] = True
    prediction = ndimage.gaussian_filter(np.roll(truth, (1, 2), (0, 1)).astype(np.float32), 1.5)
    return prediction / prediction.max(), truth


def awkward_cases() -> Iterator[tuple[str, list[Pair]]]:
    noise = np.random.default_rng(0).random((1024, 1024), np.float32)
    truth = roads(1024, 1024)[1]
    y, x = np.ogrid[:1024, :1024]
    far_point = (y == 1000) & (x == 1000)
    yield "251 x 317 roads", [roads(251, 317)]
    yield "1 x 100,000", [(noise.reshape(1, -1)[:, :100_000], truth.reshape(1, -1)[:, :100_000])]
    yield "500 maps of 16 x 16", [roads(16, 16)] * 500
    yield "1024² roads", [roads(1024, 1024)]
    yield "1024² noise", [(noise, truth)]
    yield "1024² all ones", [(np.ones_like(noise), truth)]
    yield "1024² filled discs", [(np.hypot(y - 500, x - 480) < 400, np.hypot(y - 512, x - 512) < 400)]
    yield "1024² one far point", [(far_point, far_point[::-1, ::-1])]
    yield "1024² long diagonal", [(y == x + 3, y == x)]
    yield "4096² roads", [roads(4096, 4096)]


def time_awkward_inputs(_: argparse.Namespace) -> None:
    def each(function: Callable[..., object], pairs: list[Pair]) -> object:
        return list(itertools.starmap(function, pairs))

    torch.set_num_threads(1)
    columns: dict[str, Callable[..., object]] = {
        "F1": partial(each, metrics.f1_score),
        "M-CCORR": partial(each, metrics.m_ccorr),
        "Hausdorff": partial(each, metrics.hausdorff_distance),
        **{protocol: partial(metrics.evaluate, protocol=protocol) for protocol in metrics.PROTOCOLS},
    }
    print("| CPU milliseconds |", " | ".join(columns), "|\n|---" + "|--:" * len(columns) + "|")
    for name, pairs in awkward_cases():
        times = (seconds(partial(column, pairs), budget=0.3) for column in columns.values())
        print(f"| {name} |", " | ".join(f"{1000 * elapsed:,.1f}" for elapsed in times), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("awkward").set_defaults(run=time_awkward_inputs)
    for name, run, protocols in (
        ("dataset", time_command, metrics.PROTOCOLS),
        ("peer", time_against_peer, ("skeleton", "edges")),
    ):
        mode = modes.add_parser(name, help=run.__doc__)
        mode.add_argument("predictions", type=Path)
        mode.add_argument("truth", type=Path)
        mode.add_argument("--protocol", choices=protocols, default="skeleton")
        mode.add_argument("--images", type=int, help="how many (default: all predictions, once)")
        mode.set_defaults(run=run)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
