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
    except (OSError, subprocess.CalledProcessError):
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
    """TORCH_CUDA_ARCH_LIST if it is set, or else the visible GPUs, or else a list that runs anywhere."""
    if asked := os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").replace(",", " ").split():
        return " ".join(NAMED_ARCHITECTURES.get(name, name) for name in asked).split()
    known = output_of(nvcc, "--list-gpu-code").split()
    visible = set(output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split())
    if visible and all(f"sm_{name.replace('.', '')}" in known for name in visible):
        return [f"{name}+PTX" for name in sorted(visible)]
    return PORTABLE_ARCHITECTURES.split()


def gencode_flags(architectures: list[str]) -> list[str]:
    flags = []
    for name in architectures:
        if not (match := re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", name)):
            raise SystemExit(f"TORCH_CUDA_ARCH_LIST has {name!r}; expected entries such as 8.6 or 9.0+PTX.")
        number = match[1] + match[2]
        flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if match[3]:
            flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return flags
