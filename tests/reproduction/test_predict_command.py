import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from reproduction_helpers import TINY_GEO, TINY_UNET, assert_same_weights, run_predict, run_train, write_dataset

from models import StagedUNet
from training import tiles
from training.datasets import Sample
from training.inference import Predictor, load_predictor
from training.pictures import encode_png
from training.runtime import Runtime
from training.scoring import choose_threshold


class Brightness(torch.nn.Module):
    """Predicts each pixel's own grey level."""

    def forward(self, image):
        return image[:, :1].logit()


def brightness(protocol, views="all"):
    return Predictor(Brightness(), Runtime.choose("cpu", "float32"), protocol, 0, 32, [1.0], views, 0.5)


@pytest.fixture(scope="module", params=[TINY_UNET, TINY_GEO], ids=["unet", "geoskeletonnet"])
def root(request, tmp_path_factory):
    root = write_dataset(tmp_path_factory.mktemp("predict"))
    flags = ["--recipe", "best", "--steps", 3, "--data", root, "--out", root / "run"]
    assert run_train(*request.param, *flags) == 0
    return root


def test_views_are_turned_back_before_they_are_averaged():
    grey = np.random.default_rng(0).integers(0, 256, (37, 70), np.uint8)
    np.testing.assert_equal(brightness("shapes").probabilities(np.dstack([grey] * 3)), grey)


def test_the_threshold_separates_the_label_from_the_rest():
    label = np.eye(16, dtype=bool)
    sample = Sample("line", np.dstack([np.where(label, 54, 51).astype(np.uint8)] * 3), label)
    assert choose_threshold(brightness("shapes"), [sample]) == 0.21


def test_a_ridge_becomes_one_line_and_faint_noise_becomes_none():
    ridge = np.tile(250 * np.exp(-(((np.arange(41) - 20) / 4) ** 2)), (40, 1)).astype(np.uint8)
    skeleton = brightness("skeleton").skeleton(ridge)
    assert set(np.nonzero(skeleton)[1]) == {20}
    assert skeleton[5:-5, 20].all()
    assert not brightness("skeleton").skeleton(ridge // 25).any()


def test_a_large_images_broad_ridge_is_one_line_too():
    rows, columns = np.mgrid[:800, :800]
    distance = (columns - 250 - 0.4 * rows) / 80
    noise = np.random.default_rng(0).normal(0, 2, distance.shape)
    ridge = (240 * np.exp(-(distance**2)) + noise).clip(0).astype(np.uint8)
    skeleton = replace(brightness("skeleton"), pixels=1600).skeleton(ridge)
    assert (skeleton[150:650].sum(axis=1) == 1).mean() > 0.95
    assert np.abs(distance[skeleton]).max() < 0.3


def test_it_repeats_the_runs_own_predictions(root, tmp_path, capsys):
    assert run_predict(root / "run/checkpoint.pt", root / "images/s2.png", "--out", tmp_path) == 0
    assert " of 1 image to " in capsys.readouterr().out
    expected = (root / "run/predictions/s2.png").read_bytes()
    assert expected in [(tmp_path / kind / "s2.png").read_bytes() for kind in ("skeletons", "probabilities")]


def test_outputs_have_each_images_size_and_a_bad_file_holds_up_no_other(root, tmp_path, capsys):
    sizes = {"dot": (1, 1), "row é": (150, 1), "long" * 62: (83, 45)}
    for (name, size), mode in zip(sizes.items(), ["L", "RGBA", "I;16"], strict=True):
        Image.new(mode, size).save(tmp_path / f"{name}.png")
    (tmp_path / "broken.jpg").write_text("not a picture")
    assert run_predict(root / "run", tmp_path, "--out", tmp_path / "out", "--single-view") == 1
    assert "broken.jpg" in capsys.readouterr().err
    for kind in ("skeletons", "overlays", "probabilities"):
        assert {path.stem: Image.open(path).size for path in (tmp_path / "out" / kind).iterdir()} == sizes


def test_an_image_too_large_for_the_network_is_refused_by_name(root, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("training.inference.MAX_NETWORK_PIXELS", 2000)
    assert run_predict(root / "run", root / "images/s0.png", "--out", tmp_path) == 1
    assert re.search(r"s0\.png: .* past the network's limit", capsys.readouterr().err)


def test_nothing_is_replaced_unasked_and_an_input_never(root, tmp_path, capsys):
    command = [root / "run", root / "images/s0.png", "--out", tmp_path]
    assert [run_predict(*command), run_predict(*command), run_predict(*command, "--overwrite")] == [0, 1, 0]
    assert run_predict(root / "run", tmp_path / "skeletons", "--out", tmp_path, "--overwrite") == 1
    assert "is one of the images" in capsys.readouterr().err
    assert run_predict(root / "run", root / "images", root / "labels", "--out", tmp_path / "new") == 1
    assert "would both be written" in capsys.readouterr().err


@pytest.mark.parametrize("label", ["s0.png", "s0.tif", "s0_mask.png"])
def test_labels_are_neither_replaced_nor_shadowed(root, tmp_path, capsys, label):
    (tmp_path / "skeletons").mkdir()
    Image.open(root / "labels/s0.png").save(tmp_path / "skeletons" / label)
    before = (tmp_path / "skeletons" / label).read_bytes()
    assert run_predict(root / "run", root / "images/s0.png", "--out", tmp_path, "--overwrite") == 1
    assert f"{label} is not as predict.py wrote it" in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.rglob("*.*")] == [before]


def test_a_result_that_was_corrected_by_hand_is_the_users(root, tmp_path):
    command = [root / "run", root / "images/s0.png", "--out", tmp_path, "--overwrite"]
    assert run_predict(*command) == 0
    image = Image.open(tmp_path / "skeletons/s0.png")
    image.putpixel((0, 0), 255 - image.getpixel((0, 0)))
    (tmp_path / "skeletons/s0.png").write_bytes(edited := encode_png(np.array(image), image.info))
    assert run_predict(*command) == 1
    assert (tmp_path / "skeletons/s0.png").read_bytes() == edited


def test_a_checkpoint_reads_images_as_its_run_did(tmp_path, capsys):
    light, dark = write_dataset(tmp_path / "light", 4), tmp_path / "dark"
    shutil.copytree(light, dark)
    for path in (dark / "images").iterdir():
        Image.fromarray(np.rint(4095 - np.array(Image.open(path))[..., 0] / 255 * 4095).astype(np.uint16)).save(path)
    flags = [*TINY_UNET, "--stages", 1, "--steps", 2]
    assert run_train(*flags, "--data", dark, "--out", dark / "run") == 1
    assert run_train(*flags, "--data", dark, "--out", dark / "run", "--invert", "images") == 0
    assert run_train(*flags, "--data", light, "--out", light / "run") == 0
    assert_same_weights(light / "run", dark / "run")
    assert load_predictor(dark / "run", Runtime.choose("cpu")).conventions.white == 4095
    capsys.readouterr()
    assert run_predict(light / "run", dark / "images", "--out", tmp_path / "refused") == 1
    assert "--invert images" in capsys.readouterr().err
    results = set()
    for number, (run, images, *more) in enumerate(
        [(light, light), (dark, dark), (light, dark, "--invert", "images"), (dark, light, "--invert", "none")]
    ):
        assert run_predict(run / "run", images / "images/s0.png", "--out", tmp_path / str(number), *more) == 0
        results.add((tmp_path / f"{number}/probabilities/s0.png").read_bytes())
    assert len(results) == 1


@pytest.mark.parametrize("design", ["paper", "best"])
def test_a_large_image_is_predicted_in_tiles_as_it_would_be_whole(design, monkeypatch):
    torch.manual_seed(0)
    model = StagedUNet(design, 2)
    list(model.parameters())[-1].data.zero_()  # The last bias would keep every probability near 0.
    image = np.random.default_rng(0).integers(0, 40, (70, 2500, 3), np.uint8)
    image[10:50, 700:800] = 255  # Only the first tile holds the level that all are scaled by.
    for layer in model.modules():
        layer.momentum = 1.0  # So that one pass gives the norms a scale at which the output shows every layer.
    model(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
    predictor = replace(brightness("shapes", "none"), model=model)
    whole, widths = predictor.probabilities(image), []
    monkeypatch.setattr(tiles, "_MOST_PIXELS", 1)
    model.stages[0].register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[3]))
    assert np.ptp(whole) > 20
    np.testing.assert_allclose(predictor.probabilities(image), whole, atol=1)
    assert widths == [1280, 1280, 992]


def test_a_tiles_edge_is_not_taken_for_a_thick_shapes_outline(monkeypatch):
    class Ridges(torch.nn.Module):
        def forward(self, features):
            return 20 * (0.5 - features[:, 2:].amax(1, keepdim=True))  # No step leads uphill.

    model = StagedUNet("best", 2, distances=True)
    model.stages[0] = Ridges()
    monkeypatch.setattr(tiles, "_MOST_PIXELS", 1)
    band = np.full((701, 1800, 3), 255, np.uint8)
    found = replace(brightness("shapes", "none"), model=model).probabilities(band)[:, 360:-360] > 127
    assert found[350].all()
    assert found.sum() == found.shape[1]


def test_an_image_that_exhausts_the_memory_is_named_and_holds_up_no_other(root, tmp_path, monkeypatch, capsys):
    def probabilities(_, image):
        if image.shape[0] > 64:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        return image[..., 0]

    monkeypatch.setattr(Predictor, "probabilities", probabilities)
    Image.new("L", (70, 70)).save(tmp_path / "large.png")
    assert run_predict(root / "run", tmp_path / "large.png", root / "images/s0.png", "--out", tmp_path) == 1
    assert "large.png: out of memory" in capsys.readouterr().err
    assert (tmp_path / "skeletons/s0.png").exists()
