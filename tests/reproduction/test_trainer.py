import copy
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from models import StagedUNet
from training.batches import Batches
from training.generated import generate_sample
from training.loop import Progress, Trainer
from training.objective import Objective
from training.recipes import make_recipe
from training.runtime import Runtime


def make_trainer(model=None, **settings):
    recipe = make_recipe("unet2stage", **{"batch_size": 2, "keep_best": False, "epochs": None} | settings)
    runtime = Runtime.choose("cpu", "float32")
    batches = Batches([generate_sample("shape", np.random.default_rng(0), coloured=False)], recipe, runtime.device)
    return Trainer(model or StagedUNet(width=recipe.width), recipe, batches, runtime, Progress())


def test_a_stage_ends_with_the_mean_of_its_last_weights():
    trainer, seen = make_trainer(width=2, steps=6, average=0.5), []
    trainer.fit(save=lambda: seen.append(copy.deepcopy(trainer.model.state_dict())), save_every=0)
    assert len(seen) == 6
    for name, kept in trainer.model.state_dict().items():
        last = torch.stack([weights[name] for weights in seen[3:]])
        torch.testing.assert_close(kept, last.mean(0) if last.is_floating_point() else last[-1])


def test_dice_joins_the_loss_halfway(monkeypatch):
    seen, call = [], Objective.__call__
    monkeypatch.setattr(Objective, "__call__", lambda self, *maps: seen.append(self.weights) or call(self, *maps))
    make_trainer(width=2, steps=4, late_loss="7*dice").fit()
    assert seen == 2 * [{"bce": 1}] + 2 * [{"bce": 1, "dice": 7}]


@pytest.mark.parametrize(("steps", "momentum"), [(5000, 0.01), (1040, 0.01), (250, 0.04), (20, 0.1)])
def test_batch_norm_averages_like_keras_unless_the_stage_is_too_short(steps, momentum):
    trainer = make_trainer(width=2, steps=steps)
    convolution, norm = trainer.model.stages[0].encoder[0][:2]
    mean = convolution(trainer.batches.get(0, 0).image[:, :1]).mean((0, 2, 3))
    trainer.step()
    torch.testing.assert_close(norm.running_mean, momentum * mean)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left as they are")
def test_large_blocks_are_not_faulted_in_again_once_training_has_begun():
    # In a process of its own, since the setting outlasts any earlier test's run.
    script = """
import resource, test_trainer, torch
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    torch.ones(2**24)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
fresh = faults()
test_trainer.make_trainer(width=2, steps=1)
torch.ones(2**26)
assert faults() < fresh / 10
"""
    here = Path(__file__).parent
    path = f"import sys; sys.path[:0] = {[str(here), str(here.parents[1])]}"
    subprocess.run([sys.executable, "-c", path + script], check=True)
