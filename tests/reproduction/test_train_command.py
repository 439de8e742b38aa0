import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import reproduction_helpers
import torch
from PIL import Image
from reproduction_helpers import (
    ON_CPU,
    TINY_GEO,
    TINY_UNET,
    TINY_VIT,
    assert_same_weights,
    before_update,
    run_predict,
    run_train,
    step_and_save_gradient,
    write_dataset,
    write_pairs,
)

from geoskel_ops import files, metrics
from training import generated
from training.checkpoints import load_checkpoint
from training.loop import Trainer

TRAIN = Path(__file__).parents[2] / "train.py"
REPORTS = ["settings.json", "log.txt", "learning_curves.png", "precision_recall.png", "overlays.png"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data"))


def read_metrics(run):
    return json.loads((run / "metrics.json").read_text())


def test_a_small_net_learns_generated_shapes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(generated, "_EVALUATION_COUNT", 8)
    monkeypatch.setattr(generated, "_TRAIN_COUNT", 100)
    flags = "--arch unet2stage --recipe best --width 8 --batch-size 3 --steps 160 --lr 0.01"
    assert run_train(*flags.split()) == 0
    assert "generated shapes" in capsys.readouterr().out
    scores = read_metrics(tmp_path / "runs/unet2stage-best")
    assert min(scores["f1"], scores["single_view"]["f1"]) > 0.5


@pytest.mark.parametrize(
    ("flags", "protocol", "keys"),
    [(TINY_UNET, "shapes", ["f1", "m_ccorr"]), (TINY_GEO, "skeleton", ["ods", "ois", "ap"])],
)
def test_the_saved_predictions_give_the_reported_scores(data, tmp_path, flags, protocol, keys):
    assert run_train(*flags, "--data", data, "--steps", 20, "--out", tmp_path) == 0
    assert all((tmp_path / name).stat().st_size for name in REPORTS)
    saved = files.list_files(tmp_path / "predictions")
    assert list(saved) == ["s2", "s8"]
    pairs = [(files.read_map(path), files.read_mask(data / "labels" / path.name)) for path in saved.values()]
    scores, reported = metrics.evaluate(pairs, protocol), read_metrics(tmp_path)
    assert [reported[key] for key in keys] == [scores[key] for key in keys]
    assert len(reported["stages"]) == 2
    assert "with_training_images" not in reported


def test_the_papers_score_over_all_shapes_stands_beside_the_held_out_one(tmp_path):
    images, labels, run = tmp_path / "img_train_shape", tmp_path / "img_train_skeletons", tmp_path / "run"
    write_pairs(images, labels, list("abcdef"))
    assert run_train(*TINY_UNET, "--data", tmp_path, "--steps", 20, "--threshold", 0.3, "--out", run) == 0
    assert run_predict(run, images, "--out", tmp_path / "found") == 0
    found = files.list_files(tmp_path / "found/skeletons").values()
    scores = metrics.evaluate(
        [(files.read_mask(path), files.read_mask(labels / path.name)) for path in found], "shapes"
    )
    first, second = read_metrics(run)["stages"]
    assert (first["images"], first["with_training_images"]["images"]) == (2, 6)
    assert second["with_training_images"] == pytest.approx(scores)
    assert scores["f1"] != second["f1"]


def test_a_segmentation_run_tells_colours_apart_and_keeps_the_masks_width(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    for number in range(10):
        label = np.zeros((72, 80), bool)
        label[5 * number + 4 :][:10, 6:70] = True
        image = np.where(label[..., None], np.uint8([200, 100, 150]), np.uint8([100, 200, 150]))  # One grey.
        Image.fromarray(image).save(tmp_path / f"images/{number}.png")
        Image.fromarray(label).save(tmp_path / f"labels/{number}.png")
    flags = "--arch unet2stage --recipe best --protocol segmentation --width 4 --levels 2 --batch-size 2 --steps 120"
    flags += " --lr 0.05 --scales 0.8 1 --loss dice+bce+0.1*cldice+0.1*skeleton_recall+0.01*boundary"
    assert run_train(*flags.split(), "--data", tmp_path, "--out", tmp_path / "run") == 0
    assert run_predict(tmp_path / "run", tmp_path / "images", "--out", tmp_path / "found") == 0
    reported = read_metrics(tmp_path / "run")
    assert reported["dice"] > 0.95
    for folder in ("run/predictions", "found/skeletons"):
        pairs = [[files.read_mask(tmp_path / side / f"{n}.png") for side in (folder, "labels")] for n in (2, 8)]
        assert metrics.evaluate(pairs, "segmentation").items() <= reported.items()


@pytest.mark.parametrize(
    "flags",
    [
        [*TINY_UNET, "--optimizer", "muon"],
        [*TINY_VIT, "--stages", 2, "--accumulate", 2, "--test-scales", 1, "--average", 0.8],
    ],
    ids=["unet", "geoskeletonnet"],
)
def test_resuming_after_each_ctrl_c_gives_the_unbroken_weights(data, tmp_path, monkeypatch, flags):
    flags = [*flags, "--data", data, "--steps", 7]
    assert run_train(*flags, "--out", tmp_path / "whole") == 0
    for stage, update in [(0, 3), (0, 6), (1, 1)]:
        before_update(monkeypatch, stage, update, lambda _: signal.raise_signal(signal.SIGINT))
    assert run_train(*flags, "--out", tmp_path / "broken") == 130
    assert load_checkpoint(tmp_path / "broken")["progress"]["update"] == 4
    assert [run_train("--resume", "--out", tmp_path / "broken") for _ in range(4)] == [130, 130, 0, 0]
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    assert read_metrics(tmp_path / "whole")["stages"] == read_metrics(tmp_path / "broken")["stages"]


def test_resuming_after_a_kill_gives_the_unbroken_weights(data, tmp_path):
    flags = [*TINY_UNET, "--data", str(data), "--steps", "12"]
    killed = tmp_path / "killed"
    command = [sys.executable, TRAIN, *flags, *ON_CPU, "--save-every", "0", "--out", killed]
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}) as child:
        log = killed / "log.txt"
        while child.poll() is None and not (log.exists() and "update 4:" in log.read_text()):
            time.sleep(0.005)
        child.kill()
    assert load_checkpoint(killed)["progress"]["history"]
    assert not (killed / "metrics.json").exists()
    assert run_train(*flags, "--resume", "--out", killed) == run_train(*flags, "--out", tmp_path / "whole") == 0
    assert_same_weights(killed, tmp_path / "whole")


def test_the_lowest_validation_loss_is_kept(data, tmp_path, monkeypatch):
    flags = [*TINY_UNET, "--data", data, "--stages", 1]
    assert run_train(*flags, "--epochs", 1, "--out", tmp_path / "short") == 0
    before_update(monkeypatch, 0, 3, lambda trainer: trainer.model.stages[0].classes.bias.data[1].add_(9))
    assert run_train(*flags, "--epochs", 2, "--out", tmp_path / "spoiled") == 0
    assert_same_weights(tmp_path / "short", tmp_path / "spoiled")


def test_a_test_split_never_chooses_the_weights(tmp_path):
    for seed, split in enumerate(["train", "test"]):
        write_pairs(tmp_path / "images" / split, tmp_path / "labels" / split, list("abc"), seed=seed)
    assert run_train(*TINY_UNET, "--data", tmp_path, "--steps", 1, "--out", tmp_path / "run") == 0
    assert "2 for training, 1 held out from it, 3 for evaluation" in (tmp_path / "run/log.txt").read_text()


def test_the_users_own_evaluation_images_choose_the_weights_only_if_asked_to(data, tmp_path):
    for extra, counts in [([], "7 for training, 1 held out"), (["--holdout", 0], "8 for training, 0 held out")]:
        flags = ["--data", data, "--stages", 1, "--steps", 1, "--out", tmp_path, "--overwrite", *extra]
        assert run_train(*TINY_UNET, *flags) == 0
        assert counts in (tmp_path / "log.txt").read_text()


def test_one_process_takes_the_distributed_path_if_world_size_is_set(data, tmp_path, monkeypatch):
    flags = [*TINY_UNET, "--data", data, "--steps", 2]
    assert run_train(*flags, "--out", tmp_path / "plain") == 0
    wrappers = []
    before_update(monkeypatch, 1, 0, lambda trainer: wrappers.append(type(trainer.forward)))
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert run_train(*flags, "--out", tmp_path / "group") == 0
    assert wrappers == [torch.nn.parallel.DistributedDataParallel]
    assert_same_weights(tmp_path / "plain", tmp_path / "group")
    assert run_train(*flags, "--out", tmp_path / "group") == 1
    assert not torch.distributed.is_initialized()


@pytest.mark.stress
def test_a_compiled_net_trains_on_images_of_two_sizes(tmp_path):
    write_dataset(tmp_path, 8)
    for path in tmp_path.glob("*/s[1357].png"):
        Image.open(path).resize((80, 64), Image.Resampling.NEAREST).save(path)
    flags = ["--recipe", "best", "--backbone", "test_convnext", "--pixels", 6000, "--batch-size", 2, "--stages", 1]
    assert run_train(*TINY_GEO, *flags, "--steps", 8, "--compile", "--data", tmp_path, "--out", tmp_path / "run") == 0
    assert read_metrics(tmp_path / "run")["hardware"].endswith("compiled")


def test_void_is_left_out_of_the_batches_and_the_scores(tmp_path, monkeypatch, capsys):
    data, run = write_dataset(tmp_path, 4), tmp_path / "run"
    for path in (data / "labels").iterdir():
        label = np.array(Image.open(path)).astype(np.uint8)
        label[:20] = 255
        Image.fromarray(label).save(path)
    flags = [*TINY_UNET, "--data", data, "--stages", 1, "--steps", 1, "--threshold", 0.01, "--out", run]
    assert run_train(*flags) == 1
    assert "--void 255" in capsys.readouterr().err
    batches = []
    before_update(monkeypatch, 0, 0, lambda trainer: batches.append(trainer.batches.get(0, 0)))
    assert run_train(*flags, "--void", 255) == 0
    _, label, mask = batches[0]
    assert (mask[..., :20, :].any(), mask[..., 20:, :].all(), (label & ~mask).any()) == (False, True, False)
    (name,) = files.list_files(run / "predictions")
    true = np.sum(np.array(Image.open(data / f"labels/{name}.png")) == 1)
    assert read_metrics(run)["f1"] == pytest.approx(2 * true / (true + 44 * 64))  # Every pixel is predicted.


def test_two_processes_compute_the_gradient_of_one(data, tmp_path, monkeypatch):
    # This net has no batch normalisation, so shares of two images and one must add up to the batch of three.
    flags = [*TINY_GEO, *ON_CPU, "--backbone", "test_convnext", "--data", str(data), "--threshold", "0.5"]
    flags += ["--accumulate", "2", "--steps", "1", "--lr", "1e-9"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Trainer, "step", step_and_save_gradient)
    assert run_train(*flags) == 0
    monkeypatch.setenv("PYTHONPATH", str(TRAIN.parent), prepend=os.pathsep)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node", "2", reproduction_helpers.__file__, *flags], check=True)
    for stage in range(2):
        alone, first, second = (torch.load(f"{stage}-{rank}.pt") for rank in ("0-of-1", "0-of-2", "1-of-2"))
        assert torch.equal(first, second)
        assert (first - alone).norm() < 1e-4 * alone.norm()
    assert read_metrics(tmp_path / "runs/geoskeletonnet-paper-2")["hardware"].startswith("2 x CPU")


@pytest.mark.parametrize("poison", [np.nan, 1e38])
def test_divergence_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch, capsys, poison):
    before_update(monkeypatch, 0, 4, lambda trainer: next(trainer.model.parameters()).data.fill_(poison))
    assert run_train(*TINY_UNET, "--data", data, "--save-every", 0, "--out", tmp_path) == 1
    assert "diverged" in capsys.readouterr().err
    checkpoint = load_checkpoint(tmp_path)
    assert checkpoint["progress"]["update"] == 4
    assert all(tensor.isfinite().all() for tensor in checkpoint["weights"].values())


def test_an_earlier_run_is_replaced_only_when_asked_and_only_by_a_sound_one(tmp_path, capsys):
    data, out = write_dataset(tmp_path / "data"), tmp_path / "run"
    flags = [*TINY_UNET, "--data", data, "--stages", 1, "--steps", 1, "--out", out]
    assert run_train(*flags) == 0
    (out / "notes.txt").write_text("mine")
    before = (out / "checkpoint.pt").read_bytes()
    Image.new("1", (64, 64)).save(data / "labels/s0.png")
    for extra, message in [
        ([], "already holds"),
        (["--resume", "--lr", 0.5], "--lr 0.5"),
        (["--resume"], "data has changed"),
        (["--overwrite", "--data", tmp_path / "typo"], "no such folder"),
        (["--overwrite", "--arch", "geoskeletonnet", "--weights", tmp_path / "no.pth"], "no such weights"),
    ]:
        assert run_train(*flags, *extra) == 1
        assert message in capsys.readouterr().err
        assert (out / "checkpoint.pt").read_bytes() == before
    assert run_train(*flags, "--overwrite", "--seed", 1) == 0
    assert (out / "checkpoint.pt").read_bytes() != before
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_that_are_not_utf_8_reach_the_reports(tmp_path):
    names = [os.fsdecode(f"café {number}".encode("latin-1")) for number in range(2)]
    write_pairs(tmp_path / "images", tmp_path / "labels", names)
    assert run_train(*TINY_UNET, "--data", tmp_path, "--stages", 1, "--steps", 1, "--out", tmp_path / "run") == 0
    assert list(files.list_files(tmp_path / "run/predictions")) == names[1:]
