"""Long runs, the largest inputs and too little memory. Run with `pytest -m stress`."""

import math
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from cases import HAUSDORFF, LOSSES, blobs, each_loss, function, value_and_gradient

from geoskel_ops import distance_transform, native, thin

pytestmark = [pytest.mark.stress, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

VIRTUAL, RESIDENT = 0, 1


def process_bytes(kind):
    return int(Path("/proc/self/statm").read_text().split()[kind]) * resource.getpagesize()


def zeros(shape, dtype, device):
    """On the CPU, NumPy's zeros take no memory until they are written."""
    unwritten = torch.from_numpy(np.zeros(shape, dtype))
    return unwritten if device == "cpu" else torch.zeros_like(unwritten, device=device)


@contextmanager
def skipping_on_a_small_gpu():
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("CUDA out of memory."):
            raise
        torch.cuda.synchronize()  # An earlier kernel's fault must fail the test, and not pass for a shortage.
        pytest.skip("this GPU is too small")


@contextmanager
def memory_cap(spare, device):
    native.empty_cache()
    if device == "cuda":
        torch.cuda.empty_cache()
        total = torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare) / total)
    else:
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (process_bytes(VIRTUAL) + spare, limits[1]))
    try:
        yield
    finally:
        if device == "cuda":
            torch.cuda.set_per_process_memory_fraction(1.0)
        else:
            resource.setrlimit(resource.RLIMIT_AS, limits)


def test_memory_does_not_grow_in_ten_thousand_steps(real_device):
    """Every tensor is new and the shapes vary, so that a kept reference or an unbounded cache would show."""
    input, target = torch.rand(2, 2, 40, 50, device=real_device), blobs(2, 2, 40, 50, share=0.03).to(real_device)
    losses, used = list(LOSSES), []
    for step in range(10_000):
        some, wanted = (each[:, :, : 20 + step % 21].clone() for each in (input, target))
        points, spacing = list(30 * input[:, :, :5, :2].flatten(0, 1)), input[:, 0, 0, :2] + 1
        value_and_gradient(function(losses[step % len(losses)]), some, wanted, ~wanted[:, 1], weight=[1, 2])
        value_and_gradient(function("whd"), some, points, spacing=spacing)
        distance_transform(thin(wanted), spacing=spacing, return_indices=True)
        if real_device == "cpu":
            with pytest.raises(ValueError, match="activation"):
                function("gwc")(some + 1, wanted)
        if step in (1_000, 9_999):
            used.append(process_bytes(RESIDENT) + torch.cuda.memory_allocated())
    assert used[1] - used[0] < 2**21  # one lost input a step would be 200 MB


PAST_INT32 = (2050, 1024, 1024)


def as_last_map(map):
    batch = zeros(PAST_INT32, map.cpu().numpy().dtype, map.device)
    batch[-1] = map
    return batch


@pytest.mark.parametrize("op", [distance_transform, thin])
@skipping_on_a_small_gpu()
def test_mask_ops_past_two_billion_elements(op, real_device):
    mask = blobs(*PAST_INT32[1:]).to(real_device)
    assert torch.equal(op(as_last_map(mask))[-1], op(mask))


@each_loss
@skipping_on_a_small_gpu()
def test_losses_past_two_billion_elements(loss, real_device):
    if loss in ("hausdorff-dt", "cldice") and real_device == "cpu":
        pytest.skip("its two float maps and its labels would take 22 GB")
    input = torch.rand(PAST_INT32[1:], device=real_device) ** 6
    target = torch.rand(PAST_INT32[1:], device=real_device) < 0.001
    # The gradient is left out where it would not fit, beside distances on the CPU or lists on a GPU.
    has_room = loss == "ppl" or (loss in HAUSDORFF and real_device == "cpu")
    batch = as_last_map(input).requires_grad_(has_room)
    value = function(loss)(batch, as_last_map(target), reduction="none")[-1]
    expected = function(loss)(input.requires_grad_(), target)
    assert value == expected
    if has_room:
        assert torch.equal(torch.autograd.grad(value, batch)[0][-1], torch.autograd.grad(expected, input)[0])


@pytest.mark.parametrize("loss", ["whd", "whd-q1", "whd-qinf"])
@pytest.mark.parametrize("sides", [(2**14, 2**14), (2**8, 2**20), (2**10, 2**9, 2**9)], ids=str)
@skipping_on_a_small_gpu()
def test_the_largest_map(loss, sides, real_device):
    """One bright pixel and one target in opposite corners: each term is the distance between them, or the diagonal."""
    input, target = zeros((1, 1, *sides), np.float32, real_device), zeros((1, 1, *sides), bool, real_device)
    input.view(-1)[0] = target.view(-1)[-1] = 1
    value, gradient = value_and_gradient(function(loss), input, target)
    across = math.hypot(*(side - 1 for side in sides))
    assert value.item() == pytest.approx(across + (math.hypot(*sides) if loss == "whd-q1" else across), rel=1e-5)
    assert gradient.isfinite().all()


@each_loss
def test_running_out_of_memory_says_so_and_harms_nothing(loss, real_device):
    small = torch.rand(2, 300, 300, device=real_device), blobs(2, 300, 300, share=0.01).to(real_device)
    large = zeros((256, 1024, 1024), np.float32, real_device), zeros((256, 1024, 1024), bool, real_device)
    before = value_and_gradient(function(loss), *small)
    # Room for the gradient, so that the failure comes from within the kernels' own workspace.
    shortage = rf"^{real_device.upper()} out of memory\."
    with memory_cap(2**30 + 2**27, real_device), pytest.raises(RuntimeError, match=shortage):
        value_and_gradient(function(loss), *large)
    assert all(map(torch.equal, value_and_gradient(function(loss), *small), before, strict=True))
