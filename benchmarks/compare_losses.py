"""Compares losses with equal updates, a control and several seeds. See docs/loss-evidence.md.

    python benchmarks/compare_losses.py --data SK-LARGE [--size cpu]

Every arm of a seed sees the same batches, and fine-tuning arms start from the same trained net, so each
difference from the control is paired. Finished arms are kept in --out and are not run again.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # models/ and training/ are not installed.

from loss_measures import measure_gradient, measure_skeletons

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

SIZES: dict[str, dict[str, Any]] = {
    "full": {"steps": 8000, "finetune_steps": 1500},
    "cpu": {
        "recipe": "best",
        "backbone": "resnet18.a1_in1k",
        "width": 64,
        "pixels": 20_000,
        "scales": (0.85, 1.0, 1.15),
        "views": "mirror",
        "jitter": 0.3,
        "pad_to": 16,
        "average": 0.0,
        "backbone_lr_factor": 1 / 3,
        "batch_size": 8,
        "lr": 2e-3,
        "finetune_lr": 3e-4,
        "steps": 500,
        "finetune_steps": 100,
    },
}

# Each arm is written as flags of train.py. The first of each table is its control.
FIRST_STAGE = ["--loss gwc", "--loss gwc --gamma 0"]
FINE_TUNING = [
    "--loss gwc",
    "--loss 0.01*whd+0.01*ppl",
    "--loss gwc+100*whd",
    "--loss gwc+10*ppl",
    "--loss gwc+3*whd --soft-min -1",
    "--loss gwc+3*whd --soft-min -9",
    "--loss gwc+3*whd+30*ppl --soft-min -1",
    "--loss gwc+3000*dice",
]
GRADIENTS = ["--loss gwc", "--loss ppl", "--loss whd", "--loss whd --soft-min -1", "--loss whd --soft-min -9"]

Measures = dict[str, float]


class Comparison:
    def __init__(self, run: Run, finetune_steps: int, out: Path) -> None:
        self.run, self.finetune_steps, self.out = run, finetune_steps, out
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
        if table == "First stage":
            model = self._base() if arm == FIRST_STAGE[0] else self._train(run.new_model(), run.recipe, arm, 0)
        elif table == "Fine-tuning":
            recipe = replace(run.recipe, lr=run.recipe.finetune_lr, steps=self.finetune_steps, epochs=None)
            model = self._train(self._base(), recipe, arm, 1)
        else:
            batches = [run.batches.get(1, number) for number in range(8)]
            return measure_gradient(self._base(), with_flags(run.recipe, arm).objective(), batches)
        predictor = Predictor(model, run.runtime, **inference_settings(run.recipe)).single_view()
        return measure_skeletons(predictor, run.held_out or run.dataset.evaluation)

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

    def _train(self, model: Model, recipe: Recipe, arm: str, stage: int) -> Model:
        Trainer(model, with_flags(recipe, arm), self.run.batches, self.run.runtime, Progress(stage)).fit()
        return model


def with_flags(recipe: Recipe, arm: str) -> Recipe:
    parser = argparse.ArgumentParser(f"the arm {arm!r}", usage=argparse.SUPPRESS, allow_abbrev=False)
    add_settings(parser)
    changes = given_settings(parser.parse_args(arm.split()))
    allowed = {"loss", "gamma", "soft_min", "positive_weight", "lr", "schedule"}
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
            digits = 3 if name == "ODS" else 1 if not paired or name == "Hausdorff" else 2
            spread = f" ± {stdev(values):.{digits}f}" if len(values) > 1 else ""
            cells.append(f"{fmean(values):{'+' * relative}.{digits}f}{spread}")
        lines.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def compare(arguments: argparse.Namespace) -> None:
    settings: dict[str, Any] = {"arch": "geoskeletonnet", "holdout": 0.2, "late_dice": 0.0}
    settings |= SIZES[arguments.size] | given_settings(arguments)
    finetune_steps = settings.pop("finetune_steps")
    if arguments.finetune_steps is not None:
        finetune_steps = arguments.finetune_steps
    if min(arguments.seeds, finetune_steps) < 1:
        raise ValueError("--seeds and --finetune-steps must be at least 1")
    tables = {"First stage": FIRST_STAGE, "Gradients": GRADIENTS, "Fine-tuning": FINE_TUNING}
    if arguments.arm:
        tables = {"Fine-tuning": [FINE_TUNING[0], *arguments.arm]}
        for arm in arguments.arm:
            with_flags(Recipe(), arm)  # A mistake shows now, not after the first stage.

    run = Run(settings, Runtime.choose(arguments.device, arguments.precision, arguments.compile))
    comparison = Comparison(run, finetune_steps, arguments.out or Path("runs", f"losses-{arguments.size}"))
    scored = counted(len(run.held_out), "held-out training image") if run.held_out else "the evaluation images"
    parts = [f"Size: {arguments.size}, on {run.runtime}. {counted(arguments.seeds, 'seed')}, scored on {scored}."]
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
    parser.add_argument("--size", choices=SIZES, default="full", help="the paper's net, or a small one")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--finetune-steps", type=int, metavar="N")
    parser.add_argument("--arm", action="append", help="fine-tune with these flags instead; may be repeated")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/losses-SIZE")
    add_settings(parser)
    add_hardware(parser, compiles=True)
    return parser.parse_args(argv)


if __name__ == "__main__":
    sys.exit(main())
