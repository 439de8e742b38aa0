"""setuptools' build back end, which asks for torch only if none is installed: a second copy takes gigabytes."""

from typing import Any

from setuptools import build_meta
from setuptools.build_meta import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)
from toolchain import OLDEST_TORCH, find_torch

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    missing = [] if find_torch() else ["torch>={}.{}".format(*OLDEST_TORCH)]
    return [*build_meta.get_requires_for_build_wheel(config_settings), *missing]


get_requires_for_build_editable = get_requires_for_build_wheel
