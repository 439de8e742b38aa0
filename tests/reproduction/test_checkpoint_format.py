import pathlib

import pytest
import torch
from reproduction_helpers import TINY_UNET, run_predict, run_train, write_dataset

from models import StagedUNet
from training.checkpoints import load_checkpoint, restore_model, save_checkpoint


@pytest.fixture
def path(tmp_path):
    save_checkpoint(tmp_path / "checkpoint.pt", StagedUNet("paper", 4, 2), {"threshold": 0.5}, {"update": 3})
    return tmp_path / "checkpoint.pt"


def test_version_1_holds_plain_values_that_rebuild_the_model(path):
    checkpoint = torch.load(path, weights_only=True)
    torch.testing.assert_close(restore_model(load_checkpoint(path)).state_dict(), checkpoint.pop("weights"))
    assert checkpoint == {
        "format": "geoskel-checkpoint",
        "version": 1,
        "model": {
            "arch": "unet2stage",
            "design": "paper",
            "width": 4,
            "stages": 2,
            "levels": 6,
            "input_scale": 1.0,
            "colour": False,
            "stride": 1,
            "distances": False,
        },
        "inference": {"threshold": 0.5},
        "progress": {"update": 3},
    }


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_named(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"checkpoint\.pt: cut short"):
        load_checkpoint(path)


def test_a_flipped_bit_in_the_weights_is_noticed(path):
    content = bytearray(path.read_bytes())
    content[content.index(load_checkpoint(path)["weights"]["stages.0.classes.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        load_checkpoint(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved["weights"], "a PyTorch file, but not"),
        (lambda saved: torch.ones(2), "a PyTorch file, but not"),
        (lambda saved: saved | {"version": 2}, "format version 2"),
        (lambda saved: saved | {"weights": None}, "lacks its weights"),
        (lambda saved: saved | {"model": saved["model"] | {"width": 8}}, "do not fit"),
        (lambda saved: saved | {"model": {"arch": "other"}}, "do not fit"),
    ],
)
def test_foreign_files(path, change, message):
    torch.save(change(load_checkpoint(path)), path)
    with pytest.raises(ValueError, match=message):
        restore_model(load_checkpoint(path))


def test_pickled_code_is_not_run(path):
    marker = path.with_name("ran")

    class Touches:
        def __reduce__(self):
            return pathlib.Path.touch, (marker,)

    torch.save(Touches(), path)
    with pytest.raises(ValueError, match="nothing in it was run"):
        load_checkpoint(path)
    assert not marker.exists()


def test_the_commands_refuse_a_checkpoint_that_is_not_theirs_and_leave_it_alone(tmp_path, capsys):
    data, path = write_dataset(tmp_path, 3), tmp_path / "run/checkpoint.pt"
    assert run_train(*TINY_UNET, "--data", data, "--stages", 1, "--steps", 1, "--out", path.parent) == 0
    saved, wider = load_checkpoint(path), StagedUNet("paper", 6)

    def resume():
        return run_train("--resume", "--out", path.parent)

    def predict():
        return run_predict(path, data / "images", "--out", tmp_path / "out")

    for command, change, message in [
        (resume, {"model": wider.arguments, "weights": wider.state_dict()}, "not from the run"),
        (resume, {"progress": {"epoch": 3}}, "not from the run"),
        (resume, {"format": "other"}, "a PyTorch file, but not"),
        (predict, {"inference": saved["inference"] | {"test_views": "other"}}, "its inference settings"),
        (predict, {"inference": {}}, "its inference settings"),
    ]:
        torch.save(saved | change, path)
        before = path.read_bytes()
        assert command() == 1
        assert f"{path}: {message}" in capsys.readouterr().err
        assert path.read_bytes() == before
