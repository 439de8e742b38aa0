"""Pretrained feature extractors, which return their maps at strides of 4 and more."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

# Besides a file's path, `weights` may be one of these.
HUB, RANDOM = "hub", "random"
_FEW_PATCHES = 1024


class Backbone(nn.Module):
    channels: list[int]
    patch = 1  # The sides of its input must be multiples of this.
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def build_backbone(name: str, weights: str) -> Backbone:
    if weights not in (HUB, RANDOM) and not Path(weights).is_file():
        raise ValueError(f"{weights}: no such weights file")
    try:
        if name == "vgg16":
            return VGG16(weights)
        import timm

        name = name.removeprefix("timm/")
        is_transformer = timm.models.is_model_in_modules(name, ["vision_transformer"])
        return Transformer(name, weights) if is_transformer else Pyramid(name, weights)
    except ImportError as error:
        raise ValueError(f"the backbone {name} needs timm: pip install '.[backbones]' ({error})") from error
    except Exception as error:  # Hub clients and weight readers raise many unrelated types.
        source = {HUB: "with pretrained weights from Hugging Face", RANDOM: "with random weights"}
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"cannot build the backbone {name} {source.get(weights, f'from {weights}')} "
            f"({type(error).__name__}: {cause}). --weights FILE takes its pretrained weights from a file."
        ) from error


class VGG16(Backbone):
    """VGG-16 up to conv5_3, with torchvision's parameter names."""

    def __init__(self, weights: str) -> None:
        super().__init__()
        self.channels = [256, 512, 512]
        self.features = nn.Sequential()
        before = 3
        for block, (width, depth) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]):
            if block:
                self.features.append(nn.MaxPool2d(2))
            for _ in range(depth):
                convolution = nn.Conv2d(before, width, 3, padding=1)
                if weights == RANDOM:  # The default initialisation fades out over 13 layers.
                    nn.init.kaiming_uniform_(convolution.weight, nonlinearity="relu")
                self.features.append(convolution).append(nn.ReLU(inplace=True))
                before = width
        if weights != RANDOM:
            self.load_state_dict(_read_vgg_features(weights))

    def forward(self, x: Tensor) -> list[Tensor]:
        sides = []
        for index, layer in enumerate(self.features):
            x = layer(x)
            if index in (15, 22, 29):  # conv3_3, conv4_3 and conv5_3, after their ReLU
                sides.append(x)
        return sides


class TimmBackbone(Backbone):
    net: Any

    def __init__(self, name: str, weights: str, **options: Any) -> None:
        import timm

        super().__init__()
        from_file = weights not in (HUB, RANDOM)
        overlay = {"file": weights} if from_file else None
        net: Any = timm.create_model(name, pretrained=weights != RANDOM, pretrained_cfg_overlay=overlay, **options)
        self.net, self.mean, self.std = net, net.pretrained_cfg["mean"], net.pretrained_cfg["std"]
        if from_file:
            self._check_loaded_from(weights)

    def _check_loaded_from(self, path: str) -> None:
        """timm loads some families leniently, which would leave another model's file unnoticed."""
        from timm.models import load_state_dict

        saved = {float(tensor.flatten()[0]) for tensor in load_state_dict(path).values() if tensor.numel()}
        for name, parameter in self.net.named_parameters():
            if parameter.ndim > 1 and float(parameter.detach().flatten()[0]) not in saved:
                raise ValueError(f"the file has no weights for {name}")


class Pyramid(TimmBackbone):
    """A convolutional net's map at each stride."""

    def __init__(self, name: str, weights: str) -> None:
        super().__init__(name, weights, features_only=True)
        if self.net.pretrained_cfg.get("fixed_input_size") or getattr(self.net, "output_fmt", "NCHW") != "NCHW":
            raise ValueError("it must take images of any size and give (B, C, H, W) maps")
        self.first_side = sum(stride < 4 for stride in self.net.feature_info.reduction())
        self.channels = self.net.feature_info.channels()[self.first_side :]

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.net(x)[self.first_side :]


class Transformer(TimmBackbone):
    """A plain ViT's maps after a half, three quarters and all of its blocks. The first third is frozen."""

    def __init__(self, name: str, weights: str) -> None:
        super().__init__(name, weights, dynamic_img_size=True, num_classes=0, global_pool="", fc_norm=False)
        depth = len(self.net.blocks)
        self.taps = [depth * quarters // 4 - 1 for quarters in (2, 3, 4)]
        self.channels = [self.net.embed_dim] * len(self.taps)
        self.patch = self.net.patch_embed.patch_size[0]
        self.net.requires_grad_(False)
        for trained in (self.net.blocks[depth // 3 :], self.net.norm):
            trained.requires_grad_(True)

    def forward(self, x: Tensor) -> list[Tensor]:
        # In bfloat16 a CPU's fused attention takes twice as long as plain products, whose memory is quadratic.
        is_plain = x.is_cpu and torch.is_autocast_enabled("cpu") and x[0, 0].numel() <= _FEW_PATCHES * self.patch**2
        for block in self.net.blocks:
            block.attn.fused_attn = not is_plain
        return self.net.forward_intermediates(x, self.taps, norm=True, intermediates_only=True)


def _read_vgg_features(weights: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    path = hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors") if weights == HUB else weights
    if path.endswith(".safetensors"):
        state = load_file(path)
    else:
        state = torch.load(path, map_location="cpu", weights_only=True)
    return {name: tensor for name, tensor in state.items() if name.startswith("features.")}
