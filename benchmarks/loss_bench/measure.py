"""Wall-clock time and peak memory of one forward and backward pass."""

import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from geoskel_ops import native

from .inputs import Batch

type Forward = Callable[[], Tensor]

_MIN_CALLS = 5
SLOW_SECONDS = 2.0  # A call this long is steady enough to be timed once.


class UnavailableError(Exception):
    """Says why a contender is left out of a case."""


class Outcome(NamedTuple):
    value: Tensor
    gradient: Tensor | None
    seconds: float
    peak_bytes: int | None  # above what was in use before the call, the results included


def settle_allocator() -> None:
    """Leaves glibc's malloc as training does, so that times do not depend on their order.

    Until it has freed a large block it gives memory back after every call, which can triple a short one.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)  # Blocks above 32 MiB do not count.


def run_once(forward: Forward, batch: Batch) -> Outcome:
    batch.prediction.grad = None
    peak = _watch_gpu_memory() if batch.target.is_cuda else _watch_cpu_memory()
    value, seconds = _step(forward, batch)
    return Outcome(value.detach(), batch.prediction.grad, seconds, peak())


def median_seconds(forward: Forward, batch: Batch, budget: float, first: float = 0.0) -> tuple[float, int]:
    """The median over about `budget` seconds of calls, and their number. `first` is a warm call's time."""
    if first > SLOW_SECONDS:
        return first, 1
    times: list[float] = []
    total = 0.0
    while total < budget or (len(times) < _MIN_CALLS and total < SLOW_SECONDS):
        batch.prediction.grad = None
        times.append(_step(forward, batch)[1])
        total += times[-1]
    return statistics.median(times), len(times)


def warm(forward: Forward, batch: Batch) -> Forward:
    """Runs `forward` once, so that what it compiles or caches is not timed."""
    _step(forward, batch)
    return forward


def require_memory(needed: float, batch: Batch) -> None:
    if batch.target.is_cuda:
        torch.cuda.empty_cache()
        free = torch.cuda.mem_get_info()[0]
    else:
        free = _proc_bytes("meminfo", "MemAvailable") or 4 * 2**30
    if needed > 0.8 * free:
        raise UnavailableError(f"needs about {needed / 2**30:,.0f} GiB, and {free / 2**30:.0f} GiB is free")


def watch_for_crowding() -> Callable[[], bool]:
    """The result says whether other processes have since taken cores that torch's threads need.

    OpenMP's threads wait for each other, so one lost core can make a peer ten times slower.
    """
    start, before = time.perf_counter(), _foreign_cpu_seconds()
    spare = (os.cpu_count() or 1) - torch.get_num_threads()
    ticks = 0.05  # The kernel counts in hundredths of a second.
    return lambda: _foreign_cpu_seconds() - before > (spare + 0.1) * (time.perf_counter() - start) + ticks


def _foreign_cpu_seconds() -> float:
    stat = Path("/proc/stat")
    if not stat.exists():
        return 0.0
    user, nice, system = map(int, stat.read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _step(forward: Forward, batch: Batch) -> tuple[Tensor, float]:
    synchronize = torch.cuda.synchronize if batch.target.is_cuda else torch.cpu.synchronize
    synchronize()
    start = time.perf_counter()
    value = forward()
    if value.requires_grad:
        value.backward()
    synchronize()
    return value, time.perf_counter() - start


def _watch_gpu_memory() -> Callable[[], int | None]:
    """Sees torch's allocator only, so not CuPy's pool."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return lambda: torch.cuda.max_memory_allocated() - before


def _watch_cpu_memory() -> Callable[[], int | None]:
    """Linux's resident memory, which unlike torch's profiler sees NumPy arrays and the kernels' scratch."""
    native.empty_cache()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # Otherwise the call reuses freed pages unseen.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = _proc_bytes("self/status", "VmRSS")
        return lambda: max(0, _proc_bytes("self/status", "VmHWM") - before)
    return lambda: None


def _proc_bytes(file: str, field: str) -> int:
    path = Path("/proc", file)
    match = re.search(rf"{field}:\s+(\d+) kB", path.read_text()) if path.exists() else None
    return int(match[1]) * 1024 if match else 0
