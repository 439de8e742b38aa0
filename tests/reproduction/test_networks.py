import huggingface_hub
import pytest
import torch
from safetensors.torch import save_file

from models import GeoSkeletonNet, StagedUNet
from models.backbones import build_backbone
from training.recipes import make_recipe


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_the_papers_parameter_counts():
    assert count(StagedUNet()) == 1_791_394
    assert count(GeoSkeletonNet(weights="random")) == 18_322_241


@pytest.mark.parametrize("design", ["paper", "best"])
def test_logits_have_the_images_size(design):
    image = torch.rand(2, 3, 67, 81)
    photograph_nets = [GeoSkeletonNet(design, 8, backbone, "random") for backbone in ("test_resnet", "test_vit")]
    for model in (
        StagedUNet(design, 4, stages=3),
        StagedUNet(design, 4, 2, stride=2, distances=True),
        *photograph_nets,
    ):
        assert model(image).shape == (2, 1, 67, 81)


@pytest.mark.parametrize("design", ["paper", "best"])
def test_only_the_last_stage_changes(design):
    model = StagedUNet(design, 4, stages=2).train()
    before = {name: tensor.clone() for name, tensor in model.stages[0].state_dict().items()}
    model(torch.rand(2, 3, 64, 64)).sum().backward()
    torch.testing.assert_close(model.stages[0].state_dict(), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in model.stages[0].parameters())
    assert all(parameter.grad is not None for parameter in model.stages[1].parameters())


def test_a_shape_of_ones_reads_like_one_of_255():
    model, shape = StagedUNet(width=4).eval(), (torch.rand(2, 1, 64, 64) > 0.5).float().expand(2, 3, 64, 64)
    torch.testing.assert_close(model(shape / 255), model(shape))


def test_the_papers_stages_see_grey_levels_and_then_zeros_and_ones():
    model, seen = StagedUNet(width=4, stages=2, input_scale=make_recipe("unet2stage").input_scale), []
    for stage in model.stages:
        stage.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    levels = torch.arange(64 * 64.0).view(1, 1, 64, 64) % 256
    model(levels.expand(1, 3, 64, 64) / 255)
    torch.testing.assert_close(seen[0], levels)
    assert seen[1].unique().tolist() == [0, 1]


def test_a_transformer_trains_all_but_its_first_third():
    model = GeoSkeletonNet("best", 8, "test_vit", "random")
    model(torch.rand(1, 3, 64, 80)).sum().backward()
    assert all((parameter.grad is not None) == parameter.requires_grad for parameter in model.parameters())
    net = model.backbone.net
    assert [block.attn.qkv.weight.requires_grad for block in net.blocks] == [False] * 2 + [True] * 4
    assert not net.pos_embed.requires_grad


def test_a_transformers_plain_attention_in_bfloat16_gives_the_same_maps():
    torch.manual_seed(0)
    backbone, image = build_backbone("test_vit", "random"), torch.rand(1, 3, 64, 80)
    with torch.autocast("cpu", torch.bfloat16):
        halved = backbone(image)
    assert not backbone.net.blocks[0].attn.fused_attn
    torch.testing.assert_close(halved, backbone(image), rtol=0, atol=0.1, check_dtype=False)


def test_vgg_sides_equal_torchvisions(tmp_path):
    vgg = pytest.importorskip("torchvision.models.vgg")
    features = vgg.make_layers(vgg.cfgs["D"])
    torch.save(features.state_dict(prefix="features."), tmp_path / "vgg.pth")
    image = torch.rand(1, 3, 32, 48)
    sides = build_backbone("vgg16", str(tmp_path / "vgg.pth"))(image)
    torch.testing.assert_close(sides, [features[:end](image) for end in (16, 23, 30)])


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_timm_weights_come_from_a_file(tmp_path, name):
    import timm

    source = timm.create_model(name)
    save_file(source.state_dict(), tmp_path / "w.safetensors")
    backbone = build_backbone(name, str(tmp_path / "w.safetensors"))
    assert torch.equal(next(backbone.parameters()), next(source.parameters()))


@pytest.mark.parametrize("name", ["vgg16", "test_resnet", "test_efficientnet", "test_vit"])
def test_another_models_weights_are_refused(tmp_path, name):
    save_file({"other.weight": torch.ones(3, 3)}, tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match=r"other\.safetensors"):
        build_backbone(name, str(tmp_path / "other.safetensors"))


def test_an_unreachable_hub_never_means_random_weights(monkeypatch):
    def offline(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(ValueError, match=r"Hugging Face.*no network.*--weights FILE"):
        GeoSkeletonNet()
