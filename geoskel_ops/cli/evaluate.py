"""Score a folder of predictions against a folder of labels."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from geoskel_ops.files import list_files, read_annotations, read_map
from geoskel_ops.metrics import PROTOCOLS, evaluate
from geoskel_ops.metrics.parallel import PairError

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
        print(f"Scoring {len(paths)} of {total} labels: no prediction for {_few(unscored)}", file=sys.stderr)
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


def _pair_files(predictions: Path, truth: Path) -> tuple[list[tuple[Path, Path]], list[str]]:
    """Each prediction with its label, and the names of the labels that have no prediction."""
    predicted, labels = _find_files(predictions), _find_files(truth)
    if predictions.is_file() and truth.is_file():
        return [(predictions, truth)], []
    pairs, unlabelled = [], []
    for stem, path in predicted.items():
        label = labels.pop(stem, None) or labels.pop(f"gt_{stem}", None)  # SYMMAX300 adds the prefix.
        if label:
            pairs.append((path, label))
        else:
            unlabelled.append(path.name)
    if unlabelled:
        raise ValueError(f"{truth} has no label for {_few(unlabelled)}")
    return pairs, [path.name for path in labels.values()]


def _find_files(path: Path) -> dict[str, Path]:
    files = {path.stem: path} if path.is_file() else list_files(path)
    if not files:
        folders = sorted(child.name for child in path.iterdir() if child.is_dir())
        hint = f"; name one of its folders ({_few(folders)})" if folders else ""
        raise ValueError(f"{path} holds no image or .mat file{hint}")
    return files


def _few(names: list[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")


def _table(scores: dict[str, Any]) -> str:
    rows = {title: scores[key] for key, title in _TITLES.items() if key in scores}
    width = max(map(len, rows))
    return "\n".join(
        f"{title:<{width}}  {value:{'d' if isinstance(value, int) else '.4f'}}" for title, value in rows.items()
    )
