import copy

import pytest
import torch
from torch import nn

from training.optimizers import make_optimizer, orthogonalise
from training.recipes import Recipe


@pytest.mark.parametrize("shape", [(3, 8, 40), (3, 40, 8)])
@pytest.mark.parametrize("scale", [1e-12, 1e6])
def test_orthogonalising_keeps_the_singular_vectors(shape, scale):
    matrices = scale * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalise(matrices, torch.float32) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(core, values.diag_embed(), rtol=0, atol=1e-4)
    assert 0.65 < values.min() < values.max() < 1.25


def test_a_zero_gradient_gives_no_step():
    assert not orthogonalise(torch.zeros(1, 5, 9), torch.float32).any()


def test_muon_steps_hidden_filters_like_torchs_muon_and_the_rest_like_adamw():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Conv2d(8, 8, 3), nn.Conv2d(8, 8, 3), nn.Conv2d(8, 24, 1))
    start = copy.deepcopy(model.state_dict())
    ours = make_optimizer(model.to(memory_format=torch.channels_last), Recipe(optimizer="muon", weight_decay=0.5))
    twins = {name: x.reshape(len(x), -1).clone() for name, x in start.items()}
    filters, biases = ([twins[f"{layer}.{kind}"] for layer in range(4)] for kind in ("weight", "bias"))
    theirs = [
        torch.optim.Muon(filters[1:], weight_decay=0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([{"params": filters[:1], "weight_decay": 0.5}, {"params": biases, "weight_decay": 0}]),
    ]
    for _ in range(4):
        for name, parameter in model.named_parameters():
            parameter.grad = torch.randn_like(parameter)
            twins[name].grad = parameter.grad.reshape(len(parameter), -1).clone()
        for optimizer in (ours, *theirs):
            optimizer.step()
    for name, end in model.state_dict().items():
        expected = twins[name].view(end.shape) - start[name]
        assert (end - start[name] - expected).norm() < 0.03 * expected.norm(), name  # torch's works in bfloat16.


def test_muon_skips_an_update_whose_float16_gradients_overflowed():
    model, scaler = nn.Conv2d(8, 8, 3), torch.amp.GradScaler("cpu")
    start, optimizer = copy.deepcopy(model.state_dict()), make_optimizer(model, Recipe(optimizer="muon"), torch.float16)
    scaler.scale(model(torch.ones(1, 8, 3, 3)).sum() * torch.inf).backward()
    scaler.step(optimizer)
    torch.testing.assert_close(model.state_dict(), start, rtol=0, atol=0)
