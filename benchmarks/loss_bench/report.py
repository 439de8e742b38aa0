"""The table, the CSV and the plot."""

import csv
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from math import prod
from pathlib import Path

import torch
from matplotlib.figure import Figure

from .cases import MAX_BYTES_PER_PIXEL, MAX_CPU_GROWTH, MIN_CLDICE_MEMORY_RATIO, Case
from .compare import OURS, Result
from .ours import INTERFACES
from .peers import NAMES

_TITLES = {
    "whd": "WHD, Eq. 4",
    "whd_q1": "WHD, q = -1",
    "whd_q9": "WHD, q = -9",
    "gwc": "GWC",
    "ppl": "PPL",
    "geoskeleton": "GeoSkeleton",
    "boundary": "Boundary",
    "hausdorff_dt": "HausdorffDT",
    "cldice": "Soft clDice",
    "recall": "Skeleton Recall",
    "distance": "Distance transform",
    "thin": "Thinning",
}
_FEWEST_PIXELS_FOR_MEMORY = 2**18  # Below this, whole pages and fixed costs hide the cost of a pixel.


@dataclass
class Row:
    case: Case
    results: list[Result] = field(default_factory=list)

    @property
    def times(self) -> dict[str, float]:
        return {result.contender: result.seconds for result in self.results if result.seconds is not None}

    @property
    def fastest_peer(self) -> str | None:
        return min((name for name in self.times if name in NAMES), key=self.times.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        return self.times[self.fastest_peer] / self.times[OURS] if self.fastest_peer else None

    def peak_bytes(self, contender: str | None) -> int | None:
        return next((result.peak_bytes for result in self.results if result.contender == contender), None)


def describe_machine(device: str) -> str:
    if device == "cuda":
        hardware = torch.cuda.get_device_name()
    else:
        info = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
        name = model[1] if model else platform.processor() or platform.machine()
        threads = f"{torch.get_num_threads()} of {os.cpu_count()} cores"
        hardware = f"{name} ({torch.backends.cpu.get_cpu_capability()}), {threads}"
    return f"{hardware}, torch {torch.__version__}"


def describe_case(case: Case) -> str:
    return f"{_TITLES[case.work]}: {_input(case)}"


def describe_result(result: Result) -> str:
    if result.seconds is None:
        return f"{result.contender} {result.status}: {result.note}"
    memory = "" if result.peak_bytes is None else f" ({_number(result.peak_bytes / 2**20)} MiB)"
    return f"{result.contender} {_number(result.seconds * 1e3)} ms{_crowding(result)}{memory}"


def _crowding(result: Result) -> str:
    return "†" if result.crowded else ""


def _scene(case: Case) -> str:
    return f"labels in {case.scene.resolve().name}" if isinstance(case.scene, Path) else case.scene


def _input(case: Case) -> str:
    return f"{case.size}, {_scene(case)}, {case.prediction}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _misses(row: Row, machine: str) -> list[str]:
    case, misses = row.case, []
    if row.speedup is not None and row.speedup < case.target:
        misses.append("speed")
    if row.fastest_peer:
        misses += [name for name in INTERFACES if row.times.get(name, 0) > row.times[row.fastest_peer]]
    if case.h100_us and "H100" in machine and row.times[OURS] * 1e6 > case.h100_us:
        misses.append("H100 time")
    ours, theirs = row.peak_bytes(OURS), row.peak_bytes(row.fastest_peer)
    if ours is not None and prod(case.shape) >= _FEWEST_PIXELS_FOR_MEMORY:
        if ours > MAX_BYTES_PER_PIXEL * prod(case.shape):
            misses.append(f"{MAX_BYTES_PER_PIXEL} bytes a pixel")
        if case.work == "cldice" and theirs is not None and ours * MIN_CLDICE_MEMORY_RATIO > theirs:
            misses.append(f"1/{MIN_CLDICE_MEMORY_RATIO} of the peer's memory")
    return misses


def _cells(row: Row, machine: str) -> list[str]:
    case, peer, peak = row.case, row.fastest_peer, row.peak_bytes(OURS)
    misses = _misses(row, machine)
    timed = {result.contender: describe_result(result) for result in row.results if result.seconds}
    return [
        _TITLES[case.work],
        _input(case),
        _number(row.times[OURS] * 1e3) + _crowding(row.results[0]),
        "" if peak is None else _number(peak / prod(case.shape)),
        timed[peer] if peer else "",
        f"{_number(row.speedup)}x" if row.speedup else "",
        f"{case.target:g}x" + (f"; {case.h100_us / 1e3:g} ms on an H100" if case.h100_us else ""),
        f"**missed**: {', '.join(misses)}" if misses else "met" if peer else "no peer ran",
        "; ".join(text for name, text in timed.items() if name not in (OURS, peer)),
    ]


def _growth(rows: list[Row], device: str) -> list[str]:
    times = {row.case.shape[-1]: row.times[OURS] for row in rows if row.case.suite == "growth"}
    if not {256, 1024} <= times.keys():
        return []
    growth = times[1024] / times[256]
    verdict = f" (target at most {MAX_CPU_GROWTH}x: {'met' if growth <= MAX_CPU_GROWTH else '**missed**'})"
    return [
        f"From 256² to 1024² the soft minimum takes {growth:.1f}x as long{verdict * (device == 'cpu')}.",
        "",
    ]


def _escape(text: str) -> str:
    return re.sub(r"([\\|<>`\[\]])", r"\\\1", text)


def table(rows: list[Row], device: str) -> str:
    machine, timed = describe_machine(device), [row for row in rows if OURS in row.times]
    header = [
        "Work",
        "Input",
        "Ours, ms",
        "Bytes a pixel",
        "Fastest peer",
        "Speed-up",
        "Target",
        "",
        "Others",
    ]
    grid = [header, ["---"] * len(header), *(_cells(row, machine) for row in timed)]
    left_out: dict[str, list[str]] = {}
    for row in rows:
        for result in row.results:
            if result.seconds is None:
                left_out.setdefault(describe_result(result), []).append(describe_case(row.case))
    crowded = any(result.crowded for row in rows for result in row.results)
    lines = [
        f"Forward and backward through the Python call, median wall clock. {machine}.",
        "",
        *(f"| {' | '.join(map(_escape, cells))} |" for cells in grid),
        "",
        *_growth(timed, device),
        *(["† Timed while other processes took cores; measure it again.", ""] if crowded else []),
        *(_escape(f"- {why} ({' / '.join(cases)})") for why, cases in left_out.items()),
    ]
    return "\n".join(lines).rstrip() + "\n"


def save_text(rows: list[Row], device: str, folder: Path) -> None:
    (folder / "loss_speed.md").write_text(table(rows, device), encoding="utf-8")
    machine = describe_machine(device)
    records = [
        {
            "suite": row.case.suite,
            "work": row.case.work,
            "size": row.case.size,
            "scene": _scene(row.case),
            "prediction": row.case.prediction,
            **asdict(result),
            "speedup": row.speedup if result.contender == OURS else None,
            "target": row.case.target if result.contender == OURS else None,
            "machine": machine,
        }
        for row in rows
        for result in row.results
    ]
    with (folder / "loss_speed.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)


def save_plot(rows: list[Row], device: str, folder: Path) -> None:
    rows = [row for row in rows if OURS in row.times]
    figure = Figure(figsize=(10, 1.3 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        ours = row.times[OURS] * 1e3
        axes.plot(ours, place, "o", color="tab:blue", zorder=3, label=OURS)
        if row.fastest_peer and row.speedup:
            theirs = ours * row.speedup
            axes.plot([ours, theirs], [place, place], color="0.8", linewidth=2)
            axes.plot(theirs, place, "o", color="tab:orange", label="fastest peer")
            label = f"{_number(row.speedup)}x {row.fastest_peer}"
            axes.annotate(label, (max(ours, theirs), place), (7, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(rows)), [describe_case(row.case) for row in rows], parse_math=False)
    axes.set(xscale="log", xlabel="Forward and backward, ms", ylim=(len(rows) - 0.4, -0.6))
    low, high = axes.get_xlim()
    axes.set_xlim(low, high * (high / low) ** 0.3)  # room for the labels
    axes.set_title(describe_machine(device), fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    legend = {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(legend.values(), legend, loc="outside lower right", ncols=2, frameon=False)
    figure.savefig(folder / "loss_speed.png", dpi=120)
