"""Trains a skeleton detector, on generated shapes unless --data names a data set. See docs/training.md."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from training import run
from training.claiming import claim_folder
from training.command_line import add_hardware, add_settings, exit_status, given_settings
from training.runtime import Runtime, process_group


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status("train.py", lambda: train(parse(argv)), "Add --resume to carry on.")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("train.py", description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder under runs/")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="carry on the run in --out")
    earlier.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    parser.add_argument("--save-every", type=float, default=60, metavar="SECONDS", help="default: 60")
    add_settings(parser)
    add_hardware(parser, compiles=True)
    arguments = parser.parse_args(argv)
    if "arch" not in arguments and not (arguments.resume and arguments.out):
        parser.error("choose a network with --arch unet2stage or --arch geoskeletonnet")
    return arguments


def train(arguments: argparse.Namespace) -> None:
    settings = given_settings(arguments)
    with process_group(arguments.device):
        runtime = Runtime.choose(arguments.device, arguments.precision, arguments.compile)
        name = f"{settings.get('arch')}-{settings.get('recipe', 'paper')}"
        with claim_folder(arguments.out, name, runtime, latest=arguments.resume or arguments.overwrite) as folder:
            if arguments.resume:
                run.resume(settings, folder, runtime, arguments.save_every)
            else:
                run.start(settings, folder, runtime, arguments.save_every, arguments.overwrite)


if __name__ == "__main__":
    sys.exit(main())
