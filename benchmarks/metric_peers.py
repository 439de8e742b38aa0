"""The metrics as other libraries compute them, with no check of the input.

A peer raises NotImplementedError for an input that it cannot take, or would take minutes on.
"""

import warnings
from collections.abc import Callable
from functools import partial

import cc3d
import cv2
import exacta
import mend_monai  # noqa: F401
import numpy as np
import torch
from monai.metrics import compute_hausdorff_distance
from scipy import ndimage, spatial
from skimage.measure import euler_number
from skimage.metrics import hausdorff_distance

cv2.setNumThreads(1)
warnings.filterwarnings("ignore", module="monai")


def _cut(prediction: np.ndarray) -> np.ndarray:
    return prediction if prediction.dtype.kind == "b" else prediction >= 0.5


def _numpy_f1(prediction: np.ndarray, true: np.ndarray) -> float:
    predicted = _cut(prediction)
    return float(2 * np.count_nonzero(predicted & true) / (np.count_nonzero(predicted) + np.count_nonzero(true)))


def _opencv_m_ccorr(prediction: np.ndarray, true: np.ndarray, dtype: type) -> float:
    padded = cv2.copyMakeBorder(_cut(prediction).astype(dtype), 50, 50, 50, 50, cv2.BORDER_CONSTANT)
    return float(cv2.matchTemplate(padded, true.astype(dtype), cv2.TM_CCORR_NORMED).max())


def _skimage_hausdorff(prediction: np.ndarray, true: np.ndarray) -> float:
    return float(hausdorff_distance(_cut(prediction), true))


def _scipy_directed_hausdorff(prediction: np.ndarray, true: np.ndarray) -> float:
    first, second = np.argwhere(_cut(prediction)), np.argwhere(true)
    if len(first) * len(second) > 1e9:
        raise NotImplementedError
    return max(spatial.distance.directed_hausdorff(*sets)[0] for sets in ((first, second), (second, first)))


def _hausdorff_by(to_zero: Callable[[np.ndarray], np.ndarray], prediction: np.ndarray, true: np.ndarray) -> float:
    predicted = _cut(prediction)
    return float(max(to_zero(~true)[predicted].max(), to_zero(~predicted)[true].max()))


def _opencv_transform(mask: np.ndarray) -> np.ndarray:
    if mask.ndim != 2:
        raise NotImplementedError
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _monai_hausdorff(prediction: np.ndarray, true: np.ndarray) -> float:
    if max(true.shape) > np.iinfo(np.int16).max:
        raise NotImplementedError
    predicted, truth = (torch.from_numpy(np.ascontiguousarray(mask))[None, None] for mask in (_cut(prediction), true))
    return compute_hausdorff_distance(predicted, truth, include_background=True).item()


def _exacta(prediction: np.ndarray, true: np.ndarray, metrics: dict[str, dict[str, float]]) -> np.ndarray:
    """It is fastest on class maps."""
    predicted, truth = (torch.from_numpy(masks[:, 0].view(np.uint8)) for masks in (prediction, true))
    scores = exacta.functional.evaluate(
        predicted, truth, metrics=metrics, spacing=[1.0] * (true.ndim - 2), num_classes=2, include_background=False
    )
    return np.array([score.numpy() for score in scores.values()])


def _cc3d_betti_numbers(_: np.ndarray, true: np.ndarray) -> np.ndarray:
    def count(mask: np.ndarray) -> list[int]:
        pieces = cc3d.connected_components(mask, connectivity=3**mask.ndim - 1, return_N=True)[1]
        euler = euler_number(mask, connectivity=mask.ndim)
        if mask.ndim == 2:
            return [pieces, pieces - euler]
        cavities = cc3d.connected_components(~np.pad(mask, 1), connectivity=6, return_N=True)[1] - 1
        return [pieces, pieces + cavities - euler, cavities]

    return np.array([[count(mask)] for mask in true[:, 0]])


# The last three take batches of masks with one channel.
PEERS: dict[str, dict[str, Callable[[np.ndarray, np.ndarray], float | np.ndarray]]] = {
    "F1": {"NumPy": _numpy_f1},
    "M-CCORR": {
        "OpenCV": partial(_opencv_m_ccorr, dtype=np.float32),
        "OpenCV, 8-bit": partial(_opencv_m_ccorr, dtype=np.uint8),
    },
    "Hausdorff": {
        "scikit-image": _skimage_hausdorff,
        "SciPy": _scipy_directed_hausdorff,
        "SciPy's EDT": partial(_hausdorff_by, ndimage.distance_transform_edt),
        "OpenCV": partial(_hausdorff_by, _opencv_transform),
    },
    "Hausdorff, surface": {"MONAI": _monai_hausdorff},
    "clDice": {"exacta": partial(_exacta, metrics={"cldice": {}})},
    "HD95, ASSD and surface Dice": {
        "exacta": partial(_exacta, metrics={"hd95": {}, "assd": {}, "nsd": {"tolerance": 1.0}})
    },
    "Betti numbers": {"cc3d": _cc3d_betti_numbers},
}
