"""Pairs and scores files of points."""

import argparse
from typing import Any

import numpy as np

from geoskel_ops.checks import check_range
from geoskel_ops.cli.conventions import given_conventions
from geoskel_ops.cli.folders import check_coverage
from geoskel_ops.cli.reports import Report
from geoskel_ops.files import ImagePoints, pair_with_labels, read_points
from geoskel_ops.files.decoding import naming
from geoskel_ops.files.point_tables import COLUMN_ORDERS
from geoskel_ops.metrics.points import count_points, summarise_points
from geoskel_ops.wording import name_a_few

_NO_POINTS = np.empty((0, 2))


def add_point_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("points")
    group.add_argument("--radius", type=float, help="how far a pair may lie apart, in pixels or the unit of --spacing")
    group.add_argument("--columns", choices=COLUMN_ORDERS, help="their order in CSV files that have no header")
    group.add_argument(
        "--missing",
        choices=("empty", "skip"),
        help="what an image that only one side names is: empty on the other side, or not to be scored",
    )


def score_points(arguments: argparse.Namespace) -> Report:
    if arguments.radius is None:
        raise ValueError("the points protocol needs --radius, how far a found point may lie from a true one")
    check_range("--radius", arguments.radius, 0)
    conventions = given_conventions(arguments)
    if arguments.tolerance is not None or conventions.void is not None:
        raise ValueError("the points protocol takes no --tolerance or --void")
    found = read_points(arguments.predictions, "prediction", conventions, columns=arguments.columns)
    truth = read_points(arguments.truth, "label", conventions, columns=arguments.columns)
    sources = {each.source for each in (*found.values(), *truth.values())}
    if arguments.per_image and arguments.per_image.exists() and any(map(arguments.per_image.samefile, sources)):
        raise ValueError(f"--per-image would replace {arguments.per_image}, which holds points; name another file")
    pairs, unscored = _pair(found, truth, arguments)
    spacing = arguments.spacing[0] if len(arguments.spacing or ()) == 1 else arguments.spacing
    counts = []
    for ours, theirs in pairs:
        with naming(f"{ours.source} against {theirs.source}"):
            counts.append(count_points(ours.points, theirs.points, spacing, radius=arguments.radius))
    scores: dict[str, Any] = {"images": len(pairs), **summarise_points(counts)}
    if arguments.per_image:
        scores["per_image"] = [summarise_points([each]) | each._asdict() for each in counts]
    return Report(scores, [ours.listed_as or ours.source.name for ours, _ in pairs], unscored)


def _pair(
    found: dict[str, ImagePoints], truth: dict[str, ImagePoints], arguments: argparse.Namespace
) -> tuple[list[tuple[ImagePoints, ImagePoints]], int]:
    """The pairs, and the number of labels left out."""
    if len(found) == len(truth) == 1 and arguments.predictions.is_file() and arguments.truth.is_file():
        (ours,), (theirs,) = found.values(), truth.values()
        if not (ours.listed_as and theirs.listed_as):
            return [(ours, theirs)], 0
    matched, only_found, only_true = pair_with_labels(found, truth)
    unlabelled, unscored = ([each.known_as for each in side] for side in (only_found, only_true))
    pairs = list(matched.values())
    if not pairs:
        ours_named, theirs_named = name_a_few(unlabelled), name_a_few(unscored)
        raise ValueError(f"no names match: the predictions are for {ours_named}, and the labels for {theirs_named}")
    if arguments.missing == "empty":
        pairs += [(each, each._replace(points=_NO_POINTS)) for each in only_found]
        return pairs + [(each._replace(points=_NO_POINTS), each) for each in only_true], 0
    # A table with a row for each point easily leaves out an image in which nothing was found.
    if arguments.missing is None and unscored and not unlabelled and any(each.listed_as for each in found.values()):
        raise ValueError(
            f"{arguments.predictions} has no row for {name_a_few(unscored)}; pass --missing empty if nothing was "
            "found there, or --missing skip to score only the images that it names"
        )
    check_coverage(arguments.truth, len(pairs), [] if arguments.missing else unlabelled, unscored)
    return pairs, len(unscored)
