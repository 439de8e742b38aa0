"""The flags that say how to read files, the same in every command."""

import argparse
from dataclasses import fields, replace
from typing import Any

from geoskel_ops.files import Conventions


def add_conventions(parser: argparse.ArgumentParser, *kinds: str) -> None:
    """`kinds` are those of images, labels and predictions that the command reads. Only given flags get a value."""
    group = parser.add_argument_group("reading files", argument_default=argparse.SUPPRESS)
    group.add_argument(
        "--invert",
        nargs="+",
        action=_AddKinds,
        choices=(*kinds, "none"),
        help="the files that are dark on white; none says that bright files are right as they are",
    )
    if "images" in kinds:
        group.add_argument(
            "--white", type=_level, metavar="LEVEL", help="in images deeper than 8 bits (default: from the data set)"
        )
    if "labels" in kinds:
        group.add_argument("--void", type=int, metavar="VALUE", help="the label value of pixels to leave out")
    for kind in kinds:
        if kind != "images":
            flag = f"--{kind.removesuffix('s')}-variable"
            group.add_argument(flag, metavar="NAME", help=f"in .mat {kind}; a struct's field follows a dot")


def given_conventions(arguments: argparse.Namespace, defaults: Conventions | None = None) -> Conventions:
    given = {field.name: getattr(arguments, field.name) for field in fields(Conventions) if field.name in arguments}
    return replace(defaults or Conventions(), **given)


class _AddKinds(argparse.Action):
    """Keeps them as a sorted tuple, so that neither their order nor a repeated flag matters."""

    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        namespace.invert = tuple(sorted({*getattr(namespace, "invert", ()), *values}))


def _level(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)
