"""`geoskel evaluate` and `geoskel info`, from files to printed scores."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import io, ndimage

from geoskel_ops import native
from geoskel_ops.cli import main


def line(y, shape=(120, 160)):
    mask = np.zeros(shape, np.uint8)
    mask[y, 20:120] = 255
    return mask


@pytest.fixture
def geoskel(tmp_path, monkeypatch, capsys):
    """Runs a command beside two pairs: one exact, and one two pixels off."""
    monkeypatch.chdir(tmp_path)
    Path("predictions").mkdir()
    Path("truth").mkdir()
    Image.fromarray(line(50)).save("predictions/a.png")
    Image.fromarray(line(50)).save("truth/a.jpg")
    Image.fromarray(line(52) // 255).save("predictions/b.png")
    io.savemat("truth/gt_b.mat", {"gt": line(50)})

    def run(command):
        return main(command.split()), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("shapes", {"images": 2, "f1": 0.5, "m_ccorr": 1, "m_ccorr_printed": 0.75, "hausdorff": 1}),
        ("skeleton", {"ods": 1, "ois": 1}),
        ("skeleton --tolerance 0.005", {"ods": 0.5}),
        ("edges --thresholds 1 --no-suppression", {"ods": 0.5, "threshold": 0.5}),
    ],
)
def test_json_scores(geoskel, options, expected):
    status, output, errors = geoskel(f"evaluate predictions truth --json --protocol {options}")
    assert (status, errors) == (0, "")
    assert expected.items() <= json.loads(output).items()


def test_one_pair_of_files_prints_a_table(geoskel):
    _, output, _ = geoskel("evaluate predictions/b.png truth/a.jpg --protocol shapes")
    assert [row.split() for row in output.splitlines()[:3]] == [
        ["Images", "1"],
        ["F1", "0.0000"],
        ["M-CCORR", "1.0000"],
    ]


def test_labels_without_a_prediction_are_counted_and_named(geoskel):
    Path("predictions/b.png").unlink()
    _, output, errors = geoskel("evaluate predictions truth --protocol shapes --json")
    assert {"images": 1, "unscored_labels": 1, "f1": 1}.items() <= json.loads(output).items()
    assert "1 of 2" in errors
    assert "gt_b.mat" in errors


@pytest.mark.parametrize(
    ("spoil", "folders", "words"),
    [
        (lambda: None, "nowhere truth", ["nowhere", "No such file"]),
        (lambda: None, "predictions .", ["no image", "predictions, truth"]),
        (lambda: Path("truth/a.jpg").unlink(), "predictions truth", ["no label for a.png"]),
        (lambda: Path("predictions/b.png").write_text("?"), "predictions truth", ["b.png", "damaged"]),
        (
            lambda: Image.fromarray(line(5, (60, 160))).save("predictions/b.png"),
            "predictions truth",
            ["b.png", "gt_b.mat", "(60, 160)", "(120, 160)"],
        ),
    ],
)
def test_bad_input_gets_one_line_that_names_it(geoskel, spoil, folders, words):
    spoil()
    status, output, errors = geoskel(f"evaluate {folders} --protocol skeleton")
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert all(word in errors for word in words)


def f1(result):
    status, output, errors = result
    assert (status, errors) == (0, "")
    return json.loads(output)["f1"]


def test_a_files_prediction_is_scored_and_not_the_truth_beside_it(geoskel):
    io.savemat("both.mat", {"pred": line(70) / 255, "gt": line(50), "net": {"refined": line(50)}})
    command = "evaluate both.mat both.mat --protocol shapes --json"
    assert f1(geoskel(command)) == 0
    assert f1(geoskel(f"{command} --prediction-variable net.refined")) == 1
    assert f1(geoskel(f"{command} --label-variable pred")) == 1


def test_each_side_is_inverted_by_itself(geoskel):
    Image.fromarray(~line(50)).save("paper.png")
    command = "evaluate paper.png paper.png --protocol shapes --json"
    assert "--invert predictions" in geoskel(f"{command} --invert labels")[2]
    assert f1(geoskel(f"{command} --invert labels predictions")) == 1
    assert f1(geoskel(f"{command} --invert labels --invert none")) == 0


@pytest.mark.parametrize(("protocol", "score"), [("shapes", "f1"), ("skeleton", "ods"), ("edges", "ods")])
def test_void_pixels_count_neither_way(geoskel, protocol, score):
    label = line(50) // 255
    label[80:] = 255
    Image.fromarray(label).save("void.png")
    Image.fromarray(line(50) + line(100)).save("both-lines.png")
    assert "--void 255" in geoskel(f"evaluate both-lines.png void.png --protocol {protocol}")[2]
    for prediction in ("both-lines.png", "void.png"):
        _, output, _ = geoskel(f"evaluate {prediction} void.png --protocol {protocol} --void 255 --json")
        assert json.loads(output)[score] == 1


@pytest.mark.parametrize(
    ("name", "levels", "protocol"),
    [
        ("classes.png", (1, 2, 0), "shapes"),
        ("classes.png", (1, 2, 3), "edges"),
        ("classes.png", (85, 170, 255), "shapes"),
        ("void.png", (1, 255, 0), "skeleton"),
        ("ones.jpg", (1, 0, 0), "shapes"),
        ("ones.jpg", (1, 1, 1), "skeleton"),
    ],
)
def test_classes_and_erased_masks_are_not_scored_as_faint_maps(geoskel, name, levels, protocol):
    Image.fromarray(sum(line(50 + 9 * row) // 255 * level for row, level in enumerate(levels))).save(name)
    status, _, errors = geoskel(f"evaluate {name} predictions/a.png --protocol {protocol}")
    assert status == 1
    assert f"{name}: too faint" in errors


def test_a_faint_map_is_right_where_there_is_nothing_to_find(geoskel):
    Image.fromarray(line(50) // 255 + line(60) // 127).save("faint.png")
    Image.fromarray(0 * line(50)).save("empty.png")
    assert f1(geoskel("evaluate faint.png empty.png --protocol shapes --json")) == 1


def test_labels_that_jpeg_erased_are_refused(geoskel):
    Image.fromarray(line(50) // 255).save("ones.jpg")
    assert "save labels as PNG" in geoskel("evaluate predictions/a.png ones.jpg --protocol shapes")[2]


@pytest.mark.parametrize("faint", [1, 5])
def test_one_faint_map_among_soft_ones_is_a_miss(geoskel, faint):
    ridge = ndimage.gaussian_filter1d(line(50) / 255, 0.7, axis=0)
    Image.fromarray(line(50)).save("truth/c.png")
    for name, peak in (("a", 255), ("b", faint), ("c", 240)):
        Image.fromarray(np.rint(peak * ridge / ridge.max()).astype(np.uint8)).save(f"predictions/{name}.png")
    assert f1(geoskel("evaluate predictions truth --protocol shapes --json")) == pytest.approx(2 / 3)


def test_info_describes_the_native_libraries(geoskel):
    assert geoskel("info") == (0, native.describe() + "\n", "")


def test_the_kernels_running_out_of_memory_leaves_no_traceback(geoskel, monkeypatch):
    def fail():
        raise RuntimeError("CPU out of memory in geoskel_ops; try fewer or smaller maps")

    monkeypatch.setattr(native, "describe", fail)
    assert geoskel("info") == (1, "", "geoskel: error: out of memory.\n")


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("evaluate predictions truth --protocol shapes", closed_pipe, (141, "")),
        ("--help", closed_pipe, (0, "")),
        pytest.param(
            "info",
            lambda: Path("/dev/full").open("w"),  # noqa: SIM115
            (1, "geoskel: error: [Errno 28] No space left on device\n"),
            marks=pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full"),
        ),
    ],
)
@pytest.mark.usefixtures("geoskel")
def test_output_that_cannot_be_written_leaves_no_traceback(command, output, expected, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    program = [sys.executable, "-c", "import sys; from geoskel_ops.cli import main; sys.exit(main())"]
    with output() as stdout:
        ended = subprocess.run([*program, *command.split()], stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, ended.stderr) == expected
