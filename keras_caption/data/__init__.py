"""Data sets: reading annotations in many layouts, finding their images, and splitting them."""

from keras_caption.data.dataset import SPLITS, Dataset, Example, Problem
from keras_caption.data.loading import load_dataset
from keras_caption.data.options import DataOptions
from keras_caption.data.splits import write_split_lists

__all__ = [
    "SPLITS",
    "DataOptions",
    "Dataset",
    "Example",
    "Problem",
    "load_dataset",
    "write_split_lists",
]
