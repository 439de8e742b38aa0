"""Finds the skeletons in images with a checkpoint of train.py, or exports its net. See docs/training.md."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from geoskel_ops.cli.conventions import add_conventions, given_conventions
from geoskel_ops.wording import counted
from training.command_line import add_hardware, exit_status
from training.export import check_destination, write_graph
from training.inference import Predictor, load_predictor
from training.prediction_files import find_images, write_predictions
from training.runtime import Runtime


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status("predict.py", lambda: run(parse(argv)))


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("predict.py", description=__doc__, allow_abbrev=False)
    parser.add_argument("checkpoint", type=Path, help="a checkpoint.pt, or its run's folder")
    parser.add_argument("images", type=Path, nargs="*", help="image files, or folders of them")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--out", type=Path, metavar="DIR", help="where the results go")
    target.add_argument("--export", type=Path, metavar="FILE", help="write the net as FILE.onnx or FILE.pt2 instead")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument("--threshold", type=float, help="default: the one chosen in training")
    parser.add_argument("--single-view", action="store_true", help="skip the recipe's view averaging")
    add_conventions(parser, "images")
    add_hardware(parser, compiles=False)
    arguments = parser.parse_intermixed_args(argv)
    if bool(arguments.images) == bool(arguments.export):
        parser.error("give either images and --out, or --export alone")
    if arguments.threshold is not None and not 0 < arguments.threshold < 1:
        parser.error(f"--threshold must be between 0 and 1, not {arguments.threshold}")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    (export if arguments.export else predict)(arguments)


def load(arguments: argparse.Namespace, runtime: Runtime) -> Predictor:
    predictor = load_predictor(arguments.checkpoint, runtime, arguments.threshold)
    return replace(predictor, conventions=given_conventions(arguments, predictor.conventions))


def predict(arguments: argparse.Namespace) -> None:
    images = find_images(arguments.images)
    predictor = load(arguments, Runtime.choose(arguments.device, arguments.precision))
    if arguments.single_view:
        predictor = predictor.single_view()
    write_predictions(predictor, images, arguments.out, arguments.overwrite)
    print(f"Wrote the skeletons, overlays and probabilities of {counted(len(images), 'image')} to {arguments.out}")


def export(arguments: argparse.Namespace) -> None:
    check_destination(arguments.export, arguments.overwrite)
    write_graph(load(arguments, Runtime.choose("cpu", "float32")), arguments.export)
    print(f"Wrote {arguments.export}")


if __name__ == "__main__":
    sys.exit(main())
