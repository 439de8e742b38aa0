"""Where and how a run computes: the device, the precision, compilation and the other processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from geoskel_ops.wording import counted

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    compile: bool = False
    rank: int = 0
    processes: int = 1
    distributed: bool = False  # Even one process may be, to try the path that several take.

    @classmethod
    def choose(cls, device: str | None = None, precision: str | None = None, compile: bool | None = None) -> Runtime:
        """The fastest choice for whatever is None."""
        chosen = _choose_device(device)
        if compile is None:
            has_triton = chosen.type == "cuda" and find_spec("triton") is not None
            compile = has_triton and torch.cuda.get_device_capability(chosen) >= (8, 0)
        rank, processes = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        return cls(chosen, precision or _fastest_precision(chosen), compile, rank, processes, dist.is_initialized())

    def __str__(self) -> str:
        threads = counted(torch.get_num_threads(), "thread")
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else f"CPU ({threads})"
        return f"{self.processes} x {name}, {self.precision}{', compiled' if self.compile else ''}"

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, PRECISIONS[self.precision], self.precision != "float32")

    def place(self, model: nn.Module) -> None:
        model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def total(self, values: Tensor) -> Tensor:
        if self.distributed:
            dist.all_reduce(values)
        return values

    def from_main(self, value: Any) -> Any:
        box = [value]
        if self.distributed:
            dist.broadcast_object_list(box)
        return box[0]


@contextmanager
def one_thread() -> Iterator[None]:
    """For tiny tensors, where threads that wait for each other on a busy machine are many times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if "OMP_NUM_THREADS" in os.environ else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def process_group(device: str | None) -> Iterator[None]:
    """Joins the other processes if WORLD_SIZE is set, as torchrun does."""
    if not (size := os.environ.get("WORLD_SIZE")):
        yield
        return
    backend = "nccl" if _choose_device(device).type == "cuda" else "gloo"
    # A process by itself needs no address to meet at.
    alone: dict[str, Any] = {"store": dist.HashStore(), "rank": 0, "world_size": 1} if int(size) == 1 else {}
    dist.init_process_group(backend, timeout=timedelta(hours=2), **alone)  # They wait while the first evaluates.
    try:
        yield
    except BaseException:
        if alone:  # Leaving a group may wait for others, who know nothing of the error.
            dist.destroy_process_group()
        raise
    dist.destroy_process_group()


def _choose_device(name: str | None) -> torch.device:
    kind, _, number = (name or ("cuda" if torch.cuda.is_available() else "cpu")).partition(":")
    number = number or os.environ.get("LOCAL_RANK", "0")
    if kind not in ("cpu", "cuda") or not number.isdecimal():
        raise ValueError(f"--device must be cpu, cuda or cuda:N, not {name}")
    if kind == "cpu":
        return torch.device("cpu")
    if int(number) >= torch.cuda.device_count():
        raise ValueError(f"there is no cuda:{number}: PyTorch sees {counted(torch.cuda.device_count(), 'GPU')}")
    torch.cuda.set_device(int(number))
    return torch.device("cuda", int(number))


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    # Without its own instructions, bfloat16 is several times slower than float32.
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # Older PyTorch cannot say.
    native = torch.backends.cpu.get_cpu_capability() == "AVX512" and capabilities.get("avx512_bf16")
    return "bfloat16" if native else "float32"
