"""Checkpoint format, version 1: a `torch.save` archive of tensors and plain values, and no pickled code.

format, version   "geoskel-checkpoint" and 1
model             the arguments of `models.build_model`
weights           the model's state dict
inference         the arguments of `training.inference.Predictor`
settings          the run's settings.json; checkpoints of release 0.1.0 lack it
progress          the fields of `training.loop.Progress`, from which a run resumes
"""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from models import Model, build_model
from models.backbones import RANDOM
from training.saving import write_files

FORMAT, VERSION = "geoskel-checkpoint", 1
FILE_NAME = "checkpoint.pt"
_PARTS = ("model", "weights", "inference", "progress")


def save_checkpoint(path: Path, model: Model, inference: dict[str, Any], progress: dict[str, Any], **more: Any) -> None:
    write_files({path: encode_checkpoint(model, inference, progress, **more)})


def encode_checkpoint(model: Model, inference: dict[str, Any], progress: dict[str, Any], **more: Any) -> bytes:
    parts = dict(zip(_PARTS, (model.arguments, model.state_dict(), inference, progress), strict=True), **more)
    buffer = io.BytesIO()  # Writing to a file, torch.save reports a full disk as an internal error.
    torch.save({"format": FORMAT, "version": VERSION, **parts}, buffer)
    return buffer.getvalue()


def load_checkpoint(path: Path) -> dict[str, Any]:
    """`path` is the file or its run's folder."""
    path = path / FILE_NAME if path.is_dir() else path
    with path.open("rb") as file:
        try:
            damaged = zipfile.ZipFile(file).testzip()  # torch.load does not verify checksums.
        except Exception as error:  # A damaged archive raises many unrelated types.
            raise ValueError(f"{path}: cut short, damaged, or not a checkpoint of train.py") from error
        if damaged:
            raise ValueError(f"{path}: damaged: its part {damaged} fails its checksum")
        file.seek(0)
        try:
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:
            raise ValueError(f"{path}: not a checkpoint of train.py; nothing in it was run") from error
    if not isinstance(checkpoint, dict) or checkpoint.get("format") != FORMAT:
        raise ValueError(f"{path}: a PyTorch file, but not a checkpoint of train.py")
    if (version := checkpoint.get("version")) != VERSION:
        raise ValueError(f"{path}: has format version {version}, and this code reads version {VERSION}")
    if missing := [part for part in _PARTS if not isinstance(checkpoint.get(part), dict)]:
        raise ValueError(f"{path}: the checkpoint lacks its {' and '.join(missing)}")
    return checkpoint


def restore_model(checkpoint: dict[str, Any]) -> Model:
    arguments = checkpoint["model"]
    try:
        model = build_model(**arguments, **({"weights": RANDOM} if "backbone" in arguments else {}))
        model.load_state_dict(checkpoint["weights"])
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"the checkpoint's weights do not fit its model, {arguments}") from error
    return model
