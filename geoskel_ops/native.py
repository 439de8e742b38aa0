"""Loads the compiled kernels, and decides where a tensor is computed."""

import ctypes
import importlib.metadata
import importlib.util
import json
import re
from pathlib import Path

import torch

from geoskel_ops.fingerprint import fingerprint
from geoskel_ops.wording import counted

_REBUILD = "`pip install --force-reinstall --no-deps --no-cache-dir .` in the geoskel_ops checkout"


def _find(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    return spec.origin if spec else None


def _load(path: str) -> dict[str, str]:
    """Registers a library's ops, and returns how it was built."""
    describe_build = ctypes.CDLL(path).geoskel_build
    describe_build.restype = ctypes.c_char_p
    record: dict[str, str] = json.loads(describe_build())
    return record


def _load_cpu() -> tuple[str, dict[str, str]]:
    instruction_set = torch.backends.cpu.get_cpu_capability().lower()
    path = _find(f"_geoskel_cpu_{instruction_set}") or _find("_geoskel_cpu_default")
    if path is None:
        raise ImportError("geoskel_ops' kernels are not built. Run `pip install .` in its checkout.")
    record = _load(path)
    sources = Path(__file__).parent.parent / "csrc"
    if (sources / "kernels.h").exists() and fingerprint(sources) != record["sources"]:
        raise ImportError(f"{path} was built from other sources than those in {sources}. Run {_REBUILD}.")
    return path, record


def _load_cuda() -> str | None:
    """Returns why the CUDA kernels cannot be used, if they cannot."""
    path = _find("_geoskel_cuda")
    if path is None or _build["cuda"].startswith("not built"):
        return _build["cuda"]
    if torch.version.cuda is None:
        return f"not loaded, because torch {torch.__version__} has no CUDA support"
    try:
        _load(path)
    except OSError as error:
        return f"not loaded: {error}"
    return None


_cpu_path, _build = _load_cpu()
_cuda_problem = _load_cuda()

ops = torch.ops.geoskel


def has_kernels(tensor: torch.Tensor) -> bool:
    """False on a device, such as Apple's, whose tensors take a trip through the CPU kernels."""
    if not tensor.is_cuda:
        return tensor.is_cpu or tensor.is_meta
    if _cuda_problem is not None and torch.version.hip is None:
        raise RuntimeError(
            f"geoskel_ops was given a CUDA tensor, but its CUDA kernels were {_cuda_problem}. With a CUDA build of "
            f"torch installed and the CUDA toolkit's nvcc on PATH, rebuild them: run {_REBUILD}."
        )
    return _cuda_problem is None


def raise_if_bad_input(error: RuntimeError) -> None:
    """The kernels throw std::invalid_argument, which torch 2.16 no longer turns into a ValueError."""
    if re.search(r"\(sample \d+, channel \d+\)$", str(error), re.MULTILINE):
        raise ValueError(str(error)) from None


def empty_cache() -> None:
    """Frees the CPU workspace, at most 64 MiB, that the kernels keep for this thread's next call."""
    ctypes.CDLL(_cpu_path).geoskel_empty_cache()


def describe() -> str:
    """What was built and loaded, as `geoskel info` prints it."""
    gpus = [
        "{} ({}.{})".format(torch.cuda.get_device_name(index), *torch.cuda.get_device_capability(index))
        for index in range(torch.cuda.device_count())
    ]
    rows = {
        "geoskel_ops": f"{importlib.metadata.version('geoskel_ops')} in {Path(__file__).parent}",
        "torch": f"{torch.__version__}; built against {_build['torch']}",
        "CPU kernels": f"{_cpu_path}, on {counted(torch.get_num_threads(), 'thread')}",
        "CUDA kernels": _cuda_problem or f"loaded; {_build['cuda']}",
        "GPUs": ", ".join(gpus) or "none visible",
    }
    return "\n".join(f"{name:<14}{value}" for name, value in rows.items())
