import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from reproduction_helpers import TINY_GEO, TINY_UNET, run_predict, run_train, write_dataset

from training.datasets import Sample
from training.inference import Predictor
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
