"""The compiled parts. They are top-level modules, so that a checkout's geoskel_ops/ can find the installed ones."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent / "tools"))
import kernel_build
from toolchain import find_torch

torch = find_torch()
cuda, cuda_note = kernel_build.cuda_library(torch) if torch else (None, "")
libraries = {library.name: library for library in (cuda, *kernel_build.cpu_libraries()) if library}


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        if torch is None:
            raise SystemExit("geoskel_ops is built against torch 2.10 or newer. Install it first.")
        self.folder = Path(self.build_temp).resolve() / "kernels"
        self.folder.mkdir(parents=True, exist_ok=True)
        record = self.folder / "record.cpp"
        kernel_build.write_build_record(record, torch, cuda_note)
        try:
            kernel_build.build(
                [replace(each, extra_sources=[record]) for each in libraries.values()], torch, self.folder
            )
        except subprocess.CalledProcessError:
            advice = " If nvcc failed, set CXX to a compiler that it supports, or GEOSKEL_CUDA=0." if cuda else ""
            raise SystemExit(f"The kernels did not compile; the compiler's message is above.{advice}") from None
        # An earlier build's library would otherwise be packed with this one.
        for stale in Path(self.build_lib).glob("_geoskel_cuda.*"):
            stale.unlink()
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        if extension.name not in libraries:
            super().build_extension(extension)
            return
        destination = Path(self.get_ext_fullpath(extension.name))
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.folder / f"{extension.name}.so", destination)


matcher = Pybind11Extension(
    "_geoskel_matching",
    sorted(map(str, Path("csrc/matching").glob("*.cpp"))),
    depends=sorted(map(str, Path("csrc/matching").glob("*.h"))),
    cxx_std=17,
    extra_compile_args=["-O3"],
)
setup(
    ext_modules=[*(Extension(name, [], py_limited_api=True) for name in libraries), matcher],
    cmdclass={"build_ext": BuildKernels},
)
