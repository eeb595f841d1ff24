"""Opens HDF5 files that hold all their data."""

from pathlib import Path
from typing import Any

from ..core.errors import InputError


def open_hdf5(path: Path, shown: Path | None = None) -> Any:
    """An `h5py.File`. The format can point into any other file, which no hash would cover."""
    import h5py

    def outside(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.ExternalLink):
            return f"{name} is an external link"
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(item, h5py.Dataset) and (item.is_virtual or item.external):
            return f"{name} has {'virtual' if item.is_virtual else 'external'} storage"
        return None

    file = h5py.File(path, "r")
    if cause := file.visititems_links(outside):
        file.close()
        raise InputError(
            f"{shown or path} points to data in other files ({cause}), which are not read. "
            "Save it again with all its data in the one file."
        )
    return file
