"""Identifies the native sources. The build runs this file too, so it must not import torch."""

import hashlib
from pathlib import Path


def fingerprint(sources: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(sources.rglob("[!.]*")):
        if path.suffix in (".h", ".cpp", ".cu", ".cuh"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
