"""Values and gradients of every loss, for each kind of argument."""

import inspect
import math

import pytest
import torch
from cases import (
    HAUSDORFF,
    LOSSES,
    WITH_DISTANCES,
    assert_matches_reference,
    blobs,
    each_loss,
    function,
    moved,
    value_and_gradient,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from geoskel_ops import functional, reference


@each_loss
@pytest.mark.parametrize("shape", [(13, 37), (2, 1, 70), (1, 35, 1), (2, 2, 9, 18), (1, 1, 5, 7, 19)], ids=str)
def test_shapes(loss, shape, device):
    assert_matches_reference(loss, device, torch.rand(shape), blobs(*shape))


@each_loss
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_input_dtypes(loss, dtype, device):
    assert_matches_reference(
        loss, device, (3 * torch.randn(2, 11, 21)).to(dtype), blobs(2, 11, 21), activation="sigmoid"
    )


@each_loss
@pytest.mark.parametrize("shape", [(2, 3, 9, 19), (1, 2, 4, 5, 6)], ids=str)
def test_softmax_with_class_maps(loss, shape, device):
    target = torch.randint(shape[1], (shape[0], *shape[2:]))
    target[..., :2] = 255
    options = {"ignore_index": 255, "include_background": False, "weight": [0.5, 2.0, 3.0][: shape[1]]}
    assert_matches_reference(loss, device, 3 * torch.randn(shape), target, activation="softmax", **options)


@each_loss
def test_masks(loss, device):
    mask = torch.rand(3, 14, 23) > 0.3
    mask[0, :3], mask[0, :, 19:], mask[2] = False, False, False
    input = torch.rand(3, 2, 14, 23).where(mask[:, None], torch.nan)
    assert_matches_reference(loss, device, input, blobs(3, 2, 14, 23), mask)


@pytest.mark.parametrize("loss", WITH_DISTANCES)
@pytest.mark.parametrize(
    ("shape", "spacing"),
    [
        ((2, 12, 20), 0.3),
        ((2, 12, 20), (3.1, 0.7)),
        ((2, 1, 4, 6, 9), (4.1, 0.7, 1.3)),
        ((2, 2, 3, 5, 7), torch.tensor([[2.1, 1.0, 0.7], [0.3, 1.7, 1.1]])),
        ((2, 6, 7), [[2.1, 1.0], [0.3, 1.7]]),
    ],
)
def test_spacing(loss, shape, spacing, device):
    assert_matches_reference(loss, device, torch.rand(shape), blobs(*shape), spacing=spacing)


@each_loss
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_empty_and_full_targets(loss, reduction, device):
    target = torch.stack([torch.zeros(6, 9), torch.ones(6, 9), blobs(6, 9)])
    assert_matches_reference(loss, device, torch.rand(3, 6, 9), target, reduction=reduction)


@each_loss
def test_confident_logits(loss, device):
    target = blobs(2, 9, 17)
    logits = (2 * target - 1) * (11 + torch.rand(2, 9, 17))
    logits[:, 0, :3] *= -1
    assert_matches_reference(loss, device, logits if loss != "cldice" else logits / 3, target, activation="sigmoid")


@pytest.mark.parametrize("loss", HAUSDORFF)
@pytest.mark.parametrize("sides", [(19, 35), (5, 18, 7), (1, 17, 20)], ids=str)
def test_point_lists(loss, sides, device):
    extent = torch.tensor(sides)
    outside = torch.rand(4, len(sides)) * extent * 5 - 2 * extent
    points = [torch.rand(40, len(sides)) * extent - 0.5, torch.empty(0), outside, torch.ones(3, len(sides)).long()]
    mask = torch.rand(2, 2, *sides) > 0.1
    spacing = (1.5, 0.8, 1.1)[: len(sides)]
    assert_matches_reference(loss, device, torch.rand(2, 2, *sides), points, mask, spacing=spacing)


@pytest.mark.parametrize("loss", ["whd", "whd-q1", "whd-q9", "geoskeleton"])
@pytest.mark.parametrize("sides", [(35, 33), (3, 9, 13)], ids=str)
def test_maps_on_either_side_of_the_few_target_limits(loss, sides, device):
    counts = torch.tensor([32, 0, 33, 1, 8, 9])[:, None]
    target = (torch.randperm(math.prod(sides)) < counts).view(-1, 1, *sides)
    options = {"spacing": (0.7, 2.0, 1.1)[: len(sides)]} | ({"soft_min": -2} if loss == "geoskeleton" else {})
    assert_matches_reference(loss, device, torch.randn(target.shape), target, activation="sigmoid", **options)


@pytest.mark.parametrize("loss", ["whd", "whd-q1"])
@pytest.mark.parametrize("sides", [(9, 12), (18, 150), (140, 5), (66, 3, 18)], ids=str)
def test_point_lists_long_enough_to_sort(loss, sides, device):
    extent = torch.tensor(sides)
    crowded, spread = torch.rand(150, len(sides)) * 3, torch.rand(140, len(sides)) * (extent + 1) - 1
    points = [crowded, torch.empty(0), spread, crowded[:40] - 5000]
    spacing = (0.7, 2.0, 1.1)[: len(sides)]
    assert_matches_reference(loss, device, torch.rand(4, 1, *sides), points, spacing=spacing)


@pytest.mark.parametrize("sides", [(1100, 1300), (70, 130, 90), (2, 2**17)], ids=str)
def test_pixels_listed_in_any_order_score_as_their_mask(sides, real_device):
    """Too large for the reference. A mask's distances come from the distance transform, and a list's do not."""
    input = torch.rand(1, 1, *sides, device=real_device) ** 8
    target = torch.rand_like(input) < 0.03
    target[..., sides[-1] // 3 :] = False
    points = target[0, 0].nonzero()
    listed = value_and_gradient(function("whd"), input, [points[torch.randperm(len(points))]])
    for actual, expected in zip(listed, value_and_gradient(function("whd"), input, target), strict=True):
        assert (actual - expected).norm() <= 1e-5 * expected.norm()


@pytest.mark.parametrize("loss", HAUSDORFF)
def test_faint_pixels_against_a_point_far_outside(loss, device):
    input, points = 1e-6 * (1 + torch.rand(6, 7)), [torch.tensor([[3e6, -1e7]])]
    _, own = LOSSES[loss]
    second = functional.weighted_hausdorff_terms(input.to(device), moved(points, device), **own)[1]
    expected = reference.weighted_hausdorff_terms(input.double(), points, **own)[1]
    assert second.item() == pytest.approx(expected.item(), rel=1e-5)


def test_many_point_lists(device):
    assert_matches_reference("whd", device, torch.rand(70, 3, 4), [torch.rand(i % 4, 2) * 3 for i in range(70)])


@pytest.mark.parametrize("loss", ["whd", "whd-qinf"])
@pytest.mark.parametrize("shape", [(1, 140, 270), (1, 1, 70, 20, 67)], ids=str)
def test_hard_minimum_finds_far_pixels(loss, shape, device):
    input = torch.rand(shape) * 0.02 + (torch.rand(shape) < 3e-4) * torch.rand(shape) * 0.98
    assert_matches_reference(loss, device, input, torch.rand(shape) < 20 / input.numel())


@pytest.mark.parametrize("loss", ["whd", "whd-qinf", "cldice"])
def test_ties_go_to_the_stated_pixel(loss, device):
    assert_matches_reference(loss, device, blobs(2, 20, 40).double() * 0.75, blobs(2, 20, 40, share=0.1))


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("whd", {"alpha": 1.0}),
        ("whd", {"alpha": 2.7, "eps": 1e-3}),
        ("whd", {"soft_min": -0.01}),
        ("whd", {"soft_min": -50}),
        ("whd", {"soft_min": -1000}),
        ("ppl", {"patch_size": 1}),
        ("ppl", {"patch_size": 20, "threshold": 0}),
        ("ppl", {"patch_size": 1000}),
        ("gwc", {"gamma": 0}),
        ("gwc", {"gamma": 0.125}),
        ("gwc", {"gamma": 3}),
        ("geoskeleton", {"gwc": 0, "soft_min": -1}),
        ("geoskeleton", {"whd": 0, "gamma": 0}),
        ("geoskeleton", {"whd": 0, "ppl": 0, "gwc": 0}),
        ("hausdorff-dt", {"alpha": 1.3}),
        ("recall", {"radius": 0}),
        ("recall", {"radius": 30, "smooth": 2.0}),
        ("cldice", {"iter_": 0}),
        ("cldice", {"iter_": 7, "smooth_nr": 0, "smooth_dr": 0.1, "smooth": 0.2}),
    ],
    ids=str,
)
def test_own_arguments(loss, options, device):
    assert_matches_reference(loss, device, torch.rand(2, 22, 45), blobs(2, 22, 45, share=0.4), **options)


@pytest.mark.parametrize("iterations", [7, 8, 9, 19])
def test_cldice_with_more_rounds_than_it_keeps(iterations, device):
    radius = (torch.ones(45, 45).nonzero() - 22.0).norm(dim=1).view(45, 45)
    input = 0.9 * (radius < 21) * (1 - radius / 200) + 0.05 * torch.rand(45, 45)
    assert_matches_reference("cldice", device, input, radius < 15, iter_=iterations)


@settings(max_examples=150)
@given(
    loss=st.sampled_from(list(LOSSES)),
    shape=st.one_of(
        st.tuples(st.integers(1, 3), st.integers(1, 70), st.integers(2, 70)),
        st.tuples(st.just(1), st.integers(1, 2), st.integers(1, 20), st.integers(1, 12), st.integers(2, 20)),
    ),
    share=st.sampled_from([0.002, 0.05, 0.5]),
    activation=st.sampled_from([None, "sigmoid"]),
    is_masked=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_case(real_device, loss, shape, share, activation, is_masked, seed):
    torch.manual_seed(seed)
    input = 3 * torch.randn(shape) if activation else torch.rand(shape)
    mask = blobs(*shape, share=0.7) if is_masked else None
    assert_matches_reference(loss, real_device, input, blobs(*shape, share=share), mask, activation=activation)


@each_loss
@pytest.mark.parametrize(("shape", "activation"), [((1, 5, 6), None), ((1, 2, 2, 3, 4), "softmax")])
def test_gradcheck(loss, shape, activation, device):
    input = (0.05 + 0.9 * torch.rand(shape, dtype=torch.float64, device=device)).requires_grad_()
    target = blobs(*shape).to(device)
    assert torch.autograd.gradcheck(lambda x: function(loss)(x, target, activation=activation), input, fast_mode=True)


@pytest.mark.parametrize("soft_min", [None, -1])
def test_hausdorff_terms(soft_min, device):
    input, target = torch.rand(2, 9, 12), blobs(2, 9, 12)
    for term in range(2):
        results = [
            value_and_gradient(
                lambda *pair, f=f, term=term: f(*pair, soft_min=soft_min)[term], input.to(on), target.to(on)
            )
            for f, on in ((functional.weighted_hausdorff_terms, device), (reference.weighted_hausdorff_terms, "cpu"))
        ]
        torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", reference.__all__)
def test_references_have_the_same_signatures(name):
    assert inspect.signature(getattr(reference, name)) == inspect.signature(getattr(functional, name))
