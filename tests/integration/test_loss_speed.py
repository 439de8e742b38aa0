"""The benchmark runs, reports what it should, and refuses to time a peer that computes something else."""

import csv
import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

# Compiling takes too long here.
QUICK_PEERS = ["skeletonize", "eager", "SciPy", "MONAI", "scikit-image", "exacta", "OpenCV", "edt", "kornia"]


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the command line and returns its exit status and its CSV's rows."""

    def run(*arguments):
        options = ["--device", "cpu", "--seconds", "0", "--out", str(tmp_path / "out")]
        monkeypatch.setattr(sys, "argv", ["loss_speed.py", *options, *arguments])
        status = importlib.import_module("loss_speed").main()
        table = tmp_path / "out" / "loss_speed.csv"
        return status, list(csv.DictReader(table.read_text("utf-8").splitlines())) if table.exists() else []

    return run


def replace_scipy(monkeypatch, transform):
    monkeypatch.setitem(importlib.import_module("loss_bench.peer_transforms").TRANSFORMS, "SciPy", transform)


def test_every_work_agrees_with_its_installed_peers(run, tmp_path):
    status, rows = run("--suite", "smoke", "--peer", *QUICK_PEERS)
    assert status == 0
    assert [row for row in rows if row["status"] not in ("timed", "skipped")] == []
    compared = {row["work"] for row in rows if row["speedup"]}
    assert compared == set(importlib.import_module("loss_bench.cases").WORKS)
    assert "| WHD, Eq. 4 | 2x40x56, skeletons, trained |" in (tmp_path / "out/loss_speed.md").read_text("utf-8")
    with Image.open(tmp_path / "out/loss_speed.png") as plot:
        assert plot.format == "PNG"


def test_a_peer_that_disagrees_is_not_timed(run, monkeypatch):
    replace_scipy(monkeypatch, lambda mask: lambda: torch.ones(mask.shape))
    status, (ours, peer) = run("--suite", "smoke", "--work", "distance", "--size", "2x40x56", "--peer", "SciPy")
    assert (status, ours["speedup"], peer["status"], peer["seconds"]) == (1, "", "disagrees", "")


def test_a_skipped_peer_says_why(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "edt", None)
    filters = ["--work", "whd", "distance", "--size", "2x40x56", "--peer", "eager", "edt"]
    status, rows = run("--suite", "smoke", *filters, "--max-pairs", "10")
    notes = {row["contender"]: row["note"] for row in rows if row["status"] == "skipped"}
    assert status == 0
    assert "--max-pairs" in notes["eager"]
    assert "cannot import edt" in notes["edt"]


def test_keops_on_the_cpu_is_no_gpu_peer(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pykeops.torch", SimpleNamespace(LazyTensor=None))
    monkeypatch.setitem(sys.modules, "pykeops.config", SimpleNamespace(gpu_available=False))
    peers = importlib.import_module("loss_bench.peers")
    with pytest.raises(peers.UnavailableError, match="CUDA_PATH"):
        peers.peer_hausdorff.in_keops("whd", SimpleNamespace(target=SimpleNamespace(is_cuda=True)))


def test_cldice_has_no_peer_on_a_target_too_thick_for_it(run, tmp_path):
    Image.fromarray(np.pad(np.full((30, 30), 255, np.uint8), 10)).save(tmp_path / "square.png")
    status, (ours, peer) = run("--data", str(tmp_path), "--work", "cldice", "--peer", "MONAI")
    assert (status, ours["status"], peer["status"]) == (0, "timed", "skipped")
    assert "outlasts" in peer["note"]


def test_an_interrupted_run_keeps_what_it_measured(run, monkeypatch):
    def interrupt(mask):
        raise KeyboardInterrupt

    replace_scipy(monkeypatch, interrupt)
    status, rows = run("--suite", "smoke", "--work", "ppl", "distance", "--peer", "SciPy")
    assert (status, [row["work"] for row in rows]) == (130, ["ppl", "distance"])


def test_real_labels_are_padded_to_the_largest(run, tmp_path):
    for name, shape in {"wide": (20, 50), "tall": (30, 10)}.items():
        Image.fromarray(np.eye(*shape, dtype=np.uint8) * 255).save(tmp_path / f"{name}.png")
    status, (ours, peer) = run("--data", str(tmp_path), "--work", "distance", "--peer", "SciPy")
    assert (status, ours["size"], peer["status"]) == (0, "8x30x50", "timed")
    assert float(ours["speedup"]) == pytest.approx(float(peer["seconds"]) / float(ours["seconds"]))


def test_a_folder_without_labels_is_refused(run, tmp_path, capsys):
    assert run("--data", str(tmp_path)) == (1, [])
    assert "holds no image" in capsys.readouterr().err
