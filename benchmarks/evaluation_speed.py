"""Times evaluation.

    python benchmarks/evaluation_speed.py dataset PREDICTIONS TRUTH --images 745
    python benchmarks/evaluation_speed.py peer PREDICTIONS TRUTH --images 20
    python benchmarks/evaluation_speed.py awkward [--masks PREDICTIONS TRUTH]

`awkward` needs `pip install ".[bench]"`, and `peer` also `pip install pyEdgeEval`, which holds GPL code and so is
never a dependency.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from geoskel_ops import files, metrics, thin
from geoskel_ops.cli.endings import exit_status
from geoskel_ops.files.listing import split_name
from geoskel_ops.wording import counted

Pair = tuple[np.ndarray, np.ndarray]
Metric = Callable[[np.ndarray, np.ndarray], float]


def seconds(work: Callable[[], object], budget: float, runs: int = 1) -> float:
    """The median CPU time of `runs` runs, and any more that start within the budget. Other jobs barely disturb it."""
    times: list[float] = []
    while len(times) < runs or sum(times) < budget:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def paired_paths(predictions: Path, truth: Path, count: int | None = None) -> list[tuple[Path, Path]]:
    """`count` pairs, going round the folder again if it holds fewer."""
    pairs = files.find_pairs(predictions, truth).pairs
    return list(itertools.islice(itertools.cycle(pairs.values()), count or len(pairs)))


def time_command(arguments: argparse.Namespace) -> None:
    """The whole installed command: start-up, reading and scoring."""
    pairs = paired_paths(arguments.predictions, arguments.truth, arguments.images)
    with tempfile.TemporaryDirectory() as predictions, tempfile.TemporaryDirectory() as truth:
        for number, pair in enumerate(pairs):
            for folder, path in zip((predictions, truth), pair, strict=True):
                shutil.copyfile(path, Path(folder, f"{number}{split_name(path)[1]}"))
        command = ["geoskel", "evaluate", predictions, truth, "--protocol", arguments.protocol]
        start = time.perf_counter()
        subprocess.run(command, check=True)
        elapsed = time.perf_counter() - start
    cpu = os.times().children_user + os.times().children_system
    work = f"{counted(len(pairs), 'image')} on {counted(torch.get_num_threads(), 'thread')}"
    print(f"{work}: {elapsed:.1f} s, and {cpu:.1f} s of CPU time")


def time_against_peer(arguments: argparse.Namespace) -> None:
    """Suppression, 99 thinnings and 99 matchings of each map, from memory, on one thread."""
    from pyEdgeEval.common.binary_label import evaluate_boundaries_threshold_multiple_gts

    torch.set_num_threads(1)
    skeleton = arguments.protocol == "skeleton"
    ours = theirs = 0.0
    pairs = paired_paths(arguments.predictions, arguments.truth, arguments.images)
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
    print(f"{counted(len(pairs), 'image')}, CPU seconds each: geoskel_ops {ours / len(pairs):.4f}", end=", ")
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
    yield "900² dense noise in both", [(noise[:900, :900] > 0.05, noise[-900:, -900:] > 0.05)]
    yield "1024² roads", [roads(1024, 1024)]
    yield "1024² noise", [(noise, truth)]
    yield "1024² all ones", [(np.ones_like(noise), truth)]
    yield "1024² filled discs", [(np.hypot(y - 500, x - 480) < 400, np.hypot(y - 512, x - 512) < 400)]
    yield "1024² one far point", [(far_point, far_point[::-1, ::-1])]
    yield "1024² long diagonal", [(y == x + 3, y == x)]
    from_centre = np.hypot(y - 512, x - 512)
    yield "1024² rings far apart", [(abs(from_centre - 250) < 0.25, abs(from_centre - 500) < 0.25)]
    yield "4096² roads", [roads(4096, 4096)]
    z, y, x = np.ogrid[:97, :130, :111]
    radius = np.sqrt((z - 48) ** 2 + (y - 65) ** 2 + (x - 55) ** 2)
    helix = np.hypot(y - 65 - 50 * np.sin(z / 9), x - 55 - 50 * np.cos(z / 9)) < 1
    yield "97 x 130 x 111 balls", [(np.roll(radius < 42, 3, axis=1), radius < 45)]
    yield "97 x 130 x 111 helices", [(helix, helix[::-1].copy())]


def time_beside_peers(ours: Metric, peers: dict[str, Metric], pairs: list[Pair]) -> str:
    """Our milliseconds, and the fastest peer's time over ours. A peer that disagrees stops the run."""

    def score_all(metric: Metric) -> list[float]:
        return list(itertools.starmap(metric, pairs))

    expected, times = score_all(ours), {}
    for name, peer in peers.items():
        start = time.process_time()
        with suppress(NotImplementedError):
            scores = score_all(peer)
            times[name] = time.process_time() - start
            np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-6, err_msg=f"{name} disagrees")
    close = {name: peers[name] for name in times if times[name] < 5 * min(times.values())}
    # In turn, so that all meet the same load on the machine.
    rounds = [[seconds(partial(score_all, metric), 0.05) for metric in (ours, *close.values())] for _ in range(5)]
    own, *others = np.median(rounds, axis=0)
    if not others:
        return f"{1000 * own:,.2f}"
    fastest, name = min(zip(others, close, strict=True))
    return f"{1000 * own:,.2f} ({fastest / own:.1f}x {name})"


def time_awkward_inputs(arguments: argparse.Namespace) -> None:
    """Each metric beside its fastest peer, and then each protocol, on one thread."""
    from metric_peers import PEERS

    torch.set_num_threads(1)
    cases = dict(awkward_cases())
    if arguments.masks:
        pairs = [(files.read_map(file), files.read_mask(label)) for file, label in paired_paths(*arguments.masks)]
        cases[f"{counted(len(pairs), 'mask')} from files"] = pairs
    ours: dict[str, Metric] = {
        "F1": metrics.f1_score,
        "M-CCORR": metrics.m_ccorr,
        "Hausdorff": metrics.hausdorff_distance,
        "Hausdorff, surface": partial(metrics.hausdorff_distance, surface=True),
    }
    maps = {name: pairs for name, pairs in cases.items() if pairs[0][0].ndim == 2}
    print_heading(ours)
    for name, pairs in cases.items():
        takes = [title for title in ours if name in maps or title.startswith("Hausdorff")]
        print_row(name, (time_beside_peers(ours[t], PEERS[t], pairs) if t in takes else "" for t in ours))
    print_heading(metrics.PROTOCOLS)
    for name, pairs in maps.items():
        times = (seconds(partial(metrics.evaluate, pairs, protocol), 0.3, runs=3) for protocol in metrics.PROTOCOLS)
        print_row(name, (f"{1000 * elapsed:,.1f}" for elapsed in times))


def print_heading(titles: Collection[str]) -> None:
    print()
    print_row("CPU milliseconds", titles)
    print("|---" + "|--:" * len(titles) + "|")


def print_row(name: str, cells: Iterable[str]) -> None:
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    awkward = modes.add_parser("awkward", help=time_awkward_inputs.__doc__)
    awkward.add_argument("--masks", type=Path, nargs=2, metavar=("PREDICTIONS", "TRUTH"), help="adds a row for these")
    awkward.set_defaults(run=time_awkward_inputs)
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
    sys.exit(exit_status("evaluation_speed", main))
