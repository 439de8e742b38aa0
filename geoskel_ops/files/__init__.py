"""Finds and reads photographs, labels and soft maps, for evaluation and training alike. See docs/evaluation.md."""

from geoskel_ops.files.listing import SUFFIXES, find_files, list_files, pair_with_labels
from geoskel_ops.files.reading import read_annotations, read_image, read_map, read_mask

__all__ = [
    "SUFFIXES",
    "find_files",
    "list_files",
    "pair_with_labels",
    "read_annotations",
    "read_image",
    "read_map",
    "read_mask",
]
