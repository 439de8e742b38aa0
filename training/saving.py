"""Writes files whole or not at all, so that a full disk or a kill leaves the earlier ones as they were."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def write_files(contents: Mapping[Path, bytes]) -> None:
    """None is replaced before all are on the disk."""
    with staged(contents):
        pass


@contextmanager
def staged(contents: Mapping[Path, bytes]) -> Iterator[None]:
    """The contents are on the disk before the block, and take their names after it, in order."""
    try:
        for path, content in contents.items():
            with naming(path), partial_path(path).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        yield
        for path in contents:
            with naming(path):
                partial_path(path).replace(path)
    finally:
        for partial in filter(Path.exists, map(partial_path, contents)):
            partial.unlink()


def partial_path(path: Path) -> Path:
    """The same each time, so that what a kill left is reused, and short, since the name may be at its limit."""
    return path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.partial")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write names no file by itself."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def encode_json(content: Any) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()
