"""What the scripts share: their flags, and errors without tracebacks."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_origin

from geoskel_ops.cli import endings
from geoskel_ops.cli.conventions import add_conventions
from geoskel_ops.files import Conventions
from models.backbones import HUB, RANDOM
from training.recipes import Recipe, Sources, flag
from training.runtime import PRECISIONS


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Adds a flag for each field of `Sources`, `Conventions` and `Recipe`. Only those that are given get a value."""
    data = parser.add_argument_group("data and weights", argument_default=argparse.SUPPRESS)
    data.add_argument("--data", type=_absolute, metavar="DIR", help="a data set (default: generated shapes)")
    data.add_argument("--labels", type=_absolute, metavar="DIR", help="the labels of the images in --data")
    data.add_argument("--split", type=_absolute, metavar="FILE", help="the evaluation images, one a line")
    data.add_argument(
        "--weights",
        type=lambda text: text if text in (HUB, RANDOM) else _absolute(text),
        metavar="FILE",
        help=f"the backbone's pretrained weights, or '{RANDOM}' for none (default: from Hugging Face)",
    )
    add_conventions(parser, "images", "labels")
    recipe = parser.add_argument_group(
        "settings", "docs/training.md lists each recipe's defaults.", argument_default=argparse.SUPPRESS
    )
    for setting in fields(Recipe):
        kind = (get_args(setting.type) or [setting.type])[0]
        options: dict[str, Any] = {"type": kind, "choices": setting.metadata.get("choices")}
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif kind is not str:
            options |= {"metavar": "N", "nargs": "+" if get_origin(setting.type) is tuple else None}
        recipe.add_argument(flag(setting.name), help=setting.metadata["help"], **options)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    names = {field.name for field in fields(Sources) + fields(Conventions) + fields(Recipe)}
    return {name: tuple(x) if isinstance(x, list) else x for name, x in vars(arguments).items() if name in names}


def add_hardware(parser: argparse.ArgumentParser, *, compiles: bool) -> None:
    group = parser.add_argument_group("hardware")
    group.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    group.add_argument("--precision", choices=PRECISIONS, help="default: the fastest on the device")
    if compiles:
        group.add_argument(
            "--compile", action=argparse.BooleanOptionalAction, help="torch.compile (default: on recent GPUs)"
        )


def exit_status(program: str, work: Callable[[], None], after_interrupt: str = "") -> int:
    after_no_memory = "Use smaller images or, in training, --crop or a smaller --batch-size."
    return endings.exit_status(program, work, after_interrupt, after_no_memory)


def _absolute(path: str) -> str:
    """So that a run can be resumed from any working directory."""
    if not path:
        raise argparse.ArgumentTypeError("the path is empty")
    return str(Path(path).expanduser().absolute())
