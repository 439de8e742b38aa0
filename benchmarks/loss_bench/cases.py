"""What is measured, and the target that each measurement is held to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .inputs import Shape, read_labels

WHD = ("whd", "whd_q1", "whd_q9")
LOSSES = (*WHD, "gwc", "ppl", "geoskeleton", "boundary", "hausdorff_dt", "cldice", "recall")
MASK_OPS = ("distance", "thin")
WORKS = LOSSES + MASK_OPS

MAX_BYTES_PER_PIXEL = 64
MIN_CLDICE_MEMORY_RATIO = 10
MAX_CPU_GROWTH = 40


@dataclass(frozen=True)
class Case:
    suite: str
    work: str
    shape: Shape
    scene: str | Path = "skeletons"
    prediction: str = "trained"
    target: float = 1  # times the speed of the fastest peer in the same run
    h100_us: float | None = None  # stands in for `target` on an H100 that lacks the fastest peer

    @property
    def size(self) -> str:
        batch, channels, *sides = self.shape
        return "x".join(map(str, [batch, *([channels] if channels > 1 else []), *sides]))


def _maps(batch: int, side: int) -> Shape:
    return (batch, 1, side, side)


_USUAL_SHAPE = {"cpu": _maps(8, 256), "cuda": _maps(32, 256)}

# (ratio, microseconds on an H100) on a trained prediction of the usual shape.
_USUAL_TARGETS: dict[str, dict[str, tuple[float, float | None]]] = {
    "cpu": {
        "whd": (100, None),
        "whd_q1": (30, None),
        "distance": (2, None),
        "gwc": (2, None),
        "ppl": (2, None),
        "hausdorff_dt": (4, None),
        "cldice": (5, None),
    },
    "cuda": {
        "whd": (20, 265),
        "whd_q1": (15, 600),
        "whd_q9": (12, 640),
        "distance": (8, 70),
        "gwc": (4, 240),
        "ppl": (2, 235),
        "boundary": (10, None),
        "hausdorff_dt": (12, None),
        "cldice": (10, None),
    },
}


def _cases(
    suite: str,
    works: Iterable[str],
    shape: Shape,
    scene: str | Path = "skeletons",
    prediction: str = "trained",
) -> list[Case]:
    return [Case(suite, work, shape, scene, prediction) for work in works]


def _usual(suite: str, device: str, shape: Shape, scene: str | Path) -> list[Case]:
    """Every work on a trained prediction, and those whose time depends on the prediction on the others."""
    cases = []
    for case in _cases(suite, (*LOSSES, "distance"), shape, scene):
        target, h100_us = _USUAL_TARGETS[device].get(case.work, (1, None))
        cases.append(replace(case, target=target, h100_us=h100_us if shape == _USUAL_SHAPE[device] else None))
    cases += _cases(suite, ("whd", "whd_q1", "hausdorff_dt"), shape, scene, "untrained")
    cases += _cases(suite, ("whd", "hausdorff_dt"), shape, scene, "uniform")
    return [*cases, Case(suite, "whd_q1", shape, scene, "uniform", target=5 if device == "cuda" else 1)]


def _main(device: str) -> list[Case]:
    cases = _usual("main", device, _USUAL_SHAPE[device], "skeletons")
    volumes = Case("main", "distance", (2, 1, 128, 128, 128), "vessels")
    if device == "cpu":
        return [*cases, volumes]
    return [
        *cases,
        replace(volumes, target=4, h100_us=190),
        Case("main", "whd", _maps(1, 256), target=3, h100_us=245),
        Case("main", "whd_q1", _maps(1, 256), target=2, h100_us=230),
        Case("main", "whd", _maps(8, 1024), target=200, h100_us=420),
        Case("main", "whd_q1", _maps(8, 1024), target=30, h100_us=5600),
        Case("main", "distance", _maps(8, 1024), target=14, h100_us=175),
    ]


def _volumes(device: str) -> list[Case]:
    large = [Case("volumes", work, (1, 1, 128, 128, 128), "vessels", target=10) for work in ("whd", "whd_q1")]
    return large + _cases("volumes", LOSSES, (2, 1, 64, 64, 64), "vessels")


def _tubes(device: str) -> list[Case]:
    inputs = [(_maps(8, 256), "filled"), ((1, 1, 128, 128, 128), "tubes"), ((1, 1, 128, 128, 128), "filled")]
    return [Case("tubes", work, shape, scene, target=10) for shape, scene in inputs for work in ("thin", "recall")]


def _growth(device: str) -> list[Case]:
    return [Case("growth", "whd_q1", _maps(8, side), prediction="untrained") for side in (256, 512, 1024)]


def _large(device: str) -> list[Case]:
    """A trained prediction's bright pixels are the soft minimum's slowest part to scale."""
    maps = [case for side in (1024, 2048, 4096) for case in _cases("large", WHD, _maps(1, side))]
    return maps + [case for side in (128, 256) for case in _cases("large", WHD, (1, 1, side, side, side), "vessels")]


def _awkward(device: str) -> list[Case]:
    inputs: list[tuple[Shape, str]] = [
        ((7, 1, 251, 333), "skeletons"),
        ((8, 1, 1, 4099), "skeletons"),
        (_maps(512, 16), "skeletons"),
        (_maps(1, 4096), "skeletons"),
        (_maps(8, 256), "filled"),
        (_maps(2, 1024), "far_point"),
        (_maps(2, 1024), "diagonal"),
        ((2, 4, 256, 256), "channels_last"),
    ]
    cases = [case for shape, scene in inputs for case in _cases("awkward", WORKS, shape, scene)]
    cases += _cases("awkward", LOSSES, (1, 1, 96, 96, 96), "far_point")
    cases += _cases("awkward", WHD, (1, 1, 1, 100_000), "far_point")
    return cases + _cases("awkward", LOSSES, _maps(8, 256), prediction="network")


def _interfaces(device: str) -> list[Case]:
    return _cases("interfaces", LOSSES, _USUAL_SHAPE[device], prediction="rounded")


def _smoke(device: str) -> list[Case]:
    """Too small to say anything about speed: it shows which peers are installed and agree."""
    flat = _cases("smoke", WORKS, (2, 1, 40, 56))
    return flat + _cases("smoke", (*LOSSES, "distance"), (1, 1, 12, 16, 20), "vessels")


SUITES: dict[str, Callable[[str], list[Case]]] = {
    "main": _main,
    "volumes": _volumes,
    "tubes": _tubes,
    "growth": _growth,
    "large": _large,
    "awkward": _awkward,
    "interfaces": _interfaces,
    "smoke": _smoke,
}


def data_cases(folder: Path, device: str) -> list[Case]:
    """The main suite's usual batch, drawn from a folder of real labels."""
    return _usual("data", device, read_labels(folder, _USUAL_SHAPE[device][0]).shape, folder)
