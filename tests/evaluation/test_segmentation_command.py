"""`geoskel evaluate --protocol segmentation`, and `--per-image` under every protocol."""

import csv
import json
import math
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from geoskel_ops import metrics
from geoskel_ops.cli import main

SPACING = (2.5, 0.5, 0.75)
TRUTH = np.zeros((8, 20, 24), np.uint8)
TRUTH[1:5, 2:9, 3:20], TRUTH[2:7, 12:18, 5:11] = 1, 2
PREDICTION = np.roll(TRUTH, (1, 2), (0, 1))
MASK = TRUTH[3] == 1
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)


@pytest.fixture
def geoskel(tmp_path, monkeypatch, capsys):
    """Gives the JSON, or else the error."""
    monkeypatch.chdir(tmp_path)
    Path("p").mkdir()
    Path("t").mkdir()

    def run(options="", protocol="segmentation"):
        status = main(f"evaluate p t --json --protocol {protocol} {options}".split())
        output, errors = capsys.readouterr()
        return errors if status else json.loads(output)

    return run


def save(path, values, spacing=SPACING):
    if ".nii" in path:
        nibabel.save(nibabel.Nifti1Image(values, np.diag([*spacing, 1])), path)
    elif path.endswith(".tif"):
        metadata = {"spacing": spacing[0], "axes": "ZYX"}
        tifffile.imwrite(path, values, imagej=True, resolution=(1 / spacing[2], 1 / spacing[1]), metadata=metadata)
    elif path.endswith(".npy"):
        np.save(path, values)
    else:
        (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(path)


def with_palette(classes, colours=COLOURS):
    image = Image.fromarray(classes)
    image.putpalette(colours.ravel().tolist())
    return image


def assert_scores(result, prediction, truth, **options):
    batches = prediction[None, None], truth[None, None]
    expected = metrics.segmentation_scores(*batches, num_classes=3, include_background=False, **options)
    for name, scores in expected.items():
        assert [result["classes"][label][name] for label in "12"] == pytest.approx(scores[0].tolist())
        assert result[name] == pytest.approx(scores.mean().item())


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("prediction", "truth", "dtype", "options"),
    [
        ("nii.gz", "nii", np.float64, ""),
        ("npy", "nii.gz", np.int16, ""),
        ("tif", "tif", np.uint8, ""),
        ("npy", "npy", np.int64, "--spacing 2.5 0.5 0.75"),
    ],
)
def test_volumes_are_scored_by_class_with_their_spacing(geoskel, prediction, truth, dtype, options):
    save(f"p/a.{prediction}", PREDICTION.astype(dtype))
    save(f"t/a.{truth}", TRUTH.astype(dtype))
    assert_scores(geoskel(f"--tolerance 2.5 {options}"), PREDICTION, TRUTH, spacing=SPACING, tolerance=2.5)


def test_a_single_slice_is_a_map_unless_it_is_given_three_spacings(geoskel):
    save("p/a.nii", PREDICTION[3, ..., None])
    save("t/a.nii", TRUTH[3, ..., None])
    assert_scores(geoskel(), PREDICTION[3], TRUTH[3], spacing=SPACING[:2])
    assert_scores(geoskel("--spacing 2"), PREDICTION[3], TRUTH[3], spacing=2)
    assert_scores(geoskel("--spacing 1 1 2"), PREDICTION[3, ..., None], TRUTH[3, ..., None], spacing=(1, 1, 2))


@pytest.mark.parametrize("form", [with_palette, np.uint16, lambda classes: np.dstack([classes] * 3)])
def test_pictures_of_classes(geoskel, form):
    save("p/a.png", PREDICTION[3])
    save("t/a.png", form(TRUTH[3]))
    assert_scores(geoskel(), PREDICTION[3], TRUTH[3])


@pytest.mark.parametrize("mask", [MASK, ~MASK], ids=["sparse", "filling the frame"])
def test_every_form_of_a_mask_scores_alike(geoskel, mask):
    noise = np.random.default_rng(0).uniform(0, 0.45, mask.shape)
    soft, bright = abs(mask - noise), np.uint8(255) * mask
    predictions = {
        "a.png": mask,
        "b.png": np.uint8(mask),
        "c.png": np.uint8(255 * soft),
        "d.npy": soft[None],
        "e.jpg": bright,
        "f.png": COLOURS[np.uint8(mask)],
        "g.png": with_palette(np.uint8(~mask), COLOURS[1::-1]),
    }
    for index, (name, values) in enumerate(predictions.items()):
        save(f"p/{name}", values)
        save(f"t/{name[0]}.{('gif', 'png', 'jpg')[index % 3]}", np.uint8(mask) if index % 3 == 1 else bright)
    result = geoskel()
    assert (result["images"], result["dice"], result["hausdorff"], "classes" in result) == (7, 1, 0, False)


def test_a_faint_map_among_soft_ones_is_a_miss(geoskel):
    soft = ndimage.gaussian_filter(MASK * 1.0, 1.5)
    for name, peak in (("a", 255), ("b", 5), ("c", 255)):
        save(f"p/{name}.png", np.uint8(peak * soft))
        save(f"t/{name}.png", np.uint8(255 * soft) > 127)
    assert geoskel()["dice"] == pytest.approx(2 / 3)


def test_void_and_inverted_files(geoskel):
    label = np.where(TRUTH[3] == 2, 255, TRUTH[3])
    save("p/a.png", TRUTH[3] == 0)
    save("t/a.png", label)
    assert "--void 255" in geoskel()
    assert geoskel("--void 255")["dice"] == 0
    assert geoskel("--void 255 --invert predictions")["dice"] == 1
    assert geoskel("--void 255 --invert labels")["dice"] == 1


def test_a_class_keeps_its_number_in_files_that_lack_the_others(geoskel, capsys):
    for name, predicted, true in (("a", 1, 1), ("b", 1, 7), ("c", 0, 0)):
        save(f"p/{name}.png", np.uint8(predicted) * MASK)
        save(f"t/{name}.png", np.uint8(true) * MASK)
    classes = geoskel("--per-image rows.csv")["classes"]
    assert {label: (row["labelled"], row["dice"]) for label, row in classes.items()} == {
        "1": (1, pytest.approx(2 / 3)),
        "7": (1, pytest.approx(2 / 3)),
    }
    assert [float(row["class_7_assd"]) for row in rows_of("rows.csv")] == [0, math.hypot(20, 24), 0]
    main(["evaluate", "p", "t", "--protocol", "segmentation"])
    assert capsys.readouterr().out.splitlines()[-1].split()[:3] == ["7", "1", "0.6667"]


@pytest.mark.parametrize(
    ("name", "prediction", "truth", "spacing", "words"),
    [
        ("a.nii", TRUTH[1:], TRUTH, SPACING, "(7, 20, 24) but the truth's is (8, 20, 24)"),
        ("a.nii", TRUTH, TRUTH, (1, 1, 1), "1 x 1 x 1 but the label's is 2.5 x 0.5 x 0.75"),
        ("a.tif", TRUTH, TRUTH, (2, 0.5, 0.75), "--spacing"),
        ("a.nii", TRUTH, TRUTH, (-2.5, -0.5, 0.75), "LPS but the label's RAS"),
        ("a.npy", TRUTH / 2, TRUTH, SPACING, "fractions"),
        ("a.npy", TRUTH, TRUTH / 2, SPACING, "such as 0.5"),
        ("a.npy", MASK - 0.5, MASK, SPACING, "logits"),
        ("a.npy", MASK, np.where(MASK, np.nan, 0), SPACING, "NaN"),
        ("a.npy", np.stack([TRUTH] * 2), TRUTH, SPACING, "channels"),
        ("a.npy", COLOURS[TRUTH[3]], COLOURS[TRUTH[3]], SPACING, "channels-last"),
        ("a.npy", np.arange(TRUTH.size).reshape(TRUTH.shape), TRUTH, SPACING, "limit of 1,000"),
        ("a.png", TRUTH[3], COLOURS[TRUTH[3]], SPACING, "palette"),
        ("a.png", MASK, np.linspace(0, 255, MASK.size).astype(np.uint8).reshape(MASK.shape), SPACING, "shades of grey"),
        ("a.jpg", np.uint8(MASK), np.uint8(255) * MASK, SPACING, "JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_disagree_or_are_ambiguous_are_refused_by_name(geoskel, name, prediction, truth, spacing, words):
    save(f"p/{name}", prediction, spacing)
    save(f"t/{name}", truth)
    error = geoskel("--per-image rows.csv")
    assert name in error
    assert words in error
    assert not Path("rows.csv").exists()


def test_classes_that_are_numbered_differently_are_refused(geoskel):
    save("p/a.png", TRUTH[3] * 100)
    save("t/a.png", MASK)
    assert "labels are masks" in geoskel()
    save("p/a.png", TRUTH[3])
    save("t/a.png", TRUTH[3] * 100)
    assert "[1, 2] and the labels [100, 200]" in geoskel()


def test_a_terminal_shows_progress(geoskel, monkeypatch, capsys):
    save("p/a.png", MASK)
    save("t/a.png", MASK)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    main(["evaluate", "p", "t", "--protocol", "segmentation"])
    assert "0/1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("protocol", "column"), [("shapes", "f1"), ("skeleton", "best_f"), ("edges", "best_f"), ("segmentation", "dice")]
)
def test_each_image_gets_a_row_in_which_its_name_stays_text(geoskel, protocol, column):
    cells = {"+1": "'+1", "-2": "'-2", "007": "007", "=1+1": "'=1+1", "@a": "'@a", "b;=1": "b;'=1", "é, f": "é, f"}
    line = np.zeros((40, 40), bool)
    line[20, 8:32] = True
    for name in cells:
        save(f"p/{name}.png", line.T if name == "007" else line)
        save(f"t/{name}.png", line)
    assert geoskel("--per-image rows.csv", protocol) == geoskel("", protocol)
    perfect = {row["name"]: float(row[column]) == 1 for row in rows_of("rows.csv")}
    assert perfect == {f"{cell}.png": cell != "007" for cell in cells.values()}


@pytest.mark.parametrize("path", ["t/a.png", "nowhere/rows.csv"])
def test_rows_go_to_a_csv_file_and_replace_nothing_else(geoskel, path):
    assert f".csv file in a folder that exists, not {Path(path)}" in geoskel(f"--per-image {path}")
