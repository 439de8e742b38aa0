"""Tiny data sets and runs. As a script, it is train.py saving each process's gradient."""

import sys

import numpy as np
import torch
from PIL import Image
from scipy.io import savemat

import predict
import train
from training.checkpoints import load_checkpoint
from training.generated import generate_sample
from training.loop import Trainer

TINY_UNET = ["--arch", "unet2stage", "--width", "4", "--batch-size", "3"]
TINY_GEO = ["--arch", "geoskeletonnet", "--backbone", "test_resnet", "--weights", "random"]
TINY_GEO += ["--width", "8", "--pixels", "3000", "--batch-size", "3"]
TINY_VIT = [*TINY_GEO, "--recipe", "best", "--backbone", "test_vit"]
ON_CPU = ["--device", "cpu", "--precision", "float32"]


def write_pairs(images, labels, names, *, variable=None, prefix="", seed=0):
    """Writes PNG images, and PNG labels or .mat ones whose `variable` holds radii. Returns the samples."""
    rng = np.random.default_rng(seed)
    images.mkdir(parents=True, exist_ok=True)
    labels.mkdir(parents=True, exist_ok=True)
    samples = [generate_sample(name, rng, coloured=False) for name in names]
    for name, image, label, _ in samples:
        Image.fromarray(image).save(images / f"{name}.png")
        if variable:
            savemat(labels / f"{prefix}{name}.mat", {variable: label * 7.5, "edge": ~label})
        else:
            Image.fromarray(label).save(labels / f"{name}.png")
    return samples


def write_dataset(root, count=10):
    write_pairs(root / "images", root / "labels", [f"s{number}" for number in range(count)])
    return root


def run_train(*arguments):
    return train.main([*ON_CPU, *map(str, arguments)])


def run_predict(*arguments):
    return predict.main([*ON_CPU, *map(str, arguments)])


def before_update(monkeypatch, stage, update, action):
    step = Trainer.step

    def wrapped(trainer):
        if (trainer.progress.stage, trainer.progress.update) == (stage, update):
            action(trainer)
        return step(trainer)

    monkeypatch.setattr(Trainer, "step", wrapped)


def assert_same_weights(first, second):
    torch.testing.assert_close(*(load_checkpoint(run)["weights"] for run in (first, second)), rtol=0, atol=0)


def step_and_save_gradient(trainer, step=Trainer.step):
    loss = step(trainer)
    name = f"{trainer.progress.stage}-{trainer.runtime.rank}-of-{trainer.runtime.processes}.pt"
    torch.save(torch.cat([parameter.grad.flatten() for parameter in trainer.model.parameters()]), name)
    return loss


if __name__ == "__main__":
    Trainer.step = step_and_save_gradient
    sys.exit(train.main())
