"""The folder that holds one run's settings, log, checkpoint and reports."""

import json
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from training import pictures
from training.checkpoints import FILE_NAME
from training.datasets import Sample
from training.inference import Predictor
from training.own_files import encode_signed, is_ours
from training.saved_settings import upgrade
from training.saving import encode_json, naming, staged, write_files
from training.scoring import Evaluation

_OVERLAYS_SHOWN = 12


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.json"
        self.log = path / "log.txt"
        self.checkpoint = path / FILE_NAME
        self.metrics = path / "metrics.json"
        self.predictions = path / "predictions"
        self.learning_curves = path / "learning_curves.png"
        self.precision_recall = path / "precision_recall.png"
        self.overlays = path / "overlays.png"

    def contents(self) -> list[Path]:
        """The files beside `predictions` that a new run here would replace."""
        return [path for path in vars(self).values() if path not in (self.path, self.predictions) and path.exists()]

    def start(self, settings: dict[str, Any], checkpoint: bytes, predicted: Sequence[str]) -> None:
        """An earlier run goes only once the disk has taken the new one's first files. Users' files stay."""
        earlier, unsigned = self.contents(), False
        if earlier:
            try:
                self.read_settings()
            except ValueError as error:
                raise ValueError(f"{earlier[0]} may not be from train.py; move it, or choose another --out") from error
            unsigned = "invert" not in json.loads(self.settings.read_bytes())
        ours = {path for path in self.predictions.glob("*.png") if is_ours(path, unsigned=unsigned)}
        for path in (self.predictions / f"{name}.png" for name in predicted):
            if path.exists() and path not in ours:
                raise ValueError(f"{path} is not as a run wrote it; move it, or choose another --out")
        with staged({self.settings: encode_json(settings), self.checkpoint: checkpoint}):
            for path in ours.union(earlier) - {self.settings}:  # Until it is replaced, it says whose folder this is.
                path.unlink()

    def read_settings(self) -> dict[str, Any]:
        if not self.settings.is_file():
            raise ValueError(f"{self.path}: holds no run to resume")
        try:
            return upgrade(json.loads(self.settings.read_bytes()))
        except (ValueError, AttributeError) as error:
            raise ValueError(f"{self.settings}: not the settings of a run of this train.py ({error})") from error

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Logs in full to the file, and the main lines to the console."""
        logger = logging.getLogger("training")
        file = logging.FileHandler(self.log, encoding="utf-8", errors="backslashreplace")
        console = logging.StreamHandler(sys.stdout)
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        console.setLevel(logging.INFO)
        logging.raiseExceptions = False  # A full disk is reported once, by the next checkpoint or at the end.
        logger.setLevel(logging.DEBUG)
        logger.handlers = [file, console]
        try:
            yield
            with naming(self.log):
                file.flush()
        except (ValueError, OSError, KeyboardInterrupt) as error:
            logger.debug("stopped: %s", str(error) or "interrupted")
            raise
        finally:
            logger.handlers = []
            with suppress(OSError):
                file.close()

    def write_reports(
        self,
        predictor: Predictor,
        samples: Sequence[Sample],
        evaluation: Evaluation,
        history: Sequence[dict[str, Any]],
        metrics: dict[str, Any],
    ) -> None:
        self.predictions.mkdir(exist_ok=True)
        for sample, levels in zip(samples, evaluation.maps, strict=True):
            prediction = levels if predictor.protocol == "skeleton" else predictor.skeleton(levels)
            write_files({self.predictions / f"{sample.name}.png": encode_signed(sample.name, prediction)})
        overlays = {}
        for index in np.linspace(0, len(samples) - 1, min(len(samples), _OVERLAYS_SHOWN), dtype=int):
            name, image, label, _ = samples[index]
            overlays[name] = pictures.overlay(image, predictor.skeleton(evaluation.maps[index]), label)
        reports = {
            self.overlays: pictures.draw_overlay_sheet(overlays),
            self.learning_curves: pictures.draw_learning_curves(history),
            self.precision_recall: pictures.draw_precision_recall(evaluation.curve, headline(evaluation.scores)),
            self.metrics: encode_json(metrics),
        }
        write_files(reports)


def headline(scores: dict[str, Any]) -> str:
    names = {"f1": "F1", "m_ccorr": "M-CCORR", "ods": "ODS", "ois": "OIS", "ap": "AP"}
    names |= {"dice": "Dice", "cldice": "clDice", "betti_0_error": "Betti-0 error"}
    return ", ".join(f"{name} {scores[key]:.4f}" for key, name in names.items() if key in scores)
