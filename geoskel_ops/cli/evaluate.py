"""Score a folder of predictions against a folder of labels."""

import argparse
import json
from contextlib import closing
from pathlib import Path

from geoskel_ops.cli.conventions import add_conventions, given_conventions
from geoskel_ops.cli.folders import check_coverage
from geoskel_ops.cli.map_pairs import read_map_pairs
from geoskel_ops.cli.point_pairs import add_point_options, score_points
from geoskel_ops.cli.reports import Report, check_csv_path, table, write_rows
from geoskel_ops.cli.segmentation_pairs import read_segmentation_pairs
from geoskel_ops.files import find_pairs
from geoskel_ops.metrics import PROTOCOLS, evaluate
from geoskel_ops.metrics.parallel import PairError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, help="a folder of masks, soft maps or points, or one such file")
    parser.add_argument("truth", type=Path, help="a folder of labels with the same names, or one label")
    parser.add_argument(
        "--protocol",
        required=True,
        choices=(*PROTOCOLS, "points"),
        help="shapes: F1 and M-CCORR, as for Pixel SkelNetOn; skeleton: ODS, as for SK-LARGE; edges: ODS, as for BSDS; "
        "segmentation: Dice, clDice, Betti errors and surface distances of each class, in maps or volumes; "
        "points: F1 and count error of CSV files or dot images",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with the precision-recall curve")
    parser.add_argument("--per-image", type=Path, metavar="FILE.csv", help="also write a row of scores for each image")
    parser.add_argument(
        "--tolerance",
        type=float,
        help="matching distance over the diagonal (default: 0.01 for skeleton, 0.0075 for edges); "
        "for segmentation, surface Dice's distance in the spacing's unit (default: 1)",
    )
    parser.add_argument(
        "--spacing",
        type=float,
        nargs="+",
        metavar="STEP",
        help="for segmentation and points, a pixel's size, or its size along each axis in array order "
        "(default: 1, or a segmentation's own)",
    )
    add_conventions(parser, "labels", "predictions")
    curve = parser.add_argument_group("skeleton and edges")
    curve.add_argument("--thresholds", type=int, default=99, metavar="N", help="how many (default: 99)")
    curve.add_argument("--no-suppression", action="store_true", help="the maps' non-maxima are already suppressed")
    add_point_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> str:
    if arguments.per_image:
        check_csv_path(arguments.per_image)
    scores, names, unscored = score_points(arguments) if arguments.protocol == "points" else _score_maps(arguments)
    if arguments.per_image:
        write_rows(arguments.per_image, names, scores.pop("per_image"))
    if arguments.json:
        return json.dumps({"protocol": arguments.protocol, "unscored_labels": unscored} | scores)
    return table(scores)


def _score_maps(arguments: argparse.Namespace) -> Report:
    if arguments.radius is not None or arguments.columns or arguments.missing:
        raise ValueError("--radius, --columns and --missing belong to the points protocol")
    if arguments.spacing and arguments.protocol != "segmentation":
        raise ValueError(f"the {arguments.protocol} protocol measures in pixels and takes no --spacing")
    pairs, unlabelled, unscored = find_pairs(arguments.predictions, arguments.truth)
    check_coverage(arguments.truth, len(pairs), unlabelled, unscored)
    paths = list(pairs.values())
    conventions = given_conventions(arguments)
    maps = (
        read_segmentation_pairs(paths, conventions, arguments.spacing)
        if arguments.protocol == "segmentation"
        else read_map_pairs(paths, conventions, arguments.protocol)
    )
    try:
        with closing(maps):
            scores = evaluate(
                maps,
                arguments.protocol,
                arguments.thresholds,
                tolerance=arguments.tolerance,
                suppress=not arguments.no_suppression,
                per_image=bool(arguments.per_image),
            )
    except PairError as error:
        prediction, truth = paths[error.index]
        raise ValueError(f"{prediction} against {truth}: {error.reason}") from error
    return Report(scores, [prediction.name for prediction, _ in paths], len(unscored))
