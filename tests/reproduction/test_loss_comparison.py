import json

import compare_losses
import torch
from reproduction_helpers import ON_CPU, TINY_GEO, run_train, write_dataset

from training.checkpoints import load_checkpoint
from training.recipes import Recipe


def test_arms_are_paired_with_their_control_and_finished_ones_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(compare_losses, "FINE_TUNING", ["--loss gwc", "--loss 1*gwc", "--loss whd --lr 0.1"])
    command = [*TINY_GEO, *ON_CPU, "--data", str(write_dataset(tmp_path, 6)), "--out", str(tmp_path / "out")]
    command += ["--steps", "2", "--finetune-steps", "2", "--seeds", "2"]
    assert compare_losses.main(command) == 0
    results = json.loads((tmp_path / "out/results.json").read_text())
    control, same, other = (results[f"Fine-tuning | {arm} | seed 1"] for arm in compare_losses.FINE_TUNING)
    assert control == same != other
    assert control != results["Fine-tuning | --loss gwc | seed 0"]
    assert "| `--loss 1*gwc` | +0.000 ± 0.000 |" in (tmp_path / "out/results.md").read_text(encoding="utf-8")

    monkeypatch.delattr(compare_losses, "Trainer")
    assert compare_losses.main(command) == 0
    assert compare_losses.main([*command, "--steps", "3"]) == 1


def test_an_arm_that_shares_its_first_half_ends_as_its_own_run(tmp_path, monkeypatch):
    nets, measure = [], compare_losses.measure_masks
    monkeypatch.setattr(compare_losses, "measure_masks", lambda *both: nets.append(both[0].model) or measure(*both))
    flags = ["--protocol", "segmentation", "--data", str(write_dataset(tmp_path, 6)), "--width", "2", "--steps", "5"]
    flags += ["--holdout", "0", *ON_CPU]
    arm = "--late-loss whd+cldice --soft-min -1"
    assert compare_losses.main([*flags, "--seeds", "1", f"--arm={arm}", "--out", str(tmp_path / "out")]) == 0
    assert "| Flags | Dice | clDice | Betti-0 error |" in (tmp_path / "out/results.md").read_text(encoding="utf-8")
    assert run_train("--arch", "unet2stage", "--recipe", "best", *flags, *arm.split(), "--out", tmp_path / "run") == 0
    weights = load_checkpoint(tmp_path / "run")["weights"]
    assert [all(torch.equal(x, weights[name]) for name, x in net.state_dict().items()) for net in nets] == [False, True]


def test_the_table_shows_paired_differences():
    results = {"a": [{"ODS": 0.5}, {"ODS": 0.7}], "b": [{"ODS": 0.51}, {"ODS": 0.73}]}
    rows = compare_losses.format_table(results, paired=True).splitlines()[2:]
    assert rows == ["| `a` (control) | 0.600 ± 0.141 |", "| `b` | +0.020 ± 0.014 |"]


def test_every_listed_arm_is_a_different_recipe():
    for arms in (
        compare_losses.FIRST_STAGE,
        compare_losses.FINE_TUNING,
        compare_losses.GRADIENTS,
        compare_losses.TUBES,
    ):
        assert len({compare_losses.with_flags(Recipe(), arm) for arm in arms}) == len(arms)
