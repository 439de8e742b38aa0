"""Each launch costs the host microseconds, so each op has a budget. The emulator counts them without running them."""

import emulation
import pytest
import torch
from cases import function

from geoskel_ops import distance_transform, thin

# For forward and backward on a mask: at 256 x 256, at 1024 x 1024, and at 128 x 128 x 128.
BUDGETS = {
    "whd": (8, 8, 9),
    "whd-qinf": (8, 8, 9),
    "whd-q1": (14, 18, 14),
    "whd-q9": (14, 18, 14),
    "gwc": (5, 5, 6),
    "ppl": (3, 3, 3),
    "geoskeleton": (10, 10, 11),
    "boundary": (5, 5, 6),
    "hausdorff-dt": (8, 8, 10),
    "cldice": (7, 7, 11),
    "recall": (8, 12, 56),
}
SHAPES = [(2, 2, 256, 256), (1, 1, 1024, 1024), (1, 1, 128, 128, 128)]

pytestmark = pytest.mark.usefixtures("emulating")


def count(loss, shape, target=None, mask=None, **options):
    input = torch.rand(shape, requires_grad=True)
    target = input.detach() < 0.01 if target is None else target
    with emulation.launches(runs_kernels=False) as launches:
        function(loss)(input, target, mask, **options).backward()
    return len(launches)


@pytest.mark.parametrize("loss", BUDGETS)
def test_emulated_losses(loss):
    assert tuple(count(loss, shape) for shape in SHAPES) == BUDGETS[loss]


@pytest.mark.parametrize("loss", BUDGETS)
def test_emulated_masks_and_checks_are_free_and_softmax_is_one_more(loss):
    shape, budget = SHAPES[0], BUDGETS[loss][0]
    assert count(loss, shape, torch.zeros(shape), torch.ones(shape), activation="sigmoid") == budget
    assert count(loss, shape, torch.zeros(2, 256, 256), activation="softmax") == budget + 1


def test_emulated_cldice_takes_three_rounds_a_launch():
    assert [count("cldice", shape, iter_=3) for shape in SHAPES] == [9, 9, 13]
    assert count("cldice", SHAPES[0], iter_=10) == 13


@pytest.mark.parametrize(("loss", "budgets"), [("whd", (7, 8, 11)), ("whd-q1", (8, 14, 17))])
def test_emulated_point_lists(loss, budgets):
    assert tuple(count(loss, SHAPES[0], [torch.zeros(size, 2)] * 4) for size in (8, 100, 1000)) == budgets


@pytest.mark.parametrize(
    ("op", "shape", "budget"),
    [*zip([distance_transform] * 3, SHAPES, (3, 3, 4), strict=True), *zip([thin] * 3, SHAPES, (4, 8, 52), strict=True)],
)
def test_emulated_mask_ops(op, shape, budget):
    with emulation.launches(runs_kernels=False) as launches:
        op(torch.zeros(shape))
    assert len(launches) == budget
