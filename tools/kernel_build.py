"""Compiles csrc/ with ninja into one library for each back end, against LibTorch's stable ABI."""

import json
import os
import platform
import runpy
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolchain import Torch, cuda_architectures, find_nvcc, gencode_flags, host_compiler, output_of

ROOT = Path(__file__).resolve().parent.parent
STABLE_ABI = "-DTORCH_TARGET_VERSION=0x020a000000000000"
HOST_FLAGS = ["-fPIC", "-fvisibility=hidden"]
CPU_FLAGS = [
    "-x",
    "c++",
    "-fno-tree-vectorize",
    "-fno-math-errno",
    "-ffp-contract=fast",
    "-fno-strict-aliasing",
    "-Wno-psabi",
]
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
X86_INSTRUCTION_SETS = {"avx2": AVX2, "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]}


@dataclass(frozen=True)
class Library:
    name: str
    compile_float32: list[str]  # commands, less their files
    compile_float64: list[str]
    link: list[str]
    binding_flags: list[str]
    libraries: list[str] = field(default_factory=lambda: ["-ltorch_cpu"])
    extra_sources: list[Path] = field(default_factory=list)
    precompiles_headers: bool = True  # Reading them would take longer than most ops do.


def cpu_libraries() -> list[Library]:
    """One library for each instruction set; the package loads the best that the processor has."""
    instruction_sets: dict[str, list[str]] = {"default": []}
    if platform.machine() in ("x86_64", "AMD64"):
        instruction_sets |= X86_INSTRUCTION_SETS
    host = host_compiler()
    # Kernels rely on being inlined whole, and Clang's `flatten`, unlike GCC's, goes only one call deep.
    inlining = ["-mllvm", "-inline-threshold=5000"] if "clang" in output_of(*host, "--version") else []
    command = [*host, *HOST_FLAGS, *CPU_FLAGS, *inlining]
    # float64 is for checking, so all share one lightly optimised build. x86 hardly ever falls back on the default.
    return [
        Library(
            f"_geoskel_cpu_{name}",
            [*command, *flags, "-O3" if flags or len(instruction_sets) == 1 else "-O1"],
            [*command, "-O1"],
            host,
            ["-DGEOSKEL_OPS=geoskel"],
        )
        for name, flags in instruction_sets.items()
    ]


def cuda_library(torch: Torch) -> tuple[Library | None, str]:
    """The CUDA library if it can be built, and what `geoskel info` should say of it."""
    if os.environ.get("GEOSKEL_CUDA") == "0":
        return None, "not built, because GEOSKEL_CUDA=0"
    if not torch.has_cuda:
        return None, f"not built, because torch {torch.version} has no CUDA support"
    if not (nvcc := find_nvcc()):
        return None, "not built, because nvcc was not found"
    architectures = cuda_architectures(nvcc)
    command = [nvcc, *(["-ccbin", host_compiler()[-1]] if "CXX" in os.environ else []), *gencode_flags(architectures)]
    # -O is for the host's side, which only fills in arguments.
    flags = ["-O1", "--expt-relaxed-constexpr", "-ftz=true", f"-Xcompiler={','.join(HOST_FLAGS)}"]
    library = Library(
        "_geoskel_cuda",
        [*command, *flags, "-lineinfo"],
        [*command, *flags],
        [*command, "-cudart=static"],
        ["-DGEOSKEL_OPS=geoskel", "-DUSE_CUDA"],
        ["-ltorch_cpu", "-ltorch_cuda"],
        precompiles_headers=False,  # nvcc cannot.
    )
    return library, f"built for {' '.join(architectures)}"


def write_build_record(path: Path, torch: Torch, cuda_note: str) -> None:
    """A source file that lets the package ask a library how it was built."""
    fingerprint = runpy.run_path(str(ROOT / "geoskel_ops" / "fingerprint.py"))["fingerprint"]
    record = json.dumps({"sources": fingerprint(ROOT / "csrc"), "torch": torch.version, "cuda": cuda_note})
    exported = 'extern "C" __attribute__((visibility("default")))'
    text = f'{exported} const char* geoskel_build() {{ return R"json({record})json"; }}\n'
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def build(libraries: Sequence[Library], torch: Torch, folder: Path, sources: Path = ROOT / "csrc") -> None:
    """Leaves `<name>.so` in `folder` for each library, compiling only what has changed."""
    steps: dict[tuple[str, ...], str] = {}  # libraries share the objects whose commands are equal
    lines = ["rule run", "  command = $line", "  description = $out"]

    def escaped(path: object) -> str:
        return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")

    def add(output: str, inputs: Sequence[object], command: Sequence[str]) -> None:
        lines.append(f"build {output}: run {' '.join(map(escaped, inputs))}")
        lines.append(f"  line = {shlex.join([*command, '-o', output]).replace('$', '$$')}")

    def compiled(name: str, source: Path, command: Sequence[str], *needs: str) -> str:
        key = (*command, "-std=c++17", f"-I{sources}", "-c", str(source))
        if key not in steps:
            steps[key] = name
            add(name, [source, *needs], [*key, "-MD", "-MF", f"{name}.d"])
            lines.append(f"  depfile = {name}.d")
        return steps[key]

    def kernels(name: str, command: Sequence[str], files: Sequence[Path], precompiles: bool) -> list[str]:
        needs = []
        if precompiles:
            header = sources / "backend" / "system_headers.h"
            needs = [compiled(f"{name}.h.gch", header, [*command, "-x", "c++-header", "-w"])]
            (folder / needs[0]).with_suffix("").open("a").close()  # must exist, and keep its time
            command = [*command, "-include", needs[0].removesuffix(".gch")]
        return [compiled(f"{name}_{file.stem}.o", file, command, *needs) for file in files]

    folder.mkdir(parents=True, exist_ok=True)
    for library in libraries:
        bind = [
            *host_compiler(),
            *HOST_FLAGS,
            "-O2",
            STABLE_ABI,
            f"-I{torch.folder / 'include'}",
            *library.binding_flags,
        ]
        files = [*sorted(sources.rglob("*.cu")), *sorted(sources.glob("bindings/*.cpp")), *library.extra_sources]
        ops = [file for file in files if file.suffix == ".cu"]
        float64 = [*library.compile_float64, "-DGEOSKEL_FLOAT64"]
        objects = [
            *kernels(library.name, library.compile_float32, ops, library.precompiles_headers),
            *kernels(f"{library.name}_float64", float64, ops, library.precompiles_headers),
            *(compiled(f"{library.name}_{file.stem}.o", file, bind) for file in files if file not in ops),
        ]
        add(
            f"{library.name}.so",
            objects,
            [*library.link, "-shared", *objects, f"-L{torch.folder / 'lib'}", *library.libraries],
        )

    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    jobs = ["-j", os.environ["MAX_JOBS"]] if "MAX_JOBS" in os.environ else []
    subprocess.run(["ninja", "-C", str(folder), *jobs], check=True)
