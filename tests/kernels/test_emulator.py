"""The emulator must notice the bugs that a GPU would hide."""

import shutil

import emulation
import pytest
from cases import blobs, function

from geoskel_ops import distance_transform, native, thin

# file, what it says, what is planted instead
BUGS = [
    ("distance_transform/columns.cuh", "first + i < bits ?", "first + i <= bits ?"),
    ("thin/planes.cuh", "halfway, false);\n    sync_team(task);", "halfway, false);"),
    ("patch_point/patch_point.cu", "check.report(map);\n    sync_lanes();", "check.report(map);"),
    ("soft_cldice/soft_cldice.cu", "if (ticks) store(", "if (false) store("),
    ("backend/cuda_lanes.cuh", "if (is_last) __threadfence(), *counter = 0;", "if (is_last) atomicExch(counter, 0);"),
]


@pytest.fixture(scope="module")
def planted_ops(tmp_path_factory):
    if not emulation.IS_SUPPORTED:
        pytest.skip("the CUDA emulator needs Linux")
    sources = shutil.copytree(emulation.SOURCES, tmp_path_factory.mktemp("planted") / "csrc")
    for name, right, wrong in BUGS:
        text = (sources / name).read_text()
        assert text.count(right) == 1
        (sources / name).write_text(text.replace(right, wrong))
    return emulation.load("geoskel_planted", sources, "-O0")  # It has five small calls to run.


def test_emulated_backend_catches_planted_bugs(planted_ops, emulated_ops, monkeypatch):
    target, pair = blobs(30, 40), blobs(2, 5, 5)
    calls = [
        ("out of bounds", lambda: distance_transform(target)),  # an index one too high
        ("race|never written", lambda: thin(target)),  # a block's barrier removed
        ("race", lambda: function("ppl")(target.float(), target)),  # a warp's barrier removed
        (
            "never written",
            lambda: function("cldice")(target.float().requires_grad_(), target),
        ),  # an initialisation removed
        ("race", lambda: function("gwc")(pair.float(), pair, gamma=0)),  # a fence between blocks removed
    ]
    for problem, call in calls:
        monkeypatch.setattr(native, "ops", emulated_ops)
        call()
        monkeypatch.setattr(native, "ops", planted_ops)
        with pytest.raises(RuntimeError, match=problem):
            call()
