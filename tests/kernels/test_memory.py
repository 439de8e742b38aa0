"""Extra memory is linear in the pixels, whatever the target, and does not grow from step to step."""

import gc
from itertools import product

import emulation
import pytest
import torch
from cases import HAUSDORFF, LOSSES, function
from torch.profiler import ProfilerActivity, profile

from geoskel_ops import native


@pytest.fixture(autouse=True, scope="module")
def _quick_collections():
    """Each collection would otherwise search all that torch has imported."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def peak_and_kept(work, device):
    """Bytes taken from torch's allocator: the most at once, and at the end."""
    gc.collect()  # An earlier test's garbage would count as memory given back.
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        # What was asked for: the allocator may hand out a block that is up to 1 MiB larger.
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        work()
        after = torch.cuda.memory_stats()
        return after["requested_bytes.all.peak"] - before, after["requested_bytes.all.current"] - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    totals = torch.tensor(
        [0, *(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))]
    ).cumsum(0)
    return totals.max().item(), totals[-1].item()


SHAPES = [(1, 1, 200, 200), (1, 1, 48, 48, 48), (600, 1, 8, 8)]
each_case = pytest.mark.parametrize(
    ("loss", "shape"), [*product(LOSSES, SHAPES), *product(HAUSDORFF, [(1, 1, 4, 128, 128)])], ids=str
)


@each_case
def test_at_most_64_bytes_a_pixel(loss, shape, real_device):
    input = torch.rand(shape, device=real_device, requires_grad=True)
    target = torch.rand(shape, device=real_device) < 0.01
    options = {"iter_": 20} if loss == "cldice" else {}

    def step():
        torch.autograd.grad(function(loss)(input, target, **options), input)

    native.empty_cache()
    peak, _ = peak_and_kept(step, real_device)
    _, growth = peak_and_kept(lambda: [step() for _ in range(3)], real_device)
    assert 4 * input.numel() <= peak <= 64 * input.numel()
    assert growth == 0


@each_case
@pytest.mark.usefixtures("emulating")
def test_emulated_cuda_asks_for_no_more(loss, shape):
    with emulation.launches(runs_kernels=False):
        test_at_most_64_bytes_a_pixel(loss, shape, "cpu")
