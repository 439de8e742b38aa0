"""The far-field expansion's error bound, on maps large enough to use it. The first term would hide errors."""

import itertools

import emulation
import pytest
import torch
from cases import blobs, moved, value_and_gradient

from geoskel_ops import functional, reference
from geoskel_ops.arguments import prepare
from geoskel_ops.losses.weighted_hausdorff import check_hausdorff, run_hausdorff


def prediction(kind, target):
    shape, noise = target.shape, torch.rand(target.shape)
    columns = torch.arange(shape[-1]).expand(shape)
    kinds = {
        "untrained": lambda: (0.3 * torch.randn(shape)).sigmoid(),
        "trained": lambda: (torch.randn(shape) - 6 + 10 * target.roll(1, -1) * (noise > 0.3)).sigmoid(),
        "uniform": lambda: noise,
        "zero": lambda: torch.zeros(shape),
        "constant": lambda: torch.full(shape, 0.74),
        "binary": lambda: (noise > 0.99).float(),
        "ramp": lambda: columns / shape[-1],
        # These put the expansion's errors all on one side: at the rim of the background, and in step with the tiles.
        "rim": lambda: (noise > 0.7) * 0.53,
        "low rim": lambda: (noise > 0.8) * 0.24,
        "stripes": lambda: 0.44 + 0.12 * (columns % 16 < 3),
    }
    return kinds[kind]()


KINDS = ["untrained", "trained", "uniform", "zero", "constant", "binary", "ramp", "rim", "low rim", "stripes"]


def second_term(input, target, mask, soft_min, spacing=None, **options):
    """As `weighted_hausdorff_terms` gives it. Among repeated points, the first would take most of these tests' time."""
    call = prepare(input, target, mask, spacing, True, **options)
    return run_hausdorff("weighted_hausdorff_loss", call, soft_min, 0.0, 1.0, *check_hausdorff(4, soft_min, 1e-6))


def expected_second_term(input, target, mask, **options):
    if isinstance(target, list):  # repeats do not change the mean, and would slow the reference
        target = [points.unique(dim=0) for points in target]
    return reference.weighted_hausdorff_terms(input, target, mask, **options)[1]


def check_second_term(device, input, target, mask=None, **options):
    def run(term, on, dtype):
        arguments = (input.to(on, dtype), moved(target, on), None if mask is None else mask.to(on))
        return value_and_gradient(lambda *given: term(*given, **options), *arguments)

    value, gradient = run(second_term, device, torch.float32)
    expected, expected_gradient = run(expected_second_term, "cpu", torch.float64)
    assert value.item() == pytest.approx(expected.item(), rel=1e-5)
    assert (gradient - expected_gradient).norm() <= 1e-4 * expected_gradient.norm()


def few_targets(shape, count=6):
    """Few, so that errors cannot average out."""
    target = torch.zeros(shape, dtype=torch.bool)
    target.view(-1)[torch.randperm(target.numel())[:count]] = True
    return target


def repeated(target):
    """The target's points, each often enough that the map no longer takes the exact sum."""
    return [target.nonzero()[:, -3 if target.dim() == 5 else -2 :].repeat(33 // int(target.sum()) + 1, 1)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("soft_min", [-0.1, -1, -2.5, -9, -20])
@pytest.mark.parametrize(
    ("shape", "spacing"), [((97, 130), None), ((300, 256), (0.6, 1.5)), ((1, 1, 40, 70, 66), (1.2, 1, 1))], ids=str
)
def test_error_bound(kind, soft_min, shape, spacing, real_device):
    target = few_targets(shape, 3)
    check_second_term(real_device, prediction(kind, target), repeated(target), soft_min=soft_min, spacing=spacing)


@pytest.mark.parametrize("kind", ["untrained", "trained", "rim"])
@pytest.mark.parametrize("soft_min", [-1, -9])
@pytest.mark.parametrize("shape", [(1030, 770), (17, 3000), (1, 1, 130, 70, 100)], ids=str)
def test_many_levels(kind, soft_min, shape, real_device):
    target = few_targets(shape, 2)
    check_second_term(real_device, prediction(kind, target), repeated(target), soft_min=soft_min)


@pytest.mark.parametrize("soft_min", [-1, -9])
def test_many_targets(soft_min, real_device):
    target = blobs(150, 170, share=0.03)
    check_second_term(real_device, prediction("trained", target), target, soft_min=soft_min)


def test_a_list_with_many_groups_of_boxes(real_device):
    target = few_targets((97, 130), 70)
    points = target.nonzero().repeat_interleave(1000, 0)
    check_second_term(real_device, prediction("untrained", target), [points], soft_min=-1)


@pytest.mark.parametrize("soft_min", [-1, -9])
@pytest.mark.parametrize("level", [0.2, 0.5, 0.7])
def test_single_pixels_left_by_a_mask(soft_min, level, real_device):
    """Only cells' corners count: the interpolation is worst there, and no neighbour cancels its error."""
    for side, offset in itertools.product((16, 32, 64), (-9, 8)):
        target = torch.zeros(256, 256, dtype=torch.bool)
        target[128 + offset, 128 - side // 2] = True
        mask = target.clone()
        mask[::side, ::side] = mask[-1, -1] = True
        input = torch.full((256, 256), level).where(~target, 0)
        check_second_term(real_device, input, repeated(target), mask, soft_min=soft_min)


@pytest.mark.parametrize(("soft_min", "spacing"), [(-0.3, None), (-1, None), (-1, (1, 1.4)), (-4, None), (-9, None)])
@pytest.mark.parametrize("brightness", [0.9, 1.0])
def test_clusters_of_targets(soft_min, spacing, brightness, real_device):
    """Filled targets, far from a few bright pixels. The mask keeps the reference's work small."""
    target = torch.zeros(32, 2000, dtype=torch.bool)
    target[:, 900 : 960 if soft_min > -4 else 1020] = True
    bright = few_targets(target.shape, 300) & ~target
    input = (bright * brightness).where(~target, 0.01)
    check_second_term(real_device, input, target, target | bright, soft_min=soft_min, spacing=spacing)


@pytest.mark.parametrize("soft_min", [-1, -9])
@pytest.mark.parametrize("columns", [(-1, 130), (1918, 2048), (-1, -0.6)], ids=["left", "right", "all outside"])
@pytest.mark.parametrize("is_upright", [False, True])
def test_clusters_of_points(soft_min, columns, is_upright, real_device):
    """In any order, on the borders between cells, and up to half a pixel outside the map."""
    left, right = columns
    points = torch.rand(3000, 2) * torch.tensor([17, right - left]) + torch.tensor([-1, left])
    points[:1000] = (2 * points[:1000]).floor() / 2
    points = points.unique(dim=0)
    points = points[torch.randperm(len(points))]
    bright = few_targets((16, 2048), 300)
    mask = bright.clone()
    mask[:, max(left, 0) : int(right) + 1] = True
    input = (bright & ~mask.all(0)).float()
    if is_upright:
        input, points, mask = input.T, points.flip(1), mask.T
    check_second_term(real_device, input, [points], mask, soft_min=soft_min)


def check_clusters_in_a_volume(device, sides, repeats, **options):
    """The points fill one end, and the mask leaves only their pixels and a few bright ones."""
    points = torch.rand(100, 3) * (torch.tensor(sides).clamp(max=100) - 0.51)
    bright = few_targets((1, 1, *sides), 60)
    mask = bright.clone()
    mask[0, 0][tuple(points.round().long().T)] = True
    check_second_term(device, 0.7 + 0.3 * bright, [points.repeat(repeats, 1)], mask, **options)


@pytest.mark.parametrize(("soft_min", "spacing"), [(-1, None), (-1, (1.1, 1, 1.2)), (-4, None)])
@pytest.mark.parametrize("sides", [(70, 16, 1024), (1024, 20, 70), (1, 16, 1024)], ids=str)
def test_clusters_in_volumes(soft_min, spacing, sides, real_device):
    check_clusters_in_a_volume(real_device, sides, 600, soft_min=soft_min, spacing=spacing)


@pytest.mark.parametrize("shape", [(16, 512), (1, 1, 2, 16, 512)], ids=str)
def test_a_cluster_of_very_many_equal_points(shape, real_device):
    input, mask = torch.zeros(shape), torch.zeros(shape, dtype=torch.bool)
    input.view(-1)[137], mask.view(-1)[[0, 137, -1]] = 1, True
    check_second_term(real_device, input, [torch.full((300_000, 3 if len(shape) == 5 else 2), -1.0)], mask, soft_min=-1)


def test_ignored_pixels_add_nothing_even_against_a_far_point(real_device):
    mask = torch.zeros(1000, 1000, dtype=torch.bool)
    mask[0, 0] = True
    check_second_term(real_device, torch.ones(1000, 1000), [torch.tensor([[-1e7, 0]])], mask, soft_min=-1)


def test_clusters_in_a_volume_on_every_backend(device):
    check_clusters_in_a_volume(device, (2, 16, 440), 160, soft_min=-1.3)


def test_clusters_on_every_backend(device):
    target = torch.zeros(16, 520, dtype=torch.bool)
    target[:, 10:90] = True
    bright = few_targets(target.shape, 100)
    check_second_term(device, bright * 0.95, target, target | bright, soft_min=-1.5)


@pytest.mark.parametrize("soft_min", [-1, -9, -40])
@pytest.mark.parametrize("shape", [(700, 1001), (3, 2**20), (2**16, 3), (1, 1, 300, 7, 5)], ids=str)
def test_few_targets_on_large_maps(soft_min, shape, real_device):
    target = few_targets(shape, 2)
    check_second_term(real_device, prediction("trained", target), target, soft_min=soft_min)


@pytest.mark.parametrize(
    ("shape", "kind", "soft_min"),
    [
        ((40, 270), "trained", -1),
        ((20, 200), "trained", -9),
        ((20, 150), "uniform", -0.5),
        ((1, 1, 2, 17, 260), "rim", -1),
    ],
    ids=str,
)
def test_pyramid_on_every_backend(shape, kind, soft_min, device):
    target = few_targets(shape, 200 if soft_min == -9 else 40)
    check_second_term(device, prediction(kind, target), target, soft_min=soft_min)


@pytest.mark.usefixtures("emulating")
@pytest.mark.parametrize(
    ("columns", "dtype", "soft_min", "expected"),
    [
        (2, torch.float32, -1, set()),
        (3, torch.float32, -1, {"FormLocalExpansions"}),
        (80, torch.float32, -1, {"FormLocalExpansions", "SumAtClusters"}),
        (3, torch.float32, -40, set()),
        (3, torch.float64, -1, set()),
    ],
    ids=["few targets", "multipole", "clusters", "too steep", "float64"],
)
def test_emulated_planner_takes_each_path(columns, dtype, soft_min, expected):
    target = torch.zeros(16, 520, dtype=torch.bool)
    target[:, 10 : 10 + columns] = True
    bright = few_targets(target.shape, 30)
    input = (0.95 * bright).to(dtype).requires_grad_()
    with emulation.launches() as launches:
        functional.weighted_hausdorff_loss(input, target, target | bright, soft_min=soft_min)
    names = {"FormLocalExpansions", "SumAtClusters"}
    busy = {name for kernels, has_stored in launches for name in kernels & names if has_stored}
    assert busy == expected


@pytest.mark.parametrize("corner", [-0.9, -500])
def test_points_and_logits(corner, real_device):
    points = torch.cat([torch.rand(50, 2) * 199, torch.full((1, 2), corner)])
    check_second_term(real_device, 2 * torch.randn(200, 200) - 3, [points], soft_min=-1, activation="sigmoid")
