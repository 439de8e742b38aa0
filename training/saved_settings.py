"""The settings that a run saved, and whether they may be resumed with."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from geoskel_ops.files import Conventions
from training.loop import Progress
from training.recipes import Recipe, Sources

# What runs that were saved before these settings existed did. No label of theirs holds -1, so none has void.
_ADDED = asdict(Conventions(invert=("none",), white=65535, void=-1))
_ADDED |= {"input_scale": 1.0, "trim": False, "late_loss": "", "norm_momentum": 0.1, "average": 0.0}
_ADDED |= {"levels": 6, "cldice_iter": 3, "stride": 1, "optimizer": "adam", "distances": False}
_NAMES = {field.name for kind in (Sources, Conventions, Recipe) for field in fields(kind)} | {"fingerprint"}
_PATHS_OF_DATA = {"data", "labels", "split"}  # The fingerprint stands for these.


def upgrade(saved: Mapping[str, Any]) -> dict[str, Any]:
    settings = _ADDED | {name: tuple(x) if isinstance(x, list) else x for name, x in saved.items()}
    if settings.keys() != _NAMES:
        raise ValueError(f"it lacks or adds {', '.join(sorted(settings.keys() ^ _NAMES))}")
    return settings


def find_difference(checkpoint: dict[str, Any], settings: dict[str, Any]) -> str | None:
    """A setting in which the checkpoint's run is not this one."""
    model, progress = checkpoint["model"], checkpoint["progress"]
    if not progress.keys() <= vars(Progress()).keys():
        return "progress"
    # A checkpoint of 0.1.0 has no settings, and shows only some of them.
    shown = checkpoint.get("settings", _ADDED) | {"recipe": model.get("design")}
    shown |= {name: model[name] for name in ("arch", "width", "backbone") if name in model}
    shown |= {name: x for name, x in checkpoint["inference"].items() if name != "threshold"}
    if groups := (progress.get("optimizer") or {}).get("param_groups"):
        if not {settings["lr"], settings["finetune_lr"]} & {group["peak_lr"] for group in groups}:
            return "lr"
        shown["weight_decay"] = max(group["weight_decay"] for group in groups)
    return next((name for name in shown if name not in _PATHS_OF_DATA and shown[name] != settings.get(name)), None)
