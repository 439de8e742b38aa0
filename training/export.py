"""Writes a trained net as an ONNX or torch.export graph that needs none of this code."""

import io
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from models import StagedUNet
from training.inference import Predictor, one_view
from training.saving import write_files

_FREE_AXES = {0: "batch", 2: "height", 3: "width"}


class _Graph(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.model, self.pad_to = predictor.model, predictor.pad_to
        self.invert = "images" in predictor.conventions.invert

    def forward(self, image: Tensor) -> Tensor:
        return one_view(self.model, 1 - image if self.invert else image, self.pad_to)


def check_destination(path: Path, overwrite: bool) -> None:
    if path.suffix not in _ENCODERS:
        raise ValueError(f"{path}: --export takes a name that ends in {' or '.join(_ENCODERS)}")
    if path.suffix == ".onnx" and find_spec("onnxscript") is None:
        raise ValueError("writing ONNX needs onnxscript: pip install '.[export]'")
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists: pass --overwrite to replace it")


def write_graph(predictor: Predictor, path: Path) -> None:
    """The predictor must be on the CPU."""
    channels = 1 if isinstance(predictor.model, StagedUNet) and not predictor.model.colour else 3
    program = _trace(_Graph(predictor).eval().requires_grad_(False), channels)
    metadata = {name: str(getattr(predictor, name)) for name in ("threshold", "pixels", "protocol")}
    content = _ENCODERS[path.suffix](program, metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_files({path: content})


def _trace(graph: nn.Module, channels: int) -> ExportedProgram:
    graph.to(memory_format=torch.contiguous_format)
    free = dict.fromkeys(_FREE_AXES, Dim.DYNAMIC)
    other = torch.rand(1, channels, 96, 65, generator=torch.Generator().manual_seed(0))
    try:
        program = torch.export.export(graph, (torch.zeros(2, channels, 200, 300),), dynamic_shapes=[free])
        # With an example, loading adds guards on its strides, which refuse sizes that need no padding.
        program.example_inputs = None
        torch.testing.assert_close(program.module()(other), graph(other), rtol=0, atol=1 / 255)
    except Exception as error:  # Tracing raises many unrelated types.
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"this backbone cannot be exported with a free size ({cause})") from error
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)  # It names the user's folders.
    return program


def _encode_pt2(program: ExportedProgram, metadata: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files=metadata)
    return buffer.getvalue()


def _encode_onnx(program: ExportedProgram, metadata: dict[str, str]) -> bytes:
    onnx = torch.onnx.export(program, dynamic_shapes=[_FREE_AXES], output_names=["probabilities"], verbose=False)
    assert onnx is not None
    onnx.model.metadata_props.update(metadata)
    return onnx.model_proto.SerializeToString()


_ENCODERS = {".onnx": _encode_onnx, ".pt2": _encode_pt2}
