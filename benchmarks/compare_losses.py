"""Compares losses with equal updates, a control and several seeds. See docs/loss-evidence.md.

    python benchmarks/compare_losses.py --data SK-LARGE [--size cpu]
    python benchmarks/compare_losses.py --data DRIVE --protocol segmentation

Every arm of a seed sees the same batches, and fine-tuning arms start from the same trained net, so each
difference from the control is paired. Finished arms are kept in --out and are not run again.
"""

import argparse
import copy
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # models/ and training/ are not installed.

from loss_measures import measure_gradient, measure_masks, measure_skeletons
from tqdm import trange

from geoskel_ops.wording import counted
from models import Model
from training.checkpoints import load_checkpoint, restore_model, save_checkpoint
from training.command_line import add_hardware, add_settings, exit_status, given_settings
from training.inference import Predictor, inference_settings
from training.loop import Progress, Trainer
from training.recipes import Recipe
from training.run import Run
from training.runtime import Runtime
from training.saving import encode_json, write_files

SETTINGS: dict[str, dict[str, Any]] = {
    "full": {"steps": 8000, "finetune_steps": 1500},
    "cpu": {
        "backbone": "vit_small_patch14_dinov2.lvd142m",
        "pixels": 30_000,
        "scales": (0.75, 0.85, 0.95, 1.05, 1.15),
        "views": "mirror",
        "jitter": 0.15,
        "pad_to": 14,
        "batch_size": 6,
        "lr": 1.5e-3,
        "finetune_lr": 1e-4,
        "backbone_lr_factor": 1 / 15,
        "weight_decay": 0.05,
        "schedule": "one-cycle",
        "average": 0.3,
        "steps": 400,
        "finetune_steps": 100,
    },
    "tubes": {"arch": "unet2stage", "recipe": "best"},
}

# Each arm is written as flags of train.py. The first of each table is its control.
FIRST_STAGE = ["--loss gwc", "--loss gwc --gamma 0"]
FINE_TUNING = [
    "--loss gwc",
    "--loss 0.01*whd+0.01*ppl",
    "--loss gwc+3*whd --soft-min -1",
    "--loss gwc+3*whd --soft-min -9",
    "--loss gwc+3000*dice",
]
GRADIENTS = ["--loss gwc", "--loss ppl", "--loss whd", "--loss whd --soft-min -1", "--loss whd --soft-min -9"]
TUBES = [
    "--loss dice+bce",
    "--late-loss 0.5*cldice",
    "--late-loss 0.3*skeleton_recall",
    "--late-loss 0.02*whd --soft-min -1",
]

_DIGITS = {"ODS": 3, "Dice": 4, "clDice": 4, "Hausdorff": 1, "Betti-0 error": 1, "Betti-1 error": 1}

type Measures = dict[str, float]


class Comparison:
    def __init__(self, run: Run, finetune_steps: int, out: Path) -> None:
        self.run, self.finetune_steps, self.out = run, finetune_steps, out
        self.halves: dict[Recipe, tuple[Model, Progress]] = {}
        self.file = out / "results.json"
        settings = json.loads(json.dumps(run.settings | {"finetune_steps": finetune_steps}))
        self.kept = json.loads(self.file.read_bytes()) if self.file.exists() else {"settings": settings}
        if self.kept.get("settings") != settings:
            raise ValueError(f"{out} holds a comparison with other settings; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        write_files({self.file: encode_json(self.kept)})

    def measures(self, table: str, arm: str, seed: int) -> Measures:
        key = f"{table} | {arm} | seed {seed}"
        if key not in self.kept:
            self.kept[key] = self._measure(table, arm, seed)
            write_files({self.file: encode_json(self.kept)})
            print(key, {name: round(value, 4) for name, value in self.kept[key].items()}, file=sys.stderr)
        return self.kept[key]

    def _measure(self, table: str, arm: str, seed: int) -> Measures:
        run = self.run
        run.reseed(seed)
        scored = run.held_out or run.dataset.evaluation
        if table == "Tubes":
            return measure_masks(run.calibrate(self._train_from_halfway(arm)), scored)
        if table == "First stage":
            model = self._base() if arm == FIRST_STAGE[0] else self._train(run.new_model(), run.recipe, arm, 0)
        elif table == "Fine-tuning":
            recipe = replace(run.recipe, lr=run.recipe.finetune_lr, steps=self.finetune_steps, epochs=None)
            model = self._train(self._base(), recipe, arm, 1)
        else:
            batches = [run.batches.get(1, number) for number in range(8)]
            return measure_gradient(self._base(), with_flags(run.recipe, arm).objective(), batches)
        predictor = Predictor(model, run.runtime, **inference_settings(run.recipe)).single_view()
        return measure_skeletons(predictor, scored)

    def _base(self) -> Model:
        """The first stage's control for the current seed."""
        run = self.run
        path = self.out / f"first-stage-{run.recipe.seed}.pt"
        if not path.exists():
            model = self._train(run.new_model(), run.recipe, FIRST_STAGE[0], 0)
            save_checkpoint(path, model, inference_settings(run.recipe), {})
        model = restore_model(load_checkpoint(path))
        run.runtime.place(model)
        return model

    def _train_from_halfway(self, arm: str) -> Model:
        """Arms that differ only in their late terms share the first half. Each ends as its own run would."""
        run, recipe = self.run, with_flags(self.run.recipe, arm)
        first_half = replace(recipe, late_loss="", soft_min=recipe.soft_min * ("whd" in recipe.loss))
        if first_half not in self.halves:
            model, progress = run.new_model(), Progress()
            trainer = Trainer(model, first_half, run.batches, run.runtime, progress)
            for _ in trange(trainer.updates // 2, desc="first half", disable=None):
                trainer.step()
            progress.optimizer, progress.scaler = trainer.optimizer.state_dict(), trainer.scaler.state_dict()
            self.halves[first_half] = model, progress
        model, progress = copy.deepcopy(self.halves[first_half])
        Trainer(model, recipe, run.batches, run.runtime, progress).fit()
        return model

    def _train(self, model: Model, recipe: Recipe, arm: str, stage: int) -> Model:
        Trainer(model, with_flags(recipe, arm), self.run.batches, self.run.runtime, Progress(stage)).fit()
        return model


def with_flags(recipe: Recipe, arm: str) -> Recipe:
    parser = argparse.ArgumentParser(f"the arm {arm!r}", usage=argparse.SUPPRESS, allow_abbrev=False)
    add_settings(parser)
    changes = given_settings(parser.parse_args(arm.split()))
    allowed = {"loss", "late_loss", "gamma", "soft_min", "cldice_iter", "positive_weight", "lr", "schedule"}
    if not changes.keys() <= allowed:
        raise ValueError(f"the arm {arm!r} may change only {', '.join(sorted(allowed))}")
    return replace(recipe, **changes)


def format_table(results: dict[str, list[Measures]], *, paired: bool) -> str:
    """Means ± standard deviations over seeds; if `paired`, of each later row's difference from the first."""
    control = next(iter(results.values()))
    lines = [["Flags", *control[0]], ["---"] * (1 + len(control[0]))]
    for arm, seeds in results.items():
        relative = paired and seeds is not control
        cells = [f"`{arm}`" + " (control)" * (paired and not relative)]
        for name in control[0]:
            values = [own[name] - relative * base[name] for own, base in zip(seeds, control, strict=True)]
            digits = _DIGITS.get(name, 2) if paired else 1
            spread = f" ± {stdev(values):.{digits}f}" if len(values) > 1 else ""
            cells.append(f"{fmean(values):{'+' * relative}.{digits}f}{spread}")
        lines.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def compare(arguments: argparse.Namespace) -> None:
    given = given_settings(arguments)
    study = "tubes" if given.get("protocol") == "segmentation" else arguments.size
    settings: dict[str, Any] = {"arch": "geoskeletonnet", "holdout": 0.2} | SETTINGS[study] | given
    finetune_steps = settings.pop("finetune_steps", 1)
    if arguments.finetune_steps is not None:
        finetune_steps = arguments.finetune_steps
    if min(arguments.seeds, finetune_steps) < 1:
        raise ValueError("--seeds and --finetune-steps must be at least 1")
    tables = {"First stage": FIRST_STAGE, "Gradients": GRADIENTS, "Fine-tuning": FINE_TUNING}
    if study == "tubes":
        tables = {"Tubes": TUBES}
    if arguments.arm:
        title, arms = tables.popitem()  # The user's arms run beside the last table's control.
        tables = {title: [arms[0], *arguments.arm]}
        for arm in arguments.arm:
            with_flags(Recipe(), arm)  # A mistake shows now, not after the first stage.

    run = Run(settings, Runtime.choose(arguments.device, arguments.precision, arguments.compile))
    comparison = Comparison(run, finetune_steps, arguments.out or Path("runs", f"losses-{study}"))
    scored = counted(len(run.held_out), "held-out training image") if run.held_out else "the evaluation images"
    parts = [f"Size: {study}, on {run.runtime}. {counted(arguments.seeds, 'seed')}, scored on {scored}."]
    seeds = range(run.recipe.seed, run.recipe.seed + arguments.seeds)
    for table, arms in tables.items():
        results = {arm: [comparison.measures(table, arm, seed) for seed in seeds] for arm in arms}
        parts += [f"## {table}", format_table(results, paired=table != "Gradients")]
    report = "\n\n".join(parts) + "\n"
    write_files({comparison.out / "results.md": report.encode()})
    print(report)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status("compare_losses", lambda: compare(parse(argv)), "The same command carries on.")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "compare_losses", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", choices=("full", "cpu"), default="full", help="the paper's net, or a small one")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--finetune-steps", type=int, metavar="N")
    parser.add_argument("--arm", action="append", help="compare these flags with the control; may be repeated")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/losses-SIZE, or runs/losses-tubes")
    add_settings(parser)
    add_hardware(parser, compiles=True)
    return parser.parse_args(argv)


if __name__ == "__main__":
    sys.exit(main())
