"""examples/point_localisation.py, and the comparison of losses that is built on it."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from geoskel_ops import files, find_points, metrics


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module


def write_cells(folder, load, count=6):
    """Enlarged, unequally along the two axes, with a dot image each."""
    folder.mkdir()
    rng = np.random.default_rng(1)
    for number in range(count):
        image, points = load("generated_cells").draw_scene(rng)
        dots = np.zeros((128, 150), bool)
        dots[tuple(((points + 0.5) * dots.shape / 64).astype(int).T)] = True
        Image.fromarray(image).resize(dots.shape[::-1]).save(folder / f"={number}.png")
        Image.fromarray(dots).save(folder / f"={number}_dots.png")
    return folder


def test_it_learns_generated_cells(load, monkeypatch, tmp_path):
    monkeypatch.setattr(load("point_localisation"), "GENERATED", 45)
    load("point_localisation").main(["--steps", "120", "--out", str(tmp_path)])
    assert json.loads((tmp_path / "point-localisation.json").read_text())["f1"] > 0.9


@pytest.mark.parametrize("flags", [["--steps", "50"], ["--steps", "2", "--soft-min", "-9"]], ids=["heat", "hausdorff"])
def test_the_written_points_give_the_written_scores(load, tmp_path, flags):
    data = write_cells(tmp_path / "data", load)
    load("point_localisation").main(["--data", str(data), "--out", str(tmp_path), *flags])
    found, truth = files.read_points(tmp_path / "point-localisation.csv"), files.read_points(data)
    scores = metrics.point_scores([x.points for x in found.values()], [truth[name].points for name in found], 10)
    assert len(found) == 2
    assert scores.items() <= json.loads((tmp_path / "point-localisation.json").read_text()).items()
    assert scores["f1"] > 0.5 or "--soft-min" in flags
    with Image.open(tmp_path / "point-localisation.png") as picture:
        assert picture.format == "PNG"


def test_a_point_follows_its_object_through_shrinking_and_augmentation(load):
    training, point = load("point_training"), np.array([[50.25, 71.5]])
    spot = 255 * np.exp(-np.square(np.indices((101, 139)) - point.reshape(2, 1, 1)).sum(0) / 50)
    scene = training.make_scene(np.dstack([spot.round().astype(np.uint8)] * 3), point, radius=11)
    np.testing.assert_allclose(scene.in_file_pixels(scene.points), point, atol=1e-4)
    torch.manual_seed(0)
    for _ in range(20):
        crop, points = training.random_crop(scene)
        brightest = find_points((crop[0] - crop[0].min()) / 6, threshold=0)[0][:1]
        torch.testing.assert_close(brightest, points, rtol=0, atol=0.3)


def test_the_heat_map_includes_points_just_outside_the_crop(load):
    points = torch.tensor([[-2.0, 5], [7, 9]])
    logits = torch.randn(2, 1, 12, 14, generator=torch.Generator().manual_seed(0))
    nearest = torch.cdist(torch.cartesian_prod(torch.arange(12.0), torch.arange(14.0)), points).amin(1).view(12, 14)
    heat = torch.stack([torch.exp(-nearest.square() / 8), torch.zeros(12, 14)])[:, None]
    loss = load("point_training").heat_map_loss(logits, [points, torch.empty(0, 2)])
    torch.testing.assert_close(loss, F.binary_cross_entropy_with_logits(logits, heat))


def test_bad_data_is_refused_before_training(load, tmp_path, capsys):
    main, data = load("point_localisation").main, write_cells(tmp_path / "data", load, count=2)
    with pytest.raises(ValueError, match="need three images"):
        main(["--data", str(data), "--out", str(tmp_path)])
    with pytest.raises(SystemExit):
        main(["--data", str(data), "--out", str(data)])
    assert "would be taken for data" in capsys.readouterr().err
    data = write_cells(tmp_path / "swapped", load, count=3)
    for number in range(3):
        (data / f"={number}_dots.png").unlink()
        (data / f"={number}.csv").write_text("140,20\n")
    with pytest.raises(ValueError, match=r"=0\.png: its points must be .* within its 128 rows and 150 columns"):
        main(["--data", str(data), "--columns", "yx", "--out", str(tmp_path)])


def test_the_cut_off_loss_by_hand(load):
    """All is off but the pixel beside the point, and one beyond the cut-off."""
    logits = torch.full((1, 1, 64, 64), -100.0)
    logits[0, 0, 10, 11] = logits[0, 0, 40, 40] = 100
    loss = load("compare_point_losses").cut_off_hausdorff(logits, [torch.tensor([[10.0, 10]])], most=1.25)
    assert loss.item() == pytest.approx((1 + 1.25) / 2 + 5 / (1 / 1.5 + 4 / 1.75))


def test_the_comparison_has_a_row_for_each_loss(load, tmp_path, monkeypatch, capsys):
    comparison = load("compare_point_losses")
    monkeypatch.setattr(comparison, "choose_decoding", lambda *_: {})
    comparison.compare([str(write_cells(tmp_path / "data", load, count=3)), "--steps", "1"])
    assert [row.split(" | ")[0][2:] for row in capsys.readouterr().out.splitlines()[2:]] == list(comparison.LOSSES)
