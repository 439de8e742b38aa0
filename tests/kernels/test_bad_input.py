"""Never a silent wrong number."""

import ctypes
import math

import numpy as np
import pytest
import torch
from cases import LOSSES, blobs, each_loss, function, value_and_gradient

import geoskel_ops
from geoskel_ops import checks, distance_transform, functional, reference, thin


def expect_fault(backend, capfd, message, call):
    """The CPU raises. CUDA prints, and gives NaN for the first map alone."""
    if backend == "cpu":
        with pytest.raises(ValueError, match=message):
            call()
        return
    result = call().cpu()
    assert result[0].isnan().all()
    assert result[1].isfinite().all()
    ctypes.CDLL(None).fflush(None)
    assert message in capfd.readouterr().out


@each_loss
@pytest.mark.parametrize("value", [-0.01, 1.01, math.inf])
def test_logits_passed_as_probabilities(loss, value, backend, device, capfd):
    input, target = torch.rand(2, 5, 7, device=device), blobs(2, 5, 7).to(device)
    input[0, 4, 6] = value
    expect_fault(backend, capfd, "activation", lambda: function(loss)(input, target, reduction="none"))


@each_loss
def test_rounding_beyond_the_range_is_forgiven(loss, device):
    input, target = blobs(5, 7).float().to(device), blobs(5, 7).to(device)
    assert function(loss)(input * (1 + 4e-7) - 2e-7, target) == function(loss)(input, target)


@pytest.mark.parametrize(
    ("channels", "value", "message"), [(1, -1, "negative"), (3, 3, "class index"), (3, -1, "class index")]
)
def test_bad_target_values(channels, value, message, backend, device, capfd):
    input, target = torch.rand(2, channels, 5, 7, device=device), torch.zeros(2, 5, 7, dtype=torch.long, device=device)
    target[0, 2, 3] = value
    expect_fault(backend, capfd, message, lambda: functional.boundary_loss(input, target, reduction="none"))


def test_nan_target(backend, device, capfd):
    input, target = torch.rand(2, 5, 7, device=device), torch.zeros(2, 5, 7, device=device)
    target[0, 0, 0] = math.nan
    expect_fault(backend, capfd, "NaN", lambda: functional.boundary_loss(input, target, reduction="none"))


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e20])
def test_bad_points(value, backend, device, capfd):
    points = [torch.tensor([[1, value]], device=device), torch.ones(1, 2, device=device)]
    input = torch.rand(2, 5, 7, device=device)
    expect_fault(backend, capfd, "point", lambda: functional.weighted_hausdorff_loss(input, points, reduction="none"))


@pytest.mark.parametrize("value", [0, -1, math.nan, 1e8])
def test_bad_spacing_in_a_tensor(value, backend, device, capfd):
    spacing, target = torch.tensor([[1, value], [1, 2]], device=device), blobs(2, 5, 7).to(device)
    expect_fault(backend, capfd, "spacing", lambda: distance_transform(target, spacing=spacing))
    expect_fault(
        backend,
        capfd,
        "spacing",
        lambda: functional.boundary_loss(target.float(), target, spacing=spacing, reduction="none"),
    )


@each_loss
@pytest.mark.parametrize("activation", [None, "sigmoid", "softmax"])
def test_nan_stays_in_its_map(loss, activation, device):
    input, target = torch.rand(2, 2, 5, 7, device=device), blobs(2, 2, 5, 7).to(device)
    clean, clean_gradient = value_and_gradient(function(loss), input, target, activation=activation, reduction="none")
    input[0, 1, 2, 3] = math.nan
    value, gradient = value_and_gradient(function(loss), input, target, activation=activation, reduction="none")
    spoiled = torch.tensor([[activation == "softmax", True], [False, False]])
    assert value[spoiled].isnan().all()
    assert gradient[spoiled].isnan().all()
    assert torch.equal(value[~spoiled], clean[~spoiled])
    assert torch.equal(gradient[~spoiled], clean_gradient[~spoiled])


@each_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_finite_at_zero_and_one(loss, dtype, device):
    target = blobs(6, 9)
    input = torch.stack([torch.zeros(6, 9), torch.ones(6, 9), target, ~target]).to(device, dtype).requires_grad_()
    value = function(loss)(input, target.to(device).expand(4, 6, 9), reduction="sum")
    value.backward()
    assert value.isfinite()
    assert input.grad.isfinite().all()


@pytest.mark.parametrize(
    "options", [{"alpha": 0.3}, {"alpha": 40}, {"eps": 1e-15}, {"soft_min": -1, "eps": 1e-15}, {"soft_min": -99}]
)
@pytest.mark.parametrize("spacing", [1e-9, 1e9])
def test_finite_with_extreme_options(options, spacing, device):
    target = blobs(6, 9).to(device)
    input = torch.stack([target * 0.0, target * 1.0, target * 1e-30, ~target * 1.0])
    results = value_and_gradient(function("whd"), input, target.expand(4, 6, 9), spacing=spacing, **options)
    assert all(result.isfinite().all() for result in results)


@each_loss
@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
def test_finite_with_huge_logits(loss, activation, device):
    input = torch.randn(1, 3, 6, 9, device=device) * 1e4
    results = value_and_gradient(function(loss), input, blobs(1, 3, 6, 9).to(device), activation=activation)
    assert all(result.isfinite().all() for result in results)


@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "recall"])
def test_an_empty_target_punishes_false_positives(loss, device):
    empty = torch.zeros(6, 9, device=device)
    value, gradient = value_and_gradient(function(loss), empty + 0.97, empty)
    assert value > function(loss)(empty, empty).item()
    assert (gradient > 0).all()


@each_loss
def test_second_derivative_raises(loss, real_device):
    input = torch.rand(5, 7, device=real_device, requires_grad=True)
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(function(loss)(input, blobs(5, 7).to(real_device)), input, create_graph=True)


@pytest.mark.parametrize("transform", ["vmap", "grad", "jacrev", "jacfwd", "hessian"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_function_transforms_are_refused(transform, requires_grad):
    transformed = getattr(torch.func, transform)(lambda input: function("gwc")(input, torch.ones(input.shape)))
    with pytest.raises(RuntimeError, match=r"^geoskel_ops' losses .*(forward-mode|torch\.vmap)"):
        transformed(torch.rand(2, 3, 3, requires_grad=requires_grad))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_vmap_over_targets_is_refused(requires_grad):
    input = torch.rand(3, 3, requires_grad=requires_grad)
    with pytest.raises(RuntimeError, match="Pass the whole batch"):
        torch.vmap(function("gwc"), (None, 0))(input, torch.ones(2, 3, 3))


@pytest.mark.parametrize(
    "shape", [(2, 16, 20, 1), (1, 20, 16, 2), (2, 16, 16, 3), (2, 16, 20, 4), (16, 20, 3), (1, 16, 16, 20, 1)], ids=str
)
def test_channels_at_the_end_are_refused(shape):
    losses = [function(loss, module) for loss in LOSSES for module in (functional, reference)]
    calls = [lambda x, loss=loss: loss(x, x) for loss in losses]
    for call in (*calls, distance_transform, reference.distance_transform, thin):
        with pytest.raises(ValueError, match="channels-last"):
            call(torch.ones(shape))


@pytest.mark.parametrize("shape", [(40, 1), (15, 40, 1), (20, 3, 40, 1), (1, 16, 16, 5), (1, 2, 16, 16, 3)], ids=str)
def test_narrow_maps_are_not_taken_for_channels(shape):
    input, target = torch.rand(shape), blobs(*shape)
    torch.testing.assert_close(functional.boundary_loss(input, target), functional.boundary_loss(input.mT, target.mT))


@pytest.mark.parametrize(("loss", "options"), [("hausdorff-dt", {"alpha": 50}), ("gwc", {"gamma": 50})])
def test_an_overflowing_weight_leaves_a_perfect_prediction_at_zero(loss, options, device):
    empty = torch.zeros(20, 20, device=device)
    assert function(loss)(empty, empty, **options) == 0


IMAGES = torch.rand(2, 3, 4, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": torch.rand(5)}, r"input must have shape .* \(5,\)"),
        ({"input": IMAGES.long()}, "input must be float32.*int64"),
        ({"input": IMAGES.numpy()}, "input must be a tensor, but is ndarray"),
        ({"input": torch.rand(2, 3, 0, 5)}, "sides must be from 1"),
        ({"target": IMAGES.numpy()}, "target must be a tensor"),
        ({"target": IMAGES[..., :4]}, r"target has shape \(2, 3, 4, 4\), but input has \(2, 3, 4, 5\)"),
        ({"target": IMAGES.to("meta")}, "target is on device meta"),
        ({"target": [torch.zeros(1, 2)] * 2}, "2 point lists.*6 maps"),
        ({"target": [torch.zeros(1, 3)] * 6}, r"target\[0\] must have shape \(M, 2\)"),
        ({"target": [torch.zeros(1, 2).expand(2**28 + 1, 2)] * 6}, "268,435,457 points, past the limit"),
        ({"mask": torch.ones(3, 4, 5)}, r"mask has shape \(3, 4, 5\)"),
        ({"mask": IMAGES.to("meta")}, "mask is on device meta"),
        ({"activation": "tanh"}, "activation.*'tanh'"),
        ({"reduction": "avg"}, "reduction.*'avg'"),
        ({"ignore_index": 0.5}, "ignore_index.*0.5"),
        ({"weight": [1, 2]}, "weight.*3 channels"),
        ({"weight": torch.ones(3, requires_grad=True)}, "weight requires grad"),
        ({"spacing": 0}, "spacing.*is 0"),
        ({"spacing": (1, math.nan)}, "spacing.*nan"),
        ({"spacing": (1, 2, 3)}, r"spacing.*2 axes.*\(1, 2, 3\)"),
        ({"spacing": "1"}, "spacing.*'1'"),
        ({"spacing": [[1, 2], [1]]}, "spacing"),
        ({"spacing": []}, "spacing"),
        ({"spacing": [np.ones(2), np.zeros(2)]}, "spacing.*between 1e-9"),
        ({"spacing": [torch.ones(2), torch.ones(3)]}, "spacing.*rows of one length"),
        ({"spacing": [torch.tensor(1), "1"]}, "spacing.*numbers"),
        ({"spacing": [torch.ones(3)] * 2}, r"spacing.*a row for each sample.*\(2, 3\)"),
        ({"spacing": torch.utils.data.default_collate([(1, 2), (3, 4)])}, r"torch\.stack\(spacing, 1\)"),
        ({"spacing": [1, torch.ones((), requires_grad=True)]}, "spacing requires grad"),
        ({"spacing": torch.ones(3, 2)}, r"spacing.*\(3, 2\)"),
        ({"input": IMAGES[:, :1], "target": IMAGES[:, :1], "activation": "softmax"}, "softmax.*two or more channels"),
        ({"input": IMAGES[0], "target": IMAGES[0], "include_background": False}, "include_background.*two or more"),
        ({"sigmoid": True}, "unexpected keyword argument 'sigmoid'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        functional.weighted_hausdorff_loss(**{"input": IMAGES, "target": IMAGES} | arguments)


@pytest.mark.parametrize(
    ("module", "loss", "name", "value"),
    [
        ("WeightedHausdorffLoss", "whd", "soft_min", 1),
        ("WeightedHausdorffLoss", "whd", "soft_min", 0),
        ("WeightedHausdorffLoss", "whd", "soft_min", math.nan),
        ("WeightedHausdorffLoss", "whd", "alpha", 0),
        ("WeightedHausdorffLoss", "whd", "eps", 0),
        ("WeightedHausdorffLoss", "whd", "spacing", -1),
        ("PatchPointLoss", "ppl", "patch_size", 0),
        ("PatchPointLoss", "ppl", "patch_size", 2.5),
        ("PatchPointLoss", "ppl", "threshold", 1.5),
        ("GeometricCrossEntropyLoss", "gwc", "gamma", -1),
        ("GeoSkeletonLoss", "geoskeleton", "ppl", -1),
        ("BoundaryLoss", "boundary", "reduction", "all"),
        ("HausdorffDTLoss", "hausdorff-dt", "alpha", math.inf),
        ("SkeletonRecallLoss", "recall", "radius", 31),
        ("SkeletonRecallLoss", "recall", "smooth", -1),
        ("SoftClDiceLoss", "cldice", "iter_", -1),
        ("SoftClDiceLoss", "cldice", "smooth_dr", 0),
    ],
)
def test_bad_options_raise_at_once(module, loss, name, value):
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        getattr(geoskel_ops, module)(**{name: value})
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        function(loss)(IMAGES, IMAGES, **{name: value})


@pytest.mark.parametrize("shape", [(1, checks.LONGEST_SIDE + 1), (2**14, 2**14 + 1), (1, 1, 2**10, 2**10, 2**10)])
def test_sizes_past_the_limits_are_refused(shape):
    huge = torch.zeros(()).expand(shape)
    for call in (distance_transform, *(lambda x, loss=loss: function(loss)(x, x) for loss in LOSSES)):
        with pytest.raises(ValueError, match="limit"):
            call(huge)
