import math
import re
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from geoskel_ops import functional, reference
from training.objective import TERMS, parse_loss
from training.recipes import Recipe, flag, make_recipe


@pytest.fixture
def maps():
    generator = torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(2, 1, 20, 24, generator=generator)
    return (
        logits,
        torch.rand(2, 1, 20, 24, generator=generator) > 0.9,
        torch.ones_like(logits, dtype=torch.bool),
    )


def test_the_unets_loss_is_two_class_cross_entropy_over_the_pixel_count(maps):
    logits, label, _ = maps
    classes = torch.cat([torch.zeros_like(logits), logits], dim=1)
    expected = F.cross_entropy(classes, label[:, 0].long(), torch.tensor([1.0, 25.0]), reduction="none")
    torch.testing.assert_close(make_recipe("unet2stage").objective()(*maps), expected.mean((1, 2)))


def test_geoskeletonnets_stages_use_the_papers_losses(maps):
    recipe, (logits, label, _) = make_recipe("geoskeletonnet"), maps
    p = logits.double().sigmoid()
    second = 0.01 * (reference.weighted_hausdorff_loss(p, label) + reference.patch_point_loss(p, label))
    for stage, expected in enumerate([reference.geometric_cross_entropy_loss(p, label), second]):
        assert recipe.stage(stage).objective()(*maps).mean().item() == pytest.approx(expected.item(), rel=1e-5)


def test_every_loss_of_the_package_is_a_term(maps):
    terms = {
        "geometric_cross_entropy_loss": "gwc",
        "weighted_hausdorff_loss": "whd",
        "patch_point_loss": "ppl",
        "soft_cldice_loss": "cldice",
        "skeleton_recall_loss": "skeleton_recall",
        "hausdorff_dt_loss": "hausdorff_dt",
        "boundary_loss": "boundary",
    }
    assert {name for name in functional.__all__ if name.endswith("_loss")} == {*terms, "geoskeleton_loss"}
    logits, label, _ = maps
    expected = 0
    for weight, name in enumerate(terms, 1):
        own = {"iter_": 1} if name == "soft_cldice_loss" else {}
        value = getattr(reference, name)(logits.double().sigmoid(), label, reduction="none", **own)[:, 0]
        torch.testing.assert_close(Recipe(loss=terms[name], cldice_iter=1).objective()(*maps), value.float())
        expected += weight * value.float()
    everything = "+".join(f"{weight}*{term}" for weight, term in enumerate(terms.values(), 1))
    torch.testing.assert_close(Recipe(loss=everything, cldice_iter=1).objective()(*maps), expected)


def test_the_heatmap_loss_is_least_at_a_gaussian_ridge_on_the_label(maps):
    logits, _, mask = maps
    label = torch.zeros_like(mask)
    label[..., 9] = True
    heat = torch.exp(-((torch.arange(24.0) - 9) ** 2) / 8).expand_as(logits)
    objective, p = Recipe(loss="heatmap").objective(), logits.sigmoid()
    entropy = -(heat * p.log() + (1 - heat) * (-logits).sigmoid().log()).mean((1, 2, 3))
    one_minus_dice = (p - heat).square().sum((1, 2, 3)) / ((p.square() + heat.square()).sum((1, 2, 3)) + 1)
    torch.testing.assert_close(objective(logits, label, mask), entropy + 0.1 * one_minus_dice)

    ideal = heat.logit(1e-7).requires_grad_()
    objective(ideal, label, mask).sum().backward()
    assert ideal.grad.abs().max() < 1e-8


@pytest.mark.parametrize("loss", TERMS)
def test_an_empty_label_gives_a_finite_loss_and_gradient(maps, loss):
    logits, label, mask = maps
    value = Recipe(loss=loss).objective()(logits.requires_grad_(), torch.zeros_like(label), mask)
    assert value.isfinite().all()
    assert torch.autograd.grad(value.sum(), logits)[0].isfinite().all()


@pytest.mark.parametrize("loss", TERMS)
def test_padding_changes_no_loss(maps, loss):
    padded = F.pad(maps[0], (0, 9, 0, 5), value=4.0), *(F.pad(x, (0, 9, 0, 5)) for x in maps[1:])
    objective = Recipe(loss=loss).objective()
    torch.testing.assert_close(objective(*padded), objective(*maps), rtol=1e-5, atol=0)


def test_stage_lengths():
    assert make_recipe("unet2stage").updates(26) == 1040
    assert make_recipe("unet2stage", steps=7).updates(26) == 7
    assert make_recipe("unet2stage", steps=5000).updates(26) == 1040
    assert make_recipe("unet2stage", "best", epochs=100.0).updates(400) == 40_000
    assert make_recipe("geoskeletonnet", accumulate=10, batch_size=1).stage(1).updates(26_856) == 13_428


@pytest.mark.parametrize(
    ("flags", "updates"), [({}, [80_580, 13_430]), ({"steps": 2240, "finetune_epochs": 0.1388}, [2240, 373])]
)
def test_both_readings_of_geoskeletonnets_epochs(flags, updates):
    recipe = make_recipe("geoskeletonnet", **flags)
    assert [recipe.stage(stage).updates(math.ceil(746 * 36 / 10)) for stage in range(2)] == updates


def test_the_best_recipes_defaults_give_way_to_what_was_asked_for():
    assert make_recipe("geoskeletonnet", "best").stages == 1
    tuned = make_recipe("geoskeletonnet", "best", finetune_loss="whd")
    assert (tuned.stages, tuned.stage(1).objective(late=True).weights) == (2, {"whd": 1})


def test_loss_texts():
    assert parse_loss("dice + 1e+1*bce+1e-2 * whd") == {"dice": 1, "bce": 10, "whd": 0.01}
    for text in ("", "gwc+", "focal", "gwc+gwc", "x*gwc", "-1*gwc", "nan*gwc"):
        with pytest.raises(ValueError, match="cannot read"):
            parse_loss(text)


@pytest.mark.parametrize(
    ("name", "value"),
    [("steps", 0), ("lr", float("nan")), ("scales", (1.0, -1.0)), ("holdout", 1.0), ("soft_min", 9.0)],
)
def test_bad_settings_name_their_flag(name, value):
    with pytest.raises(ValueError, match=flag(name)):
        Recipe(**{name: value})


def test_the_docs_table_holds_every_recipes_defaults():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text(encoding="utf-8")
    recipes = [make_recipe(arch, name) for name in ("paper", "best") for arch in ("unet2stage", "geoskeletonnet")]
    recipes.append(make_recipe("unet2stage", "best", protocol="segmentation"))
    rows = re.findall(r"^\| `--([a-z-]+)` \|(.*)\|$", page.partition("## Settings")[2], re.MULTILINE)
    assert {name.replace("-", "_") for name, _ in rows} == vars(recipes[0]).keys() - {"arch", "recipe"}
    for name, cells in rows:
        for recipe, cell in zip(recipes, cells.split("|")[1:], strict=True):
            value, cell = getattr(recipe, name.replace("-", "_")), cell.strip(" `")
            if cell and isinstance(value, bool | str):
                assert cell == {True: "yes", False: "no"}.get(value, value), name
            elif cell:
                numbers = list(value) if isinstance(value, tuple) else [value]
                assert [float(x) for x in cell.split()] == pytest.approx(numbers, rel=0.01), name
