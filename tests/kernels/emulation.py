"""Builds the CUDA kernels for the emulator in tests/emulator, and loads them beside the real ops."""

import ctypes
import fcntl
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import kernel_build
import torch
from toolchain import Torch, host_compiler

EMULATOR = Path(__file__).parent.parent / "emulator"
SOURCES = kernel_build.ROOT / "csrc"
FOLDER = kernel_build.ROOT / "build" / "emulated"
WRAPPED = ("aoti_torch_empty_strided", "aoti_torch_get_data_ptr", "aoti_torch_delete_tensor_object")
IS_SUPPORTED = sys.platform == "linux"
NAMESPACE = "geoskel_emulated"


def load(namespace=NAMESPACE, sources=SOURCES, optimisation="-O1"):
    """Returns ops like `geoskel_ops.native.ops` that take CPU tensors through the CUDA kernels."""
    flags = ["-x", "c++", optimisation, "-fsanitize=thread", "-fno-strict-aliasing", "-Wno-unknown-pragmas"]
    command = [*host_compiler(), *kernel_build.HOST_FLAGS, *flags, f"-I{EMULATOR}", "-D__CUDACC__"]
    library = kernel_build.Library(
        namespace,
        command,
        command,
        [*host_compiler(), "-Wl,-z,defs", *(f"-Wl,--wrap={name}" for name in WRAPPED)],
        [f"-DGEOSKEL_OPS={namespace}", "-DGEOSKEL_SEPARATE_BUFFERS"],
        extra_sources=[*sorted(EMULATOR.glob("*.cpp")), EMULATOR / "probes.cu"],
    )
    folder = FOLDER / namespace
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:  # pytest's workers share the folder
        fcntl.flock(lock, fcntl.LOCK_EX)
        kernel_build.build([library], Torch(Path(torch.__file__).parent, torch.__version__), folder, sources)
    ctypes.CDLL(str(folder / f"{namespace}.so"))
    return getattr(torch.ops, namespace)


def _library():
    return ctypes.CDLL(str(FOLDER / NAMESPACE / f"{NAMESPACE}.so"))


@contextmanager
def launches(runs_kernels=True):
    """Gives a list that, afterwards, has each launch's kernels and whether it stored anything."""
    library, found = _library(), []
    library.emulator_end_log.restype = ctypes.c_char_p
    library.emulator_start_log(runs_kernels)
    try:
        yield found
    finally:
        for line in library.emulator_end_log().decode().splitlines():
            found.append((set(re.findall(r"float\d+::(\w+)", line)), not line.startswith("0 ")))


def probe(name, *arguments):
    """Calls a function of probes.cu, whose kernels may then touch these tensors."""
    library = _library()

    def passed(value):
        if not isinstance(value, torch.Tensor):
            return ctypes.c_double(value) if isinstance(value, float) else value
        library.emulator_watch(address := ctypes.c_void_p(value.data_ptr()), ctypes.c_size_t(value.nbytes))
        return address

    getattr(library, f"probe_{name}")(*map(passed, arguments))
    library.emulator_forget()
