"""Overlays and curves, and their bytes as PNG files."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, PngImagePlugin
from scipy import ndimage

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PREDICTED, _TRUE, _BOTH = (230, 159, 0), (86, 180, 233), (255, 255, 255)
_SHEET_COLUMNS = 4


def overlay(image: np.ndarray, skeleton: np.ndarray, label: np.ndarray | None = None) -> np.ndarray:
    picture = image * np.uint8(127) if image.max() == 1 else image // 2
    skeleton = _widen(skeleton)
    picture[skeleton] = _PREDICTED
    if label is not None:
        label = _widen(label)
        picture[label] = _TRUE
        picture[label & skeleton] = _BOTH
    return picture


def _widen(lines: np.ndarray) -> np.ndarray:
    """So that they still show when a large picture is fitted to a screen."""
    return ndimage.maximum_filter(lines, 1 + 2 * (max(lines.shape) // 1000))


def encode_png(pixels: np.ndarray, notes: dict[str, str] | None = None) -> bytes:
    buffer, info = io.BytesIO(), PngImagePlugin.PngInfo()
    for key, text in (notes or {}).items():
        info.add_text(key, text)
    image = Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
    image.save(buffer, "PNG", compress_level=1, pnginfo=info)
    return buffer.getvalue()


def draw_overlay_sheet(overlays: dict[str, np.ndarray]) -> bytes:
    rows = -(-len(overlays) // _SHEET_COLUMNS)
    figure = Figure((3 * _SHEET_COLUMNS, 3 * rows + 0.4), layout="constrained")
    for index, (name, picture) in enumerate(overlays.items()):
        axes = figure.add_subplot(rows, _SHEET_COLUMNS, index + 1)
        axes.imshow(picture)
        # matplotlib cannot draw the bytes of a file name that is not UTF-8.
        axes.set_title(name[:36].encode(errors="replace").decode(), fontsize=8, parse_math=False)
        axes.set_axis_off()
    keys = {"predicted": _PREDICTED, "label": _TRUE, "both": _BOTH}
    patches = [Patch(facecolor=tuple(np.divide(c, 255)), edgecolor="k", label=key) for key, c in keys.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(keys))
    return _render(figure)


def draw_learning_curves(history: Sequence[dict[str, Any]]) -> bytes:
    stages = sorted({point["stage"] for point in history})
    figure = Figure((5 * len(stages), 4), layout="constrained")
    for index, stage in enumerate(stages):
        axes = figure.add_subplot(1, len(stages), index + 1, title=f"Stage {stage}", xlabel="update")
        for key, name, style in (("loss", "training", ".-"), ("validation_loss", "validation", "o-")):
            if points := [(p["update"], p[key]) for p in history if p["stage"] == stage and key in p]:
                axes.plot(*np.transpose(points), style, label=name, markersize=4)
        is_positive = axes.dataLim.ymin > 0  # The boundary loss need not be.
        axes.set(ylabel="loss", yscale="log" if is_positive else "linear")
        axes.legend()
    return _render(figure)


def draw_precision_recall(curve: dict[str, list[float]], title: str) -> bytes:
    figure = Figure((5, 5), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
    recall, precision = np.array([curve["recall"], curve["precision"]])
    axes.plot(recall[recall > 0], precision[recall > 0], ".-", markersize=3)
    axes.grid(alpha=0.3)
    return _render(figure)


def _render(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
