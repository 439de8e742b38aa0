"""The losses within torch's machinery: Modules, autograd, autocast, torch.compile, threads and CUDA graphs."""

import collections
import copy
import io
import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from cases import LOSSES, blobs, each_loss, function, value_and_gradient
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import geoskel_ops
from geoskel_ops import autograd, distance_transform, functional, native, reference, thin
from geoskel_ops.arguments import prepare
from geoskel_ops.losses import geometric_cross_entropy

MODULES = {
    getattr(geoskel_ops, name).function.__name__: getattr(geoskel_ops, name)
    for name in geoskel_ops.__all__
    if name.endswith("Loss")
}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def module(loss, **options):
    name, own = LOSSES[loss]
    return MODULES[name](**own | options)


def pair(device, *shape):
    return torch.rand(shape, device=device), blobs(*shape).to(device)


def assert_same_bits(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@each_loss
def test_module_equals_function(loss, real_device):
    input, target = pair(real_device, 2, 3, 6, 7)
    options = {"activation": "softmax", "reduction": "none", "include_background": False, "weight": [2.0, 3.0]}
    criterion = pickle.loads(pickle.dumps(copy.deepcopy(module(loss, **options)))).to(real_device)
    assert_same_bits(criterion(input, target, target[:, 0]), function(loss)(input, target, target[:, 0], **options))
    criterion.reduction = "sum"
    assert criterion(input, target).shape == ()
    assert "reduction='sum'" in repr(criterion)


def test_spacing_at_the_call_wins():
    input, target = pair("cpu", 2, 6, 7)
    criterion = geoskel_ops.WeightedHausdorffLoss(spacing=np.array([3.0, 2.0]))
    assert criterion(input, target) == functional.weighted_hausdorff_loss(input, target, spacing=(3, 2))
    assert criterion(input, target, spacing=np.float32(5)) == functional.weighted_hausdorff_loss(
        input, target, spacing=5
    )
    torch.testing.assert_close(sum(criterion.terms(input, target)), criterion(input, target))


SPACINGS = {
    "arrays": lambda rows: [np.array(row) for row in rows],
    "tensors": lambda rows: list(torch.tensor(rows)),
    "rows of 0-d tensors": lambda rows: [tuple(row) for row in torch.tensor(rows)],
    "0-d tensors": lambda rows: tuple(torch.tensor(rows[0])),
    "0-d arrays": lambda rows: [np.array(step) for step in rows[0]],
    "NumPy's numbers": lambda rows: tuple(np.float32(rows[0])),
    "an integer tensor and a number": lambda rows: (torch.tensor(int(rows[0][0])), rows[0][1]),
    "another sequence": lambda rows: collections.deque(rows[0]),
}


@pytest.mark.parametrize("form", SPACINGS)
def test_every_form_of_spacing(form, real_device):
    input, target = pair(real_device, 3, 6, 7)
    rows = [[3.0, 0.5], [1.0, 2.0], [4.0, 0.25]]
    spacing = SPACINGS[form](rows)
    plain = rows if form in ("arrays", "tensors", "rows of 0-d tensors") else rows[0]
    expected = reference.boundary_loss(input, target, spacing=plain)
    torch.testing.assert_close(module("boundary")(input, target, spacing=spacing), expected)
    torch.testing.assert_close(module("boundary", spacing=spacing)(input, target), expected)
    torch.testing.assert_close(
        distance_transform(target, spacing=spacing), reference.distance_transform(target, spacing=plain)
    )


def test_a_spacing_of_tensors_is_never_read_on_the_host():
    input = torch.empty(3, 6, 7, device="meta")
    assert module("boundary")(input, input, spacing=list(torch.ones(3, 2, device="meta"))).is_meta


@each_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_a_class_map_may_be_floating(loss, dtype, real_device):
    logits, classes = torch.randn(2, 3, 6, 7, device=real_device), torch.randint(3, (2, 1, 6, 7), device=real_device)
    classes[:, :, 0] = 255
    options = {"activation": "softmax", "ignore_index": 255}
    expected = value_and_gradient(function(loss), logits, classes, **options)
    for target in (classes.to(dtype), classes[:, 0].to(dtype)):
        assert_same_bits(value_and_gradient(function(loss), logits, target, **options), expected)


def test_a_bool_class_map_has_two_classes():
    logits, target = pair("cpu", 2, 2, 6, 7)
    criterion = module("boundary", activation="softmax")
    assert criterion(logits, target[:, 1]) == criterion(logits, torch.stack([~target[:, 1], target[:, 1]], 1))


@each_loss
def test_any_strides(loss, device):
    input, target = pair(device, 2, 3, 9, 14)
    input, target = (
        input.contiguous(memory_format=torch.channels_last)[..., ::2],
        target[:1, ..., 1::2].expand(2, -1, -1, -1),
    )
    expected = value_and_gradient(function(loss), input.contiguous(), target.contiguous(), activation="softmax")
    assert_same_bits(value_and_gradient(function(loss), input, target, activation="softmax"), expected)


@each_loss
def test_one_channel_pairs_with_a_plain_target(loss, real_device):
    input, target = pair(real_device, 2, 6, 7)
    value = function(loss)(input[:, None], target * 255, reduction="none")
    assert_same_bits(value, function(loss)(input, target, reduction="none")[:, None])


@each_loss
def test_padding_under_a_mask_changes_nothing(loss, device):
    input, target = pair(device, 2, 11, 13)
    padded = [torch.nn.functional.pad(x, (0, 7, 0, 6), value=1) for x in (input, target)]
    mask = torch.nn.functional.pad(torch.ones(11, 13, device=device), (0, 7, 0, 6))
    value, gradient = value_and_gradient(function(loss), input, target)
    expected = value, torch.nn.functional.pad(gradient, (0, 7, 0, 6))
    torch.testing.assert_close(value_and_gradient(function(loss), *padded, mask), expected)


@each_loss
def test_empty_batch(loss, device):
    input = torch.rand(0, 2, 4, 5, device=device)
    value, gradient = value_and_gradient(function(loss), input, input, reduction="none")
    assert (value.shape, gradient.shape) == ((0, 2), input.shape)
    assert function(loss)(input, input, reduction="sum") == 0
    assert function(loss)(input, input).isnan()  # as in torch.nn


@each_loss
def test_same_value_without_a_gradient(loss, device):
    input, target = pair(device, 2, 9, 20)
    value = function(loss)(input, target.float().requires_grad_())
    assert not value.requires_grad
    assert_same_bits(value.cpu(), value_and_gradient(function(loss), input, target)[0])


def test_backward_through_a_kept_graph(device):
    input, target = pair(device, 2, 6, 7)
    value = 3 * function("gwc")(input.requires_grad_(), target)
    (once,) = torch.autograd.grad(value, input, retain_graph=True)
    for retain_graph in (True, True, False):
        value.backward(retain_graph=retain_graph)
    torch.testing.assert_close(input.grad, 3 * once)


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_vectorised_jacobians(activation, real_device):
    input, target = pair(real_device, 2, 2, 6, 7)
    options = {"activation": activation, "reduction": "none"}
    expected = torch.autograd.functional.jacobian(lambda x: function("gwc", reference)(x, target, **options), input)
    criterion = module("gwc", **options)
    jacobian = torch.autograd.functional.jacobian(lambda x: criterion(x, target), input, vectorize=True)
    torch.testing.assert_close(jacobian, expected, rtol=1e-4, atol=1e-5)

    value = criterion(input.requires_grad_(), target)
    upstreams = torch.eye(4, device=real_device).view(4, 2, 2)
    (rows,) = torch.vmap(lambda upstream: torch.autograd.grad(value, input, upstream))(upstreams)
    assert_same_bits(rows, jacobian.flatten(0, 1))


@pytest.mark.parametrize("op", [distance_transform, thin])
def test_mask_ops_under_vmap(op):
    masks = blobs(3, 2, 6, 7)
    assert_same_bits(torch.vmap(op, 1, 1)(masks), op(masks))


def traced_and_reloaded(criterion, example):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(criterion, example), file)
    file.seek(0)
    return torch.jit.load(file)


RECORDERS = {
    **({"trace": traced_and_reloaded} if hasattr(torch.jit, "trace") else {}),  # torch 2.16 has dropped it.
    "export": lambda criterion, example: torch.export.export(criterion, example).module(),
    "strict export": lambda criterion, example: torch.export.export(criterion, example, strict=True).module(),
    "make_fx": lambda criterion, example: make_fx(criterion)(*example),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")
@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_recorded_module_has_its_gradient(recorder, requires_grad, real_device):
    criterion = module("geoskeleton", activation="sigmoid", spacing=(2, 3), weight=[1.0, 2.0]).to(real_device)
    example, fresh = pair(real_device, 2, 2, 6, 7), pair(real_device, 2, 2, 6, 7)
    example[0].requires_grad_(requires_grad)
    recorded = RECORDERS[recorder](criterion, example)
    assert_same_bits(value_and_gradient(recorded, *fresh), value_and_gradient(criterion, *fresh))
    assert_same_bits(recorded(*fresh), criterion(*fresh))


def test_a_compiled_loss_gives_the_target_no_gradient():
    input, target = pair("cpu", 2, 6, 7)
    torch.compiler.reset()
    compiled = torch.compile(module("gwc"), fullgraph=True, backend="aot_eager")
    assert not compiled(input, target.float().requires_grad_()).requires_grad


def test_compiles_with_a_spacing_of_tensors():
    input, target = pair("cpu", 3, 6, 7)
    torch.compiler.reset()
    compiled = torch.compile(module("gwc"), fullgraph=True, backend="aot_eager")
    for spacing in (list(torch.rand(3, 2) + 1), tuple(torch.rand(2) + 1), [[1, 2], [3, 4], [5, 6]]):
        assert_same_bits(compiled(input, target, spacing=spacing), module("gwc")(input, target, spacing=spacing))


def test_torchs_private_calls_may_go_away(monkeypatch):
    input, target = pair("cpu", 2, 6, 7)
    expected = value_and_gradient(function("gwc"), input, target)
    with monkeypatch.context() as patch:
        patch.delattr(torch, "_C")
        patch.setattr(torch.library, "register_fake", lambda name: lambda fake: fake)
        without = runpy.run_path(autograd.__file__)["run_loss"]
    monkeypatch.setattr(geometric_cross_entropy, "run_loss", without)
    assert_same_bits(value_and_gradient(function("gwc"), input, target), expected)
    assert not function("gwc")(input, target.float().requires_grad_()).requires_grad


def test_activation_checkpointing(real_device):
    input, target = pair(real_device, 2, 6, 7)
    recomputed = value_and_gradient(lambda *x: checkpoint(function("whd"), *x, use_reentrant=False), input, target)
    assert_same_bits(recomputed, value_and_gradient(function("whd"), input, target))


@each_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast(loss, dtype, real_device):
    images, target = pair(real_device, 2, 1, 12, 12)
    net = torch.nn.Conv2d(1, 1, 3, padding=1).to(real_device)
    with torch.autocast(real_device, dtype):
        logits = net(images)
        value = module(loss, activation="sigmoid")(logits, target)
    value.backward()
    assert logits.dtype == dtype
    assert_same_bits(value, function(loss)(logits.float(), target, activation="sigmoid"))
    assert net.weight.grad.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_gradients_round_as_torch_does(dtype, device):
    logits = torch.linspace(-25, 25, 4000, device=device).view(4, 10, 100).to(dtype)
    target = blobs(4, 10, 100).to(device)
    _, wide = value_and_gradient(function("gwc"), logits.float(), target, activation="sigmoid")
    assert_same_bits(value_and_gradient(function("gwc"), logits, target, activation="sigmoid")[1], wide.to(dtype))


def test_a_gradient_scaler_sees_overflow(device):
    input = torch.full((6, 7), 0.001, dtype=torch.float16, device=device, requires_grad=True)
    (65536 * function("gwc")(input, blobs(6, 7).to(device))).backward()
    assert input.grad.isinf().any()


@pytest.mark.parametrize("soft_min", [-0.05, -1, -101])
def test_steep_half_gradients_saturate_in_either_precision(soft_min, device):
    input, target = torch.ones(7, 33, dtype=torch.float16, device=device), torch.zeros(7, 33, device=device)
    target[3, 3] = 1
    value, gradient = value_and_gradient(function("whd"), input, target, soft_min=soft_min, spacing=1e6)
    assert (value.dtype, gradient.abs().max()) == (torch.float32, 65504)


def test_saturated_probabilities_do_not_drain_a_gradient_scaler(device):
    input = torch.ones(6, 7, dtype=torch.float16, device=device, requires_grad=True)
    (1024 * function("gwc")(input, blobs(6, 7).to(device))).backward()
    assert input.grad.isfinite().all()


@each_loss
def test_same_bits_on_any_number_of_threads(loss, real_device):
    input, target = pair(real_device, 3, 90, 150)
    input, target = input**8, target & (input > 0.9)
    threads = torch.get_num_threads()
    try:
        results = []
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            results.append(value_and_gradient(function(loss), input, target))
    finally:
        torch.set_num_threads(threads)
    assert_same_bits(results[1:], results[:-1])


def test_calls_from_several_threads(real_device):
    input, target = pair(real_device, 2, 70, 90)
    expected = [value_and_gradient(function(loss), input, target) for loss in LOSSES]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda loss: value_and_gradient(function(loss), input, target), list(LOSSES) * 3))
    assert_same_bits(results, expected * 3)


def test_calls_from_data_loader_workers():
    masks = blobs(4, 150, 150)
    expected = distance_transform(masks)  # starts this process's threads before it forks
    loader = torch.utils.data.DataLoader(
        masks, batch_size=None, num_workers=2, collate_fn=distance_transform, timeout=60
    )
    assert_same_bits(torch.stack(list(loader)), expected)


def test_devices_without_kernels_use_the_cpu(monkeypatch):
    input, target = pair("cpu", 2, 6, 7)
    points = [torch.ones(1, 2)] * 2
    calls = [
        lambda: value_and_gradient(function("gwc"), input, target, target, weight=[2.0]),
        lambda: value_and_gradient(function("whd"), input, points),
        lambda: distance_transform(target, return_indices=True),
        lambda: thin(target),
    ]
    for call in calls:
        expected = call()
        answers = iter([False])
        with monkeypatch.context() as patch:
            patch.setattr(native, "has_kernels", lambda _, answers=answers: next(answers, True))
            assert_same_bits(call(), expected)


def test_no_float64_goes_to_a_device_that_lacks_it():
    with FakeTensorMode():
        input = torch.empty(2, 2, 6, 7, device="mps")
        call = prepare(input, input, None, [[1, 2], [3, 4]], weight=[1, 2])
    assert call.weight.is_cpu
    assert call.spacings.is_cpu


class CallRecorder(torch.utils._python_dispatch.TorchDispatchMode):
    """Records each call of a native op."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        if op.namespace == "geoskel":
            self.calls.append((op, torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, arguments)))
        return op(*arguments, **keywords or {})


def test_opcheck(real_device):
    input, target = pair(real_device, 2, 2, 5, 6)
    with CallRecorder() as recorder:
        for loss in ("whd", "ppl", "gwc", "geoskeleton", "boundary", "hausdorff-dt", "cldice", "recall"):
            function(loss)(input.requires_grad_(), target, target)
        value_and_gradient(function("whd"), input, [torch.ones(3, 2, device=real_device)] * 4)
        value_and_gradient(
            function("gwc"), input.half(), target, activation="softmax", reduction="none", include_background=False
        )
        function("whd")(input, target, soft_min=-0.05)
        distance_transform(target, return_indices=True)
        thin(target)
    assert len({op for op, _ in recorder.calls}) == 12
    for op, arguments in recorder.calls:
        if op.__name__.endswith("_loss.default"):
            with_gradient = [argument.name for argument in op._schema.arguments].index("with_gradient")
            arguments[0].requires_grad_(arguments[with_gradient])
        torch.library.opcheck(op, arguments)


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_whole_and_once(dynamic, real_device):
    criteria = torch.nn.ModuleList(module(loss, activation="sigmoid") for loss in LOSSES)
    weighted = module("boundary", activation="softmax", include_background=False, weight=[2.0], spacing=(2, 3))

    def total(input, target, spacing):
        others = weighted(input, target[:, 0].long()) + criteria[0](input, target, ~target[:, 1], spacing)
        return (
            sum(criterion(input, target) for criterion in criteria) + others + distance_transform(thin(target)).mean()
        )

    torch.compiler.reset()
    compiled = torch.compile(total, fullgraph=True, dynamic=dynamic, backend="aot_eager" if dynamic else "inductor")
    for step, share in enumerate((0.1, 0.3)):
        shape = (3, 2, 9 + step * dynamic, 20)
        arguments = torch.randn(shape), blobs(*shape, share=share), torch.rand(3, 2) + 1
        arguments = [each.to(real_device) for each in arguments]
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            torch.testing.assert_close(value_and_gradient(compiled, *arguments), value_and_gradient(total, *arguments))


def test_compiles_with_point_lists(real_device):
    torch.compiler.reset()
    compiled = torch.compile(module("whd-q1"), fullgraph=True, dynamic=True, backend="aot_eager")
    input = torch.rand(2, 9, 20, device=real_device)
    for step, counts in enumerate(((3, 5), (6, 4))):
        points = [8 * torch.rand(count, 2, device=real_device) for count in counts]
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            assert_same_bits(
                value_and_gradient(compiled, input, points), value_and_gradient(module("whd-q1"), input, points)
            )


@needs_cuda
@each_loss
def test_cuda_graph(loss):
    """Capture fails if anything waits for the host, or runs on another stream."""
    input, target = pair("cuda", 2, 70, 90)
    input.requires_grad_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        value = function(loss)(input, target)
        (gradient,) = torch.autograd.grad(value, input)
    target.copy_(blobs(2, 70, 90, share=0.05))
    graph.replay()
    fresh = input.detach().requires_grad_()
    expected = function(loss)(fresh, target)
    assert_same_bits((value, gradient), (expected, *torch.autograd.grad(expected, fresh)))


@needs_cuda
@each_loss
def test_cuda_side_stream(loss):
    input, target = pair("cuda", 4, 300, 300)
    expected = value_and_gradient(function(loss), input, target)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        late = torch.zeros_like(input)
        torch.cuda._sleep(10**7)
        assert_same_bits(value_and_gradient(function(loss), late.copy_(input), target), expected)


@needs_cuda
@pytest.mark.parametrize("options", [{"weight": [1.0, 2.0]}, {"spacing": torch.ones(3, 2)}], ids=["weight", "spacing"])
def test_cuda_graph_refuses_settings_on_the_host(options):
    input, target = pair("cuda", 3, 2, 7, 9)
    with pytest.raises(ValueError, match="CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        function("boundary")(input, target, **options)
