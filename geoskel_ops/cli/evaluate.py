"""Score a folder of predictions against a folder of labels."""

import argparse
import json
import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from geoskel_ops.cli.conventions import add_conventions, given_conventions
from geoskel_ops.files import Conventions, Label, Prediction, find_pairs, read_label, read_prediction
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
# A fainter level counts as nothing: it is below the cut of shapes, or at the first thresholds of a curve.
_FAINTEST = {"shapes": 0.5, "skeleton": 0.03, "edges": 0.03}
_SAMPLED = 5  # Files that tell whether a folder holds soft maps.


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
    add_conventions(parser, "labels", "predictions")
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
    pairs, unlabelled, unscored = find_pairs(arguments.predictions, arguments.truth)
    if unlabelled:
        raise ValueError(f"{arguments.truth} has no label for {name_a_few(unlabelled)}")
    paths = list(pairs.values())
    if unscored:
        total = len(paths) + len(unscored)
        print(f"Scoring {len(paths)} of {total} labels: no prediction for {name_a_few(unscored)}", file=sys.stderr)
    try:
        with closing(_read_pairs(paths, given_conventions(arguments), _FAINTEST[arguments.protocol])) as maps:
            scores = evaluate(
                maps,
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


def _read_pairs(
    paths: Sequence[tuple[Path, Path]], conventions: Conventions, faintest: float
) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
    """A faint file is ambiguous by itself, so the others decide.

    Among soft maps it is a net that found nothing, even if its levels are 0 and 1. Where most are faint, they hold
    classes or JPEG has erased them.
    """

    def read(prediction_path: Path, label_path: Path, soft: bool = False) -> tuple[Prediction, Label]:
        label = read_label(label_path, conventions)
        return read_prediction(prediction_path, conventions, label.void, soft=soft), label

    sample = paths[:: len(paths) // _SAMPLED or 1] if len(paths) > 2 else []
    soft = bool(_if_most({pair[0]: (read(*pair)[0].telling_level or 0) >= faintest for pair in sample}))
    faint_predictions, erased_labels = {}, {}
    with tqdm(paths, unit="image", leave=False, disable=None) as progress:
        for prediction_path, label_path in progress:
            prediction, label = read(prediction_path, label_path, soft)
            erased_labels[label_path] = label.maybe_erased
            # With nothing to find, faint is right.
            if prediction.telling_level is not None and label.annotations.any():
                faint_predictions[prediction_path] = prediction.telling_level < faintest
            yield prediction.values, label.annotations
    if faint := _if_most(faint_predictions):
        raise ValueError(
            f"{name_a_few(faint)}: too faint to score as grey levels, like classes or a 0/1 mask saved as JPEG. "
            "Save masks as PNG with one level beside 0, and soft maps over the whole range or as floats in .npy"
        )
    if erased := _if_most(erased_labels):
        raise ValueError(f"{name_a_few(erased)}: black, like a 0/1 mask saved as JPEG; save labels as PNG")


def _if_most(suspect: dict[Path, bool]) -> list[Path]:
    paths = [path for path in suspect if suspect[path]]
    return paths if len(paths) > len(suspect) / 2 else []


def _table(scores: dict[str, Any]) -> str:
    rows = {title: scores[key] for key, title in _TITLES.items() if key in scores}
    width = max(map(len, rows))
    return "\n".join(
        f"{title:<{width}}  {value:{'d' if isinstance(value, int) else '.4f'}}" for title, value in rows.items()
    )
