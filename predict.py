"""Finds the skeletons in images with a checkpoint of train.py. See docs/training.md."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from geoskel_ops.cli.conventions import add_conventions, given_conventions
from geoskel_ops.wording import counted
from training.command_line import add_hardware, exit_status
from training.inference import load_predictor
from training.prediction_files import find_images, write_predictions
from training.runtime import Runtime


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status("predict.py", lambda: predict(parse(argv)))


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("predict.py", description=__doc__, allow_abbrev=False)
    parser.add_argument("checkpoint", type=Path, help="a checkpoint.pt, or its run's folder")
    parser.add_argument("images", type=Path, nargs="+", help="image files, or folders of them")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="where the results go")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in --out")
    parser.add_argument("--threshold", type=float, help="default: the one chosen in training")
    parser.add_argument("--single-view", action="store_true", help="skip the recipe's view averaging")
    add_conventions(parser, "images")
    add_hardware(parser, compiles=False)
    arguments = parser.parse_args(argv)
    if arguments.threshold is not None and not 0 < arguments.threshold < 1:
        parser.error(f"--threshold must be between 0 and 1, not {arguments.threshold}")
    return arguments


def predict(arguments: argparse.Namespace) -> None:
    images = find_images(arguments.images)
    runtime = Runtime.choose(arguments.device, arguments.precision)
    predictor = load_predictor(arguments.checkpoint, runtime, arguments.threshold)
    predictor = replace(predictor, conventions=given_conventions(arguments, predictor.conventions))
    if arguments.single_view:
        predictor = predictor.single_view()
    write_predictions(predictor, images, arguments.out, arguments.overwrite)
    print(f"Wrote the skeletons, overlays and probabilities of {counted(len(images), 'image')} to {arguments.out}")


if __name__ == "__main__":
    sys.exit(main())
