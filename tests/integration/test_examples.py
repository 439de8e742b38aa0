"""The scripts in examples/ run and do what their pages say."""

import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image


def run_example(name, monkeypatch, *arguments):
    script = Path(__file__).parents[2] / "examples" / name
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(script), run_name="__main__")


def test_loss_gradients_draws_its_picture(monkeypatch, tmp_path):
    run_example("loss_gradients.py", monkeypatch, "--out", tmp_path)
    with Image.open(tmp_path / "loss-gradients.png") as picture:
        assert picture.format == "PNG"
