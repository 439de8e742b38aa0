from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from reproduction_helpers import run_predict

from models import GeoSkeletonNet, StagedUNet
from training.checkpoints import load_checkpoint, restore_model, save_checkpoint
from training.inference import inference_settings
from training.recipes import make_recipe

DESIGNS = {
    "unet-paper": lambda: StagedUNet("paper", 2, stages=2, input_scale=255),
    "unet-best": lambda: StagedUNet("best", 2, levels=5, stride=2, distances=True),
    "colour-unet": lambda: StagedUNet("best", 2, levels=2, colour=True),
    "geoskeletonnet-paper": lambda: GeoSkeletonNet("paper", 8, "test_resnet", "random"),
    "geoskeletonnet-best": lambda: GeoSkeletonNet("best", 8, "test_resnet", "random"),
    "geoskeletonnet-transformer": lambda: GeoSkeletonNet("best", 8, "test_vit", "random"),
}
# Both formats come from one trace, which takes seconds, so some pairs wait for a release.
SLOW = {"unet-paper.pt2", "unet-best.onnx", "colour-unet.onnx", "geoskeletonnet-paper.pt2", "geoskeletonnet-best.onnx"}
CASES = [
    pytest.param(design, suffix, marks=[pytest.mark.stress] * (design + suffix in SLOW))
    for design in DESIGNS
    for suffix in (".onnx", ".pt2")
]
# Batch, height and width: the least, odd sides, and sides that no design pads.
SIZES = [(1, 1, 1), (3, 37, 101), (1, 224, 224)]


def save_net(design, folder, **settings):
    torch.manual_seed(0)
    model = DESIGNS[design]()
    with torch.no_grad():  # Fitted norms and a fitted last layer spread the probabilities.
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        *_, weight, bias = model.parameters()
        image = 0.8 * torch.rand(1, 1 if design.startswith("unet") else 3, 224, 224)
        weight *= 2 / model(image).std()
        bias[-1 if design == "unet-paper" else ...] -= model(image).mean()
    recipe = make_recipe(model.arguments["arch"], model.arguments["design"], **settings)
    save_checkpoint(folder / "checkpoint.pt", model, inference_settings(recipe), {"scores": [{}]})
    return folder / "checkpoint.pt"


def load_graph(path):
    """The graph as a function of arrays, and its metadata."""
    if path.suffix == ".onnx":
        runtime = pytest.importorskip("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        session = runtime.InferenceSession(path, options)
        metadata = session.get_modelmeta().custom_metadata_map
        return lambda x: session.run(["probabilities"], {"image": x})[0], metadata
    metadata = dict.fromkeys(["threshold", "pixels", "protocol"], "")
    module = torch.export.load(path, extra_files=metadata).module()
    return lambda x: module(torch.from_numpy(x)).numpy(), metadata


@pytest.mark.parametrize(("design", "suffix"), CASES)
def test_the_graph_gives_the_single_view_at_other_sizes(tmp_path, design, suffix):
    checkpoint, path = save_net(design, tmp_path, pixels=0, threshold=0.25), tmp_path / f"net{suffix}"
    assert run_predict(checkpoint, "--export", path) == 0
    graph, metadata = load_graph(path)
    channels, protocol = 1 if design.startswith("unet") else 3, "shapes" if "unet" in design else "skeleton"
    assert metadata.items() >= {"threshold": "0.25", "pixels": "0", "protocol": protocol}.items()
    assert str(Path(__file__).parents[2] / "models").encode() not in path.read_bytes()
    assert b"geoskel::" not in path.read_bytes()

    for batch, height, width in SIZES:
        images = np.random.default_rng(0).integers(0, 200, (batch, height, width, channels), np.uint8)
        files = [tmp_path / f"{height}-{index}.png" for index in range(batch)]
        for file, image in zip(files, images, strict=True):
            Image.fromarray(image[..., 0] if channels == 1 else image).save(file)
        assert run_predict(checkpoint, "--single-view", *files, "--out", tmp_path) == 0
        levels = np.stack([Image.open(tmp_path / "probabilities" / file.name) for file in files])[:, None]
        probabilities = graph(images.transpose(0, 3, 1, 2).copy() / np.float32(255))
        assert probabilities.shape == levels.shape
        np.testing.assert_allclose(255 * probabilities, levels, rtol=0, atol=0.55)  # Levels are rounded.
    assert levels.std() > 10


def test_flags_reach_the_graph_and_its_metadata(tmp_path):
    checkpoint, path = save_net("geoskeletonnet-paper", tmp_path), tmp_path / "net.pt2"
    path.write_text("earlier")
    assert run_predict(checkpoint, "--export", path, "--threshold", 0.7, "--invert", "images", "--overwrite") == 0
    graph, metadata = load_graph(path)
    assert metadata.items() >= {"threshold": "0.7", "pixels": "60000"}.items()
    image = torch.rand(1, 3, 64, 96)
    expected = restore_model(load_checkpoint(checkpoint)).eval()(1 - image).sigmoid()
    torch.testing.assert_close(torch.from_numpy(graph(image.numpy())), expected)


def test_a_net_whose_graph_holds_at_one_size_only_is_refused(tmp_path, monkeypatch, capsys):
    checkpoint = save_net("unet-best", tmp_path)
    monkeypatch.setattr(StagedUNet, "forward", lambda _, image: image if image.shape[2] > 128 else -image)
    assert run_predict(checkpoint, "--export", tmp_path / "net.pt2") == 1
    assert "cannot be exported with a free size" in capsys.readouterr().err
    assert not (tmp_path / "net.pt2").exists()


@pytest.mark.parametrize(("name", "message"), [("net.pt", "ends in .onnx or .pt2"), ("net.pt2", "--overwrite")])
def test_another_file_is_left_alone(tmp_path, capsys, name, message):
    (tmp_path / name).write_text("mine")
    assert run_predict(save_net("unet-best", tmp_path), "--export", tmp_path / name) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("flags", [["a.png", "--export", "net.pt2"], ["--out", "out"], ["a.png"]])
def test_it_either_predicts_or_exports(flags):
    with pytest.raises(SystemExit, match="2"):
        run_predict("checkpoint.pt", *flags)
