"""Which kernels are built and loaded, and what a user is told when they are not."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import kernel_build
import pytest
import toolchain
import torch

from geoskel_ops import native

ROOT = Path(__file__).parent.parent.parent


def python(*arguments, cwd=ROOT, **environment):
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several instruction sets")
@pytest.mark.parametrize("instruction_set", ["default", "avx2"])
def test_other_instruction_sets(instruction_set):
    if torch.backends.cpu.get_cpu_capability().lower() in ("default", instruction_set):
        pytest.skip("already tested, or beyond this processor")
    files = [f"test_{name}.py" for name in ("against_references", "distance_transform", "soft_minimum", "thin")]
    slow = "large_maps or error_bound or many_levels or single_pixels or any_case or any_mask or clusters_in_volumes"
    chosen = f"cpu and not ({slow})"
    code = (
        "import sys, pytest; from geoskel_ops import native;"
        f"assert '_cpu_{instruction_set}' in native.describe(); sys.exit(pytest.main(sys.argv[1:]))"
    )
    paths = [str(Path(__file__).with_name(name)) for name in files]
    result = python(
        "-c", code, "-qx", "-p", "no:cacheprovider", "-k", chosen, *paths, ATEN_CPU_CAPABILITY=instruction_set
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_import_elsewhere_loads_nothing_heavier_than_torch(tmp_path):
    code = (
        "import sys, geoskel_ops;"
        "assert not {'scipy', 'PIL', 'matplotlib'} & set(sys.modules);"
        "assert geoskel_ops.metrics.f1_score"
    )
    result = python("-c", code, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_stale_kernels_are_noticed(tmp_path):
    for folder in ("geoskel_ops", "csrc"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with (tmp_path / "csrc" / "kernels.h").open("a") as source:
        source.write("// changed\n")
    assert "built from other sources" in python("-c", "import geoskel_ops", cwd=tmp_path).stderr


def test_a_cuda_tensor_without_kernels_says_how_to_rebuild(monkeypatch):
    monkeypatch.setattr(native, "_cuda_problem", "not built, because nvcc was not found")
    with pytest.raises(RuntimeError, match=r"nvcc was not found.*pip install"):
        native.has_kernels(SimpleNamespace(is_cuda=True))


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("8.6", ["arch=compute_86,code=sm_86"]),
        ("7.5;9.0a", ["arch=compute_75,code=sm_75", "arch=compute_90a,code=sm_90a"]),
        ("Hopper", ["arch=compute_90,code=sm_90", "arch=compute_90,code=compute_90"]),
        ("12.0+PTX", ["arch=compute_120,code=sm_120", "arch=compute_120,code=compute_120"]),
    ],
)
def test_torch_cuda_arch_list_is_honoured(asked, expected, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
    assert toolchain.gencode_flags(toolchain.cuda_architectures("nvcc")) == [f"-gencode={flag}" for flag in expected]


def test_no_cuda_library_without_nvcc(monkeypatch):
    monkeypatch.delenv("GEOSKEL_CUDA", raising=False)
    monkeypatch.setattr(kernel_build, "find_nvcc", lambda: None)
    assert kernel_build.cuda_library(SimpleNamespace(has_cuda=True)) == (None, "not built, because nvcc was not found")
