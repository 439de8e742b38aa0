"""The install says which GPUs its nvcc cannot build for."""

import pytest
import toolchain

NVCC_12, NVCC_13 = "sm_50\nsm_52\nsm_60\nsm_61\nsm_70\nsm_75\nsm_80\nsm_90\n", "sm_75\nsm_80\nsm_90\nsm_100\nsm_120\n"


@pytest.fixture
def architectures(monkeypatch):
    def architectures(nvcc, visible="", asked=""):
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
        monkeypatch.setattr(toolchain, "output_of", lambda program, *_: nvcc if program == "nvcc" else visible)
        return " ".join(toolchain.cuda_architectures("nvcc"))

    return architectures


@pytest.mark.parametrize(
    ("gpus", "message", "built"),
    [
        ({"visible": "7.0\n7.0\n"}, "has a GPU of 7.0", "7.0+PTX"),
        ({"visible": "9.0\n6.1\n"}, "has a GPU of 6.1", "6.1+PTX 9.0+PTX"),
        ({"asked": "7.0+PTX;8.0"}, "asks for 7.0", "7.0+PTX 8.0"),
        ({"asked": "Pascal"}, "asks for 6.0 and 6.1", "6.0 6.1+PTX"),
    ],
)
def test_volta_and_pascal_need_cuda_12(gpus, message, built, architectures):
    with pytest.raises(SystemExit, match=rf"7\.5 and later.*{message}\. .*CUDA 12"):
        architectures(NVCC_13, **gpus)
    assert architectures(NVCC_12, **gpus) == built


def test_an_old_gpu_may_be_left_out(architectures):
    assert architectures(NVCC_13, visible="6.1\n9.0\n", asked="9.0") == "9.0"


@pytest.mark.parametrize("visible", ["", "[N/A]\n", "12.0\n"])
def test_unknown_and_newer_gpus_get_the_portable_list(visible, architectures):
    assert architectures(NVCC_12, visible) == toolchain.PORTABLE_ARCHITECTURES
