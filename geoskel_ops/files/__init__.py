"""Finds and reads photographs, labels, points and soft maps, for evaluation and training alike. See docs/data.md."""

from geoskel_ops.files.conventions import Conventions
from geoskel_ops.files.decoding import decode
from geoskel_ops.files.images import read_image
from geoskel_ops.files.labels import Label, read_annotations, read_label, read_mask
from geoskel_ops.files.listing import SUFFIXES, find_files, list_files
from geoskel_ops.files.pairing import find_pairs, pair_with_labels
from geoskel_ops.files.point_tables import write_points
from geoskel_ops.files.points import ImagePoints, read_labelled_points, read_points
from geoskel_ops.files.predictions import Prediction, read_map, read_prediction
from geoskel_ops.files.segmentations import read_segmentation

__all__ = [
    "SUFFIXES",
    "Conventions",
    "ImagePoints",
    "Label",
    "Prediction",
    "decode",
    "find_files",
    "find_pairs",
    "list_files",
    "pair_with_labels",
    "read_annotations",
    "read_image",
    "read_label",
    "read_labelled_points",
    "read_map",
    "read_mask",
    "read_points",
    "read_prediction",
    "read_segmentation",
    "write_points",
]
