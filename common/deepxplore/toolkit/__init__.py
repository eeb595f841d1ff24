"""Public helpers for writing a data set: readers, downloads and weights files."""

from ..readers.arrays import array_seeds, read_npz
from ..readers.files import Entry, list_files
from ..readers.idx import read_idx
from .download import Remote, download, refuse_if_offline
from .weights import load_networks, save_network

__all__ = [
    "Entry",
    "Remote",
    "array_seeds",
    "download",
    "list_files",
    "load_networks",
    "read_idx",
    "read_npz",
    "refuse_if_offline",
    "save_network",
]
