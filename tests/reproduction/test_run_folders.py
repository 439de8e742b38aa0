"""A run's folder is its own while it lives, and --overwrite and --resume touch only what belongs to it."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
import torch
from PIL import Image
from reproduction_helpers import TINY_UNET, assert_same_weights, before_update, run_predict, run_train, write_dataset

from training.checkpoints import load_checkpoint
from training.claiming import claim_folder
from training.pictures import encode_png
from training.runtime import Runtime

FIRST_UNET = [*TINY_UNET, "--input-scale", 1, "--norm-momentum", 0.1]  # As the first release trained it.


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    return [*FIRST_UNET, "--data", write_dataset(tmp_path_factory.mktemp("data")), "--stages", 1, "--steps", 2]


@pytest.fixture(scope="module")
def finished(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert run_train(*flags, "--out", folder) == 0
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_settings(run, **changes):
    path = run / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_as_first_release(run):
    """It had no settings in the checkpoint, none for reading files, and no note in its pictures."""
    checkpoint, settings = load_checkpoint(run), json.loads((run / "settings.json").read_text())
    del checkpoint["settings"]
    torch.save(checkpoint, run / "checkpoint.pt")
    reading = ("invert", "white", "void", "label_variable", "prediction_variable")
    training = "trim", "late_loss", "norm_momentum", "average", "cldice_iter", "optimizer"
    for name in (*reading, *training, "input_scale", "levels", "stride", "distances"):
        del settings[name]
    (run / "settings.json").write_text(json.dumps(settings))
    for path in run.glob("predictions/*.png"):
        path.write_bytes(encode_png(np.array(Image.open(path))))


def test_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    together = Barrier(6, timeout=30)

    def claim(_):
        together.wait()
        with claim_folder(None, "net", Runtime.choose("cpu"), latest=False) as folder:
            together.wait()
            return folder.path

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(claim, range(6)))) == 6
    assert not list(Path("runs").iterdir())


def test_resuming_takes_the_highest_number_past_a_gap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("net", "net-3", "net-10", "net-old"):
        Path("runs", name).mkdir(parents=True)
    with claim_folder(None, "net", Runtime.choose("cpu"), latest=True) as folder:
        assert folder.path == Path("runs/net-10")


def test_a_live_runs_folder_is_refused_to_others(flags, finished, tmp_path, monkeypatch, capsys):
    statuses = []

    def intrude(_):
        statuses.extend(run_train(*flags, "--out", tmp_path, *more) for more in ([], ["--resume"], ["--overwrite"]))

    before_update(monkeypatch, 0, 1, intrude)
    assert run_train(*flags, "--out", tmp_path) == 0
    assert (statuses, capsys.readouterr().err.count("still going")) == ([1, 1, 1], 3)
    assert_same_weights(tmp_path, finished)


@pytest.mark.parametrize("first_release", [False, True])
def test_overwrite_removes_the_runs_predictions_and_keeps_the_users_files(flags, run, tmp_path, first_release):
    if first_release:
        save_as_first_release(run)
    else:
        shutil.copy(run / "predictions/s2.png", run / "predictions/keep this.png")
    (run / "predictions/mine").mkdir()
    (run / "predictions/mine/notes.txt").write_text("mine")
    Image.new("L", (64, 64), 7).save(run / "predictions/figure.png")
    mine = {path: data for path, data in contents(run / "predictions").items() if path.stem not in ("s2", "s8")}
    (tmp_path / "list.txt").write_text("s5")
    assert run_train(*flags, "--out", run, "--overwrite", "--split", tmp_path / "list.txt") == 0
    (run / "predictions/s5.png").unlink()
    assert contents(run / "predictions") == mine


@pytest.mark.parametrize("name", ["settings.json", "log.txt", "checkpoint.pt", "metrics.json", "predictions/s2.png"])
def test_overwrite_refuses_another_programs_file_of_the_same_name(flags, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    assert run_train(*flags, "--out", tmp_path, "--overwrite") == 1
    assert str(tmp_path / name) in capsys.readouterr().err
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


@pytest.mark.parametrize("other", [["--seed", 1], ["--loss", "dice"], ["--invert", "none"]])
def test_another_runs_checkpoint_is_not_resumed(flags, run, tmp_path, capsys, other):
    assert run_train(*flags, *other, "--out", tmp_path / "other") == 0
    shutil.copy(tmp_path / "other/checkpoint.pt", run)
    before = contents(run)
    assert run_train("--resume", "--out", run) == 1
    assert f"their {other[0][2:]} differs" in capsys.readouterr().err
    assert contents(run) == before


@pytest.mark.parametrize(
    ("name", "value", "first_release"),
    [
        ("steps", 2.5, False),
        ("shift", "false", False),
        ("fingerprint", 0, False),
        ("test_views", "all", True),
        ("pad_to", 8, True),
    ],
)
def test_edited_settings_are_not_resumed(run, capsys, name, value, first_release):
    if first_release:
        save_as_first_release(run)
    edit_settings(run, **{name: value})
    assert run_train("--resume", "--out", run) == 1
    assert f"their {name} differs" in capsys.readouterr().err


def test_a_setting_of_the_wrong_type_leaves_no_traceback(run, capsys):
    (run / "checkpoint.pt").unlink()
    edit_settings(run, lr="0.1")
    assert run_train("--resume", "--out", run) == 1
    assert "settings.json: a setting has the wrong type" in capsys.readouterr().err


def test_a_run_of_the_first_release_resumes_on_its_data_as_it_read_them(tmp_path, monkeypatch):
    data = write_dataset(tmp_path / "data", 4)
    for path in (data / "images").iterdir():  # Dark on white, in 12 bits.
        Image.fromarray(~np.array(Image.open(path))[..., 0] * np.uint16(16)).save(path)
    flags = [*FIRST_UNET, "--data", data, "--steps", 2, "--holdout", 0, "--invert", "none", "--white", 65535]
    assert run_train(*flags, "--out", tmp_path / "whole") == 0
    before_update(monkeypatch, 0, 0, lambda _: signal.raise_signal(signal.SIGINT))
    assert run_train(*flags, "--out", tmp_path / "old") == 130
    save_as_first_release(tmp_path / "old")
    assert run_predict(tmp_path / "old", data / "images", "--out", tmp_path / "out", "--invert", "none") == 0
    edit_settings(spoiled := shutil.copytree(tmp_path / "old", tmp_path / "spoiled"), lr=0.5)
    assert run_train("--resume", "--out", spoiled) == 1
    assert run_train("--resume", "--out", tmp_path / "old") == 0
    assert_same_weights(tmp_path / "whole", tmp_path / "old")
