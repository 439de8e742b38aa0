"""Writes that the system really refuses name their file and lose nothing."""

import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from reproduction_helpers import TINY_UNET, assert_same_weights, before_update, run_predict, run_train, write_dataset

from training.checkpoints import load_checkpoint
from training.saving import partial_path

FULL_DEVICE = Path("/dev/full")
pytestmark = pytest.mark.skipif(not FULL_DEVICE.exists(), reason="needs /dev/full")


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    data = write_dataset(tmp_path_factory.mktemp("data"))
    return [*TINY_UNET, "--data", data, "--stages", 1, "--steps", 3, "--save-every", 0]


@pytest.fixture(scope="module")
def whole(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert run_train(*flags, "--out", folder) == 0
    return folder


@contextmanager
def files_limited_to(size):
    """Longer writes fail partway through."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)  # Python would leave a .pyc cut short.
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_checkpoint_cut_short_leaves_the_one_before(flags, whole, tmp_path, capsys):
    # Only the first checkpoint fits, since it has no optimiser state.
    with files_limited_to((whole / "checkpoint.pt").stat().st_size * 3 // 2):
        assert run_train(*flags, "--out", tmp_path) == 1
    assert f"{tmp_path}/checkpoint.pt: File too large" in capsys.readouterr().err
    assert contents(tmp_path).keys() == {"checkpoint.pt", "log.txt", "settings.json"}
    assert load_checkpoint(tmp_path)["progress"]["update"] == 0
    assert run_train("--resume", "--out", tmp_path) == 0
    assert_same_weights(tmp_path, whole)


@pytest.mark.parametrize(
    ("name", "updates_kept"),
    [("checkpoint.pt", 2), ("predictions/s8.png", 3), ("learning_curves.png", 3), ("metrics.json", 3)],
)
def test_a_run_resumes_after_any_file_failed(flags, whole, tmp_path, monkeypatch, capsys, name, updates_kept):
    def fill(_):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        partial_path(tmp_path / name).symlink_to(FULL_DEVICE)

    with monkeypatch.context() as patch:
        before_update(patch, 0, 2, fill)
        assert run_train(*flags, "--out", tmp_path) == 1
    assert f"{tmp_path / name}: No space left on device" in capsys.readouterr().err
    assert load_checkpoint(tmp_path)["progress"]["update"] == updates_kept
    assert not (tmp_path / "metrics.json").exists()
    assert run_train("--resume", "--out", tmp_path) == 0
    assert_same_weights(tmp_path, whole)
    assert contents(tmp_path).keys() == contents(whole).keys()


def test_a_log_that_cannot_be_written_is_reported(whole, tmp_path, capsys):
    for name in ("settings.json", "checkpoint.pt"):
        (tmp_path / name).write_bytes((whole / name).read_bytes())
    (tmp_path / "log.txt").symlink_to(FULL_DEVICE)
    assert run_train("--resume", "--out", tmp_path) == 1
    assert capsys.readouterr().err == f"train.py: error: {tmp_path}/log.txt: No space left on device\n"


@pytest.mark.parametrize(("size", "name"), [(100, "settings.json"), (10_000, "checkpoint.pt")])
def test_overwrite_keeps_the_earlier_run_if_the_new_one_cannot_start(flags, whole, capsys, size, name):
    before = contents(whole)
    with files_limited_to(size):
        assert run_train(*flags, "--out", whole, "--overwrite", "--seed", 1) == 1
    assert f"{whole / name}: File too large" in capsys.readouterr().err
    assert contents(whole) == before


def test_an_images_earlier_results_stay_unless_all_new_ones_fit(whole, tmp_path, capsys):
    image, out = tmp_path / "a.png", tmp_path / "out"
    Image.new("L", (9, 9)).save(image)
    assert run_predict(whole, image, "--out", out) == 0
    before = contents(out)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(image)
    with files_limited_to(4000):  # The skeleton fits, and the overlay after it does not.
        assert run_predict(whole, image, "--out", out, "--overwrite", "--threshold", 0.999) == 1
    assert f"{out}/overlays/a.png: File too large" in capsys.readouterr().err
    assert contents(out) == before
