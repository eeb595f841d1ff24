"""Public helpers for writing a data set: readers, downloads and weights files."""

from typing import Any

from ..core.errors import reading
from ..readers.arrays import array_seeds, read_npz
from ..readers.files import Entry, list_files
from ..readers.idx import read_idx
from ..readers.images import image_files, image_seeds
from ..readers.tables import Table, decode_text
from .download import Remote, download, refuse_if_offline
from .publishers import authors_weights, figshare_article, github_file, github_folder
from .training import fit_classifier
from .weights import load_networks, save_network

__all__ = [
    "Entry",
    "Remote",
    "Table",
    "array_seeds",
    "authors_weights",
    "decode_text",
    "download",
    "figshare_article",
    "fit_classifier",
    "github_file",
    "github_folder",
    "image_files",
    "image_seeds",
    "list_files",
    "load_networks",
    "read_idx",
    "read_npz",
    "reading",
    "refuse_if_offline",
    "save_network",
]


def __getattr__(name: str) -> Any:
    """`keras` is Keras itself, imported on first use and without its back end's log noise."""
    if name != "keras":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ..models.adapters.keras.backend import keras

    return keras
