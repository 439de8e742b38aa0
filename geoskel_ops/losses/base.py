"""What the losses' Modules share: each holds its function's keywords as attributes."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from geoskel_ops.arguments import Activation, Reduction, Target, check_options
from geoskel_ops.spacing import Spacing, spacing_as_numbers


class Loss(nn.Module):
    function: ClassVar[Callable[..., Tensor]]
    weight: Tensor | None

    def __init__(
        self,
        own: dict[str, Any],
        /,
        *,
        activation: Activation = None,
        reduction: Reduction = "mean",
        include_background: bool = True,
        ignore_index: int | None = -100,
        weight: Tensor | Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        check_options(activation, reduction, ignore_index)
        keywords = own | {
            "activation": activation,
            "reduction": reduction,
            "include_background": include_background,
            "ignore_index": ignore_index,
        }
        for name, value in keywords.items():
            setattr(self, name, value)
        self.register_buffer("weight", None if weight is None else torch.as_tensor(weight))
        self._keywords = tuple(keywords)

    def keywords(self) -> dict[str, Any]:
        keywords = {name: getattr(self, name) for name in self._keywords}
        # `self.weight` reaches a buffer only after a failed lookup, which takes longer than all the rest.
        keywords["weight"] = self.__getattr__("weight")
        return keywords

    def forward(self, input: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        return type(self).function(input, target, mask, **self.keywords())

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.keywords().items())


class DistanceLoss(Loss):
    """A loss that measures distances. A `spacing` given at the call takes the place of the constructor's."""

    def __init__(self, own: dict[str, Any], spacing: Spacing, /, **options: Any) -> None:
        super().__init__(own | {"spacing": spacing_as_numbers(spacing)}, **options)

    def keywords(self, spacing: Spacing = None) -> dict[str, Any]:
        keywords = super().keywords()
        if spacing is not None:
            keywords["spacing"] = spacing
        return keywords

    def forward(self, input: Tensor, target: Target, mask: Tensor | None = None, spacing: Spacing = None) -> Tensor:
        return type(self).function(input, target, mask, **self.keywords(spacing))
