"""Builds the CUDA kernels for the emulator in tests/emulator, and loads them beside the real ops."""

import ctypes
import fcntl
import sys
from pathlib import Path

import kernel_build
import torch
from toolchain import Torch, host_compiler

EMULATOR = Path(__file__).parent.parent / "emulator"
SOURCES = kernel_build.ROOT / "csrc"
FOLDER = kernel_build.ROOT / "build" / "emulated"
WRAPPED = ("aoti_torch_empty_strided", "aoti_torch_get_data_ptr", "aoti_torch_delete_tensor_object")
IS_SUPPORTED = sys.platform == "linux"


def load(namespace, sources=SOURCES):
    """Returns ops like `geoskel_ops.native.ops` that take CPU tensors through the CUDA kernels."""
    flags = ["-x", "c++", "-O1", "-fsanitize=thread", "-fno-strict-aliasing", "-Wno-unknown-pragmas"]
    library = kernel_build.Library(
        namespace,
        [*host_compiler(), *kernel_build.HOST_FLAGS, *flags, f"-I{EMULATOR}", "-include", "cuda_runtime.h"],
        [*host_compiler(), "-Wl,-z,defs", *(f"-Wl,--wrap={name}" for name in WRAPPED)],
        [f"-DGEOSKEL_OPS={namespace}", "-DGEOSKEL_SEPARATE_BUFFERS"],
        extra_sources=sorted(EMULATOR.glob("*.cpp")),
    )
    folder = FOLDER / namespace
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:  # pytest's workers share the folder
        fcntl.flock(lock, fcntl.LOCK_EX)
        kernel_build.build([library], Torch(Path(torch.__file__).parent, torch.__version__), folder, sources)
    ctypes.CDLL(str(folder / f"{namespace}.so"))
    return getattr(torch.ops, namespace)
