"""Finds what the kernels are built with: torch's headers, the host compiler and nvcc."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

OLDEST_TORCH = (2, 10)
# Each binary also serves the later minor versions of its generation, and PTX serves any later GPU.
PORTABLE_ARCHITECTURES = "7.5 8.0 9.0+PTX"
NAMED_ARCHITECTURES = {
    "Maxwell": "5.0 5.2+PTX",
    "Pascal": "6.0 6.1+PTX",
    "Volta": "7.0+PTX",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 12.0+PTX",
}


@dataclass(frozen=True)
class Torch:
    folder: Path
    version: str

    @property
    def has_cuda(self) -> bool:
        return (self.folder / "lib" / "libtorch_cuda.so").exists()


def output_of(*command: str) -> str:
    """What a command prints, or nothing if it is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        return ""


def _candidate_pythons() -> list[tuple[str, ...]]:
    # pip hides the environment's packages through PYTHONPATH, which -E ignores.
    pythons: list[tuple[str, ...]] = [(sys.executable,), (sys.executable, "-E")]
    # uv builds in an environment of its own, and puts it on PATH ahead of the active one.
    settings = Path(sys.prefix, "pyvenv.cfg")
    if settings.exists() and "\nuv = " in settings.read_text():
        for folder in map(Path, os.get_exec_path()):
            is_environment = (folder.parent / "pyvenv.cfg").exists() or (folder.parent / "conda-meta").exists()
            if is_environment and folder.parent.resolve() != Path(sys.prefix).resolve():
                return [*pythons, (str(folder / "python"), "-E")]
    return pythons


def find_torch() -> Torch | None:
    """The build environment's torch, or else that of the environment being installed into."""
    locate = "import importlib.util as u; print(u.find_spec('torch').origin)"
    for python in _candidate_pythons():
        if origin := output_of(*python, "-c", locate).strip():
            folder = Path(origin).parent
            version = re.findall(r"__version__ = '(.+)'", (folder / "version.py").read_text())[0]
            if tuple(int(part) for part in version.split(".")[:2]) >= OLDEST_TORCH:
                return Torch(folder, version)
    return None


def host_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "c++"))
    if not shutil.which(command[0]):
        raise SystemExit(f"geoskel_ops needs a C++17 compiler, GCC or Clang, but {command[0]!r} was not found.")
    return command


def find_nvcc() -> str | None:
    homes = [os.environ[name] for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    candidates = [*(f"{home}/bin/nvcc" for home in homes), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, candidates)), None)


def cuda_architectures(nvcc: str) -> list[str]:
    """TORCH_CUDA_ARCH_LIST if it is set, or else the visible GPUs, or else a list that runs on Turing and later."""
    known = [int(number) for number in re.findall(r"sm_(\d+)", output_of(nvcc, "--list-gpu-code"))]
    if names := os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").replace(",", " ").split():
        asked = " ".join(NAMED_ARCHITECTURES.get(name, name) for name in names).split()
        _refuse_too_old(asked, known, nvcc, "TORCH_CUDA_ARCH_LIST asks for")
        return asked
    listed = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    visible = sorted(set(re.findall(r"^\d+\.\d$", listed, re.MULTILINE)))
    _refuse_too_old(visible, known, nvcc, "this machine has a GPU of")
    if visible and all(int(_parse(name)[0]) in known for name in visible):
        return [f"{name}+PTX" for name in visible]
    return PORTABLE_ARCHITECTURES.split()


def _parse(architecture: str) -> tuple[str, str, str]:
    """The number as nvcc writes it, its letter, and "+PTX"; the last two may be empty."""
    if not (match := re.fullmatch(r"(\d+)\.(\d)([af]?)((?:\+PTX)?)", architecture)):
        raise SystemExit(f"TORCH_CUDA_ARCH_LIST has {architecture!r}; expected entries such as 8.6 or 9.0+PTX.")
    return match[1] + match[2], match[3], match[4]


def _refuse_too_old(architectures: list[str], known: list[int], nvcc: str, source: str) -> None:
    """It stops the install, because pip hides the warnings of one that succeeds."""
    oldest = min(known, default=0)
    if too_old := [name.removesuffix("+PTX") for name in architectures if int(_parse(name)[0]) < oldest]:
        raise SystemExit(
            f"{nvcc} builds for compute capability {oldest / 10} and later, but {source} {' and '.join(too_old)}. "
            "CUDA 13 dropped Volta (V100), Pascal and Maxwell: for those, set CUDA_HOME to a CUDA 12 toolkit. "
            "Otherwise set TORCH_CUDA_ARCH_LIST to newer GPUs alone, or GEOSKEL_CUDA=0 for the CPU alone."
        )


def gencode_flags(architectures: list[str]) -> list[str]:
    flags = []
    for number, letter, ptx in map(_parse, architectures):
        targets = ("sm", "compute") if ptx else ("sm",)
        flags += [f"-gencode=arch=compute_{number}{letter},code={target}_{number}{letter}" for target in targets]
    return flags
