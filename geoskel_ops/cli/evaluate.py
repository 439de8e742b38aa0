"""Score a folder of predictions against a folder of labels."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from geoskel_ops.files import find_files, pair_with_labels, read_annotations, read_map
from geoskel_ops.metrics import PROTOCOLS, evaluate
from geoskel_ops.metrics.parallel import PairError
from geoskel_ops.wording import name_a_few

_TITLES = {
    "images": "Images",
    "f1": "F1",
    "m_ccorr": "M-CCORR",
    "m_ccorr_printed": "M-CCORR, printed formula",
    "hausdorff": "Hausdorff",
    "hausdorff_95": "Hausdorff, 95th percentile",
    "average_hausdorff": "Average Hausdorff",
    "ods": "ODS",
    "ois": "OIS",
    "ap": "AP",
    "threshold": "Threshold at ODS",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, help="a folder of masks or soft maps, or one such file")
    parser.add_argument("truth", type=Path, help="a folder of labels with the same names, or one label")
    parser.add_argument(
        "--protocol",
        required=True,
        choices=PROTOCOLS,
        help="shapes: F1 and M-CCORR, as for Pixel SkelNetOn; skeleton: ODS, as for SK-LARGE; edges: ODS, as for BSDS",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with the precision-recall curve")
    curve = parser.add_argument_group("skeleton and edges")
    curve.add_argument("--thresholds", type=int, default=99, metavar="N", help="how many (default: 99)")
    curve.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help="matching distance over the diagonal (default: 0.01 for skeleton, 0.0075 for edges)",
    )
    curve.add_argument("--no-suppression", action="store_true", help="the maps' non-maxima are already suppressed")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> str:
    paths, unscored = _pair_files(arguments.predictions, arguments.truth)
    if unscored:
        total = len(paths) + len(unscored)
        print(f"Scoring {len(paths)} of {total} labels: no prediction for {name_a_few(unscored)}", file=sys.stderr)
    try:
        with tqdm(paths, unit="image", leave=False, disable=None) as progress:
            scores = evaluate(
                ((read_map(prediction), read_annotations(truth)) for prediction, truth in progress),
                arguments.protocol,
                arguments.thresholds,
                tolerance=arguments.tolerance,
                suppress=not arguments.no_suppression,
            )
    except PairError as error:
        prediction, truth = paths[error.index]
        raise ValueError(f"{prediction} against {truth}: {error.reason}") from error
    if arguments.json:
        return json.dumps({"protocol": arguments.protocol, "unscored_labels": len(unscored)} | scores)
    return _table(scores)


def _pair_files(predictions: Path, truth: Path) -> tuple[list[tuple[Path, Path]], list[Path]]:
    """Each prediction with its label, and the labels that have no prediction."""
    if predictions.is_file() and truth.is_file():
        return [(predictions, truth)], []
    pairs, unlabelled, spare_labels = pair_with_labels(find_files(predictions), find_files(truth))
    if unlabelled:
        raise ValueError(f"{truth} has no label for {name_a_few(unlabelled)}")
    return list(pairs.values()), spare_labels


def _table(scores: dict[str, Any]) -> str:
    rows = {title: scores[key] for key, title in _TITLES.items() if key in scores}
    width = max(map(len, rows))
    return "\n".join(
        f"{title:<{width}}  {value:{'d' if isinstance(value, int) else '.4f'}}" for title, value in rows.items()
    )
