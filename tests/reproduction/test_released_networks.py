"""Networks that release 0.1.0 saved, with the logits that its code gave for the same weights."""

import zlib

import numpy as np
import pytest
import torch

from models import build_model

RELEASED = [
    ({"arch": "unet2stage", "design": "paper", "width": 4, "stages": 1}, [3.59491, 3.65669, 3.85502]),
    (
        {"arch": "geoskeletonnet", "design": "best", "width": 8, "backbone": "test_convnext", "weights": "random"},
        [1.75806, 1.58949, 1.58042],
    ),
]


@pytest.mark.parametrize(("arguments", "logits"), RELEASED, ids=["unet", "convnext"])
def test_they_predict_as_they_did(arguments, logits):
    model = build_model(**arguments).eval()
    for name, parameter in model.named_parameters():  # The weights follow from their names and shapes.
        noise = np.random.RandomState(zlib.crc32(name.encode())).normal(size=parameter.shape)
        parameter.data = torch.tensor(noise / parameter[0].numel() ** 0.5).float()
    image = torch.arange(3 * 64 * 96.0).view(1, 3, 64, 96) % 251 / 250
    assert model(image)[0, 0, 10::20, 40].tolist() == pytest.approx(logits, abs=1e-4)
