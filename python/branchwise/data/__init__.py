"""Lazy datasets that know their length, TFRecord files, and the GLUE tasks."""

from branchwise.base import public
from branchwise.data import glue
from branchwise.data.dataset import AUTOTUNE, Dataset
from branchwise.data.examples import parse_example
from branchwise.data.extents import INFINITE, UNKNOWN
from branchwise.data.records import TFRecordDataset, write_tfrecord

__all__ = [
    "AUTOTUNE",
    "INFINITE",
    "UNKNOWN",
    "Dataset",
    "TFRecordDataset",
    "glue",
    "parse_example",
    "write_tfrecord",
]

public.publish(__name__)
