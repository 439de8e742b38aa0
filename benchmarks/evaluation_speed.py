"""Times evaluation.

    python benchmarks/evaluation_speed.py dataset PREDICTIONS TRUTH --images 745
    python benchmarks/evaluation_speed.py peer PREDICTIONS TRUTH --images 20
    python benchmarks/evaluation_speed.py awkward [--masks PREDICTIONS TRUTH]
    python benchmarks/evaluation_speed.py segmentation [--masks PREDICTIONS TRUTH]
    python benchmarks/evaluation_speed.py scan

`awkward` and `segmentation` need `pip install ".[bench]"`, and `peer` also `pip install pyEdgeEval`, which holds GPL
code and so is never a dependency.
"""

import argparse
import itertools
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import torch
from scipy import ndimage

from geoskel_ops import files, metrics, thin
from geoskel_ops.cli.endings import exit_status
from geoskel_ops.files.listing import split_name
from geoskel_ops.wording import counted

type Pair = tuple[np.ndarray, np.ndarray]
type Metric = Callable[[np.ndarray, np.ndarray], float | np.ndarray]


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
        run_command(predictions, truth, arguments.protocol, counted(len(pairs), "image"))


def time_scan(arguments: argparse.Namespace) -> None:
    """The whole command on a 512 x 512 x 400 NIfTI scan: five organs, and five trees of vessels that span it."""
    shape, rng = (512, 512, 400), np.random.default_rng(0)
    truth = np.zeros(shape, np.uint8)
    for label, side in enumerate((240, 180, 120, 80, 40), 1):
        corner = rng.integers(0, np.subtract(shape, side))
        truth[tuple(slice(start, start + side) for start in corner)][organ((side,) * 3)] = label
    for label in range(6, 11):
        truth[tubes(shape, 30, label)] = label
    with tempfile.TemporaryDirectory() as folder:
        prediction_path, truth_path = f"{folder}/prediction.nii.gz", f"{folder}/truth.nii.gz"
        for path, classes in ((prediction_path, flawed(truth)), (truth_path, truth)):
            nibabel.save(nibabel.Nifti1Image(classes, np.diag([0.8, 0.8, 1.5, 1])), path)
        run_command(prediction_path, truth_path, "segmentation", "The scan")


def run_command(predictions: str, truth: str, protocol: str, work: str) -> None:
    start = time.perf_counter()
    subprocess.run(["geoskel", "evaluate", predictions, truth, "--protocol", protocol], check=True)
    elapsed, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{work} on {counted(torch.get_num_threads(), 'thread')}: {elapsed:.1f} s,", end=" ")
    print(f"{used.ru_utime + used.ru_stime:.1f} s of CPU time, and at most {used.ru_maxrss / 1e6:.1f} GB")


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


def time_beside_peers(ours: Metric, peers: dict[str, Metric], pairs: list[Pair], slack: float = 1e-6) -> str:
    """Our milliseconds, and the fastest peer's time over ours. A peer that disagrees stops the run."""

    def score_all(metric: Metric) -> list[float | np.ndarray]:
        return list(itertools.starmap(metric, pairs))

    expected, times = score_all(ours), {}
    for name, peer in peers.items():
        start = time.process_time()
        with suppress(NotImplementedError):
            scores = score_all(peer)
            times[name] = time.process_time() - start
            np.testing.assert_allclose(
                np.array(scores), np.array(expected), rtol=1e-5, atol=slack, err_msg=f"{name} disagrees"
            )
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
    protocols = ("shapes", "skeleton", "edges")
    print_heading(protocols)
    for name, pairs in maps.items():
        times = (seconds(partial(metrics.evaluate, pairs, protocol), 0.3, runs=3) for protocol in protocols)
        print_row(name, (f"{1000 * elapsed:,.1f}" for elapsed in times))


def tubes(shape: tuple[int, ...], count: int, seed: int = 0) -> np.ndarray:
    """Bent tubes of radius 1 to 4."""
    rng, mask = np.random.default_rng(seed), np.zeros(shape, bool)
    along = np.linspace(0, 1, 2 * max(shape))[:, None]
    for radius in rng.uniform(1, 4, count):
        start, bend, end = rng.uniform(4, np.subtract(shape, 5), (3, len(shape)))
        axis = np.rint((1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end).astype(int)
        offsets = np.argwhere(np.ones((9,) * len(shape))) - 4
        ball = offsets[np.linalg.norm(offsets, axis=1) <= radius]
        mask[tuple((axis[:, None] + ball).T)] = True
    return mask


def organ(shape: tuple[int, ...]) -> np.ndarray:
    """A lumpy ball that nearly fills the volume."""
    z, y, x = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape))
    return z**2 + y**2 + x**2 < 0.7 + 0.15 * np.sin(7 * z) * np.sin(5 * y) * np.cos(6 * x)


def flawed(truth: np.ndarray) -> np.ndarray:
    """A prediction that lies a little to one side, with a gap across it and a stray speck."""
    prediction = np.roll(truth, (1, 2), (-2, -1))
    prediction[..., truth.shape[-1] // 2 :][..., :3] = 0
    prediction[..., 5:8, 5:8][: 3 if truth.ndim == 3 else None] = 1
    return prediction


def segmentation_cases() -> Iterator[tuple[str, Pair]]:
    lesion = np.zeros((200, 256, 256), bool)
    lesion[120:132, 90:104, 150:160] = organ((12, 14, 10))
    for name, truth in (
        ("128³ tubes", tubes((128,) * 3, 28)),
        ("61 x 300 x 211 tubes", tubes((61, 300, 211), 20)),
        ("150 x 170 x 130 organ", organ((150, 170, 130))),
        ("200 x 256 x 256, nearly empty", lesion),
        ("1500² roads", tubes((1500, 1500), 30)),
    ):
        yield name, (flawed(truth)[None, None], truth[None, None])
    yield "128³ tubes, unrelated", (tubes((128,) * 3, 28, seed=1)[None, None], tubes((128,) * 3, 28)[None, None])


def time_segmentation_scores(arguments: argparse.Namespace) -> None:
    """The segmentation scores beside their fastest peers, on one thread."""
    from metric_peers import PEERS

    def scores(*names: str) -> Metric:
        return lambda first, second: torch.stack([*metrics.segmentation_scores(first, second, names).values()]).numpy()

    torch.set_num_threads(1)
    cases = dict(segmentation_cases())
    if arguments.masks:
        pairs = paired_paths(*arguments.masks)[:8]
        crops = [
            np.stack([files.read_mask(path)[None, 150:406, 150:406] for path in side])
            for side in zip(*pairs, strict=True)
        ]
        cases[f"{len(pairs)} x 256² crops of the files"] = crops[0], crops[1]
    ours: dict[str, Metric] = {
        "clDice": scores("cldice"),
        "HD95, ASSD and surface Dice": scores("hausdorff_95", "assd", "surface_dice"),
        "Betti numbers": lambda _, truth: metrics.betti_numbers(truth).numpy(),
    }
    slack = dict.fromkeys(ours, 1e-6) | {"clDice": 1.0}  # Another thinning gives another clDice.
    print_heading(ours)
    for name, pair in cases.items():
        print_row(name, (time_beside_peers(ours[title], PEERS[title], [pair], slack[title]) for title in ours))


def print_heading(titles: Collection[str]) -> None:
    print()
    print_row("CPU milliseconds", titles)
    print("|---" + "|--:" * len(titles) + "|")


def print_row(name: str, cells: Iterable[str]) -> None:
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    for name, table in (("awkward", time_awkward_inputs), ("segmentation", time_segmentation_scores)):
        mode = modes.add_parser(name, help=table.__doc__)
        mode.add_argument("--masks", type=Path, nargs=2, metavar=("PREDICTIONS", "TRUTH"), help="adds a row for these")
        mode.set_defaults(run=table)
    modes.add_parser("scan", help=time_scan.__doc__).set_defaults(run=time_scan)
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
