import emulation
import pytest
import torch

from geoskel_ops import native

REAL_DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(scope="session")
def emulated_ops():
    if not emulation.IS_SUPPORTED:
        pytest.skip("the CUDA emulator needs Linux")
    return emulation.load()


@pytest.fixture
def emulating(emulated_ops, monkeypatch):
    """For tests that read the emulator's own log, or call its probes."""
    if emulated_ops is not getattr(torch.ops, emulation.NAMESPACE):
        pytest.skip("something else stands in for the emulator")
    monkeypatch.setattr(native, "ops", emulated_ops)


@pytest.fixture(params=[*REAL_DEVICES, "emulated"])
def backend(request, monkeypatch):
    if request.param == "emulated":
        monkeypatch.setattr(native, "ops", request.getfixturevalue("emulated_ops"))
    return request.param


@pytest.fixture
def device(backend):
    """Each device present, and then the CUDA kernels under emulation, which take CPU tensors."""
    return "cpu" if backend == "emulated" else backend


@pytest.fixture(params=REAL_DEVICES)
def real_device(request):
    """For cases too large to emulate, or that test torch's machinery."""
    return request.param


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
