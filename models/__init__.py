"""The networks. Each maps RGB images in [0, 1], (B, 3, H, W), to skeleton logits, (B, 1, H, W).

Each keeps in `arguments` what `build_model` needs to make it again.
"""

from typing import Any

from models.geoskeletonnet import GeoSkeletonNet
from models.unet import StagedUNet

type Model = StagedUNet | GeoSkeletonNet
ARCHITECTURES: dict[str, type[Model]] = {"unet2stage": StagedUNet, "geoskeletonnet": GeoSkeletonNet}


def build_model(arch: str, **arguments: Any) -> Model:
    return ARCHITECTURES[arch](**arguments)
