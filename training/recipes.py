"""Every setting of a run, and the papers' and the best values for them. Each field is a flag of train.py."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

from models.backbones import HUB
from training.objective import TERMS, Objective, parse_loss
from training.views import VIEW_SETS

_PROTOCOLS = ("shapes", "skeleton", "segmentation")


@dataclass(frozen=True)
class Sources:
    """Where a run's images and first weights come from."""

    data: str | None = None
    labels: str | None = None
    split: str | None = None
    weights: str = HUB


def _setting(default: Any, help: str, **limits: Any) -> Any:
    """`limits` are `choices`, or any of `above`, `least` and `below`."""
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True)
class Recipe:
    arch: str = _setting("unet2stage", "the network", choices=("unet2stage", "geoskeletonnet"))
    recipe: str = _setting("paper", "where the defaults and the design come from", choices=("paper", "best"))
    stages: int = _setting(2, "U-Nets in series; for geoskeletonnet, 2 adds fine-tuning", least=1, below=10)
    width: int = _setting(32, "channels of the U-Net's first level, each side output or a ViT's head", least=1)
    levels: int = _setting(6, "levels of the residual U-Net", least=1, below=7)
    stride: int = _setting(1, "its first level's cells are squares of this many pixels a side", choices=(1, 2))
    distances: bool = _setting(False, "give the U-Net the shape's distance map too")
    backbone: str = _setting("vgg16", "geoskeletonnet's backbone: vgg16 or a timm model")
    input_scale: float = _setting(1.0, "the value of white in the first U-Net's input", above=0)

    pixels: int = _setting(0, "resize each image to this area; 0 keeps its size", least=0, below=2**24)
    scales: tuple[float, ...] = _setting((1.0,), "train on copies at these scales", above=0, below=8)
    views: str = _setting("none", "turns and mirrors to train on", choices=tuple(VIEW_SETS))
    shift: bool = _setting(False, "move each shape at random within its frame")
    trim: bool = _setting(False, "shrink each frame to its shape's padded bounding box, and shift within that")
    jitter: float = _setting(0.0, "strength of colour jitter", least=0, below=1)
    crop: int = _setting(0, "train on random crops of this side; 0 keeps whole images", least=0)
    pad_to: int = _setting(32, "pad sides to a multiple of this, so that images can be batched", least=1)
    holdout: float = _setting(0.0, "share of the training images kept for validation", least=0, below=1)

    loss: str = _setting("bce", f"a sum such as dice+10*bce, of terms among {', '.join(TERMS)}")
    late_loss: str = _setting("", "more such terms, which join halfway through a stage")
    finetune_loss: str = _setting("0.01*whd+0.01*ppl", "the loss of geoskeletonnet's second stage")
    positive_weight: float = _setting(1.0, "weight of skeleton pixels in bce", above=0)
    gamma: float = _setting(0.5, "GWC's distance exponent; 0 gives balanced cross-entropy", least=0)
    soft_min: float = _setting(0.0, "WHD's negative soft-minimum exponent; 0 gives GeoSkeletonNet's Eq. 4")
    cldice_iter: int = _setting(3, "clDice's erosions: about the radius of the thickest tube", least=0, below=1001)

    batch_size: int = _setting(32, "images in a batch, over all processes", least=1)
    accumulate: int = _setting(1, "batches averaged into one update", least=1)
    optimizer: str = _setting("adam", "muon takes over the hidden convolutions", choices=("adam", "muon"))
    lr: float = _setting(1e-3, "the learning rate", above=0)
    finetune_lr: float = _setting(1e-5, "the rate of geoskeletonnet's second stage", above=0)
    backbone_lr_factor: float = _setting(1.0, "the backbone's rate as a share of the rest's", least=0)
    weight_decay: float = _setting(0.0, "decoupled weight decay", least=0)
    norm_momentum: float = _setting(0.1, "of batch normalisation; short stages raise it", above=0, below=1)
    schedule: str = _setting("constant", "how the rate changes in a stage", choices=("constant", "one-cycle"))
    epochs: float | None = _setting(None, "passes over all augmented copies in each stage", above=0)
    finetune_epochs: float = _setting(5.0, "the same for geoskeletonnet's second stage", above=0)
    steps: int | None = _setting(None, "the most updates that each stage may take", least=1)
    keep_best: bool = _setting(False, "end each stage with the weights of its lowest validation loss")
    average: float = _setting(0.0, "or else with the mean weights of this last share of it", least=0, below=1)
    seed: int = _setting(0, "seeds the weights, the order of batches and augmentation", least=0, below=2**32)

    protocol: str = _setting("shapes", "what the labels are, and so the scores", choices=_PROTOCOLS)
    test_scales: tuple[float, ...] = _setting((1.0,), "average predictions over these", above=0, below=8)
    test_views: str = _setting("none", "and over these turns and mirrors", choices=tuple(VIEW_SETS))
    threshold: float | None = _setting(None, "fix the threshold instead of choosing it", above=0, below=1)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            for item in value if isinstance(value, tuple) else [value]:
                if item is not None and (problem := _problem(item, **setting.metadata)):
                    raise ValueError(f"{flag(setting.name)} must be {problem}, not {item}")
        if self.soft_min > 0:
            raise ValueError(f"--soft-min must be negative, or 0 for Eq. 4, not {self.soft_min}")
        if self.arch == "geoskeletonnet" and self.stages > 2:
            raise ValueError(f"--stages must be 1 or 2 for geoskeletonnet, not {self.stages}")
        for loss in (self.loss, self.late_loss or self.loss, self.finetune_loss):
            parse_loss(loss)

    def stage(self, index: int) -> Recipe:
        """The settings that hold during one stage."""
        if self.arch == "geoskeletonnet" and index == 1:
            return replace(
                self, loss=self.finetune_loss, late_loss="", lr=self.finetune_lr, epochs=self.finetune_epochs
            )
        return self

    def objective(self, *, late: bool = False) -> Objective:
        weights = parse_loss(self.loss)
        if late and self.late_loss:
            weights |= {name: weights.get(name, 0.0) + more for name, more in parse_loss(self.late_loss).items()}
        return Objective(weights, self.positive_weight, self.gamma, self.soft_min, self.cldice_iter)

    def updates(self, batches_per_epoch: int) -> int:
        by_epochs = self.epochs and math.ceil(self.epochs * batches_per_epoch / self.accumulate)
        return int(min(bound for bound in (by_epochs, self.steps) if bound))

    def momentum(self, updates: int) -> float:
        """A slow average needs ten of its time constants to forget how it began, as the U-Net paper's run has."""
        return max(self.norm_momentum, min(10 / (updates * self.accumulate), Recipe.norm_momentum))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _problem(value: Any, **limits: Any) -> str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return "finite"
    if "choices" in limits and value not in limits["choices"]:
        return "one of " + ", ".join(map(str, limits["choices"]))
    if "above" in limits and value <= limits["above"]:
        return f"above {limits['above']}"
    if "least" in limits and value < limits["least"]:
        return f"at least {limits['least']}"
    if "below" in limits and value >= limits["below"]:
        return f"below {limits['below']}"
    return None


_PHOTOGRAPHS: dict[str, Any] = {"protocol": "skeleton", "pixels": 60_000, "loss": "gwc"}

_DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("unet2stage", "paper"): {
        "input_scale": 255.0,
        "positive_weight": 25.0,
        "norm_momentum": 0.01,  # Keras's 0.99
        "epochs": 40.0,
        "keep_best": True,
        "threshold": 0.5,
    },
    ("geoskeletonnet", "paper"): _PHOTOGRAPHS
    | {
        "width": 256,
        "scales": (0.8, 1.0, 1.2),
        "views": "paper",
        "batch_size": 10,
        "lr": 1e-4,
        "epochs": 30.0,
    },
    ("unet2stage", "best"): {
        "stages": 1,
        "levels": 5,
        "stride": 2,
        "distances": True,
        "views": "all",
        "trim": True,
        "holdout": 0.05,
        "loss": "dice+10*bce",
        "batch_size": 4,
        "optimizer": "muon",
        "lr": 4e-3,
        "weight_decay": 0.05,
        "schedule": "one-cycle",
        "steps": 2_000,
        "test_views": "all",
    },
    ("geoskeletonnet", "best"): _PHOTOGRAPHS
    | {
        "stages": 1,
        "width": 256,
        "backbone": "vit_base_patch14_reg4_dinov2.lvd142m",
        "pixels": 50_000,
        "scales": (0.75, 0.85, 0.95, 1.05, 1.15),
        "views": "mirror",
        "jitter": 0.15,
        "pad_to": 14,
        "holdout": 0.05,
        "loss": "heatmap",
        "batch_size": 3,
        "optimizer": "muon",
        "lr": 4.5e-3,
        "backbone_lr_factor": 0.01,
        "weight_decay": 0.05,
        "schedule": "one-cycle",
        "steps": 1_000,
        "average": 0.3,
        "finetune_loss": "heatmap",
        "finetune_lr": 1e-4,
        "finetune_epochs": 0.25,
        "test_scales": (0.85, 1.0, 1.15),
        "test_views": "mirror",
    },
}

# The best U-Net's changes for masks of tubes, which are told from what is near them.
_TUBES: dict[str, Any] = {
    "width": 12,
    "levels": 4,
    "stride": 1,
    "distances": False,
    "trim": False,
    "jitter": 0.2,
    "crop": 64,
    "holdout": 0.0,
    "loss": "dice+bce",
    "batch_size": 8,
    "optimizer": "adam",
    "lr": 1e-2,
    "steps": 4000,
    "threshold": 0.5,
}

# Generated shapes are small, and their runs are sized for one CPU core.
_SMALL_PHOTOGRAPHS: dict[str, Any] = {
    "pixels": 0,
    "pad_to": 8,
    "scales": (1.0,),
    "test_scales": (1.0,),
    "batch_size": 4,
    "steps": 160,
    "finetune_epochs": 0.01,
}
_GENERATED: dict[tuple[str, str], dict[str, Any]] = {
    ("unet2stage", "paper"): {"batch_size": 8, "steps": 320},
    ("unet2stage", "best"): {"steps": 600, "width": 16},
    ("geoskeletonnet", "paper"): _SMALL_PHOTOGRAPHS,
    ("geoskeletonnet", "best"): _SMALL_PHOTOGRAPHS | {"backbone": "vit_small_patch14_reg4_dinov2.lvd142m"},
}


def make_recipe(arch: str, recipe: str = "paper", *, generated: bool = False, **changes: Any) -> Recipe:
    is_for_tubes = (arch, recipe, changes.get("protocol")) == ("unet2stage", "best", "segmentation")
    defaults = (
        _DEFAULTS[arch, recipe] | (_TUBES if is_for_tubes else {}) | (_GENERATED[arch, recipe] if generated else {})
    )
    if "epochs" in changes:  # A length that was asked for is not cut short by a default.
        defaults.pop("steps", None)
    if arch == "geoskeletonnet" and any(name.startswith("finetune_") for name in changes):
        defaults["stages"] = 2  # Nor is the fine-tuning that was asked for left out.
    return Recipe(arch, recipe, **defaults | changes)
