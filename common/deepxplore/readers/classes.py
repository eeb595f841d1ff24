"""Labels from a folder per class, numbered as Keras and torchvision number them."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.text import some_of
from .files import Entry, list_folders
from .seeds import Seeds

NUMBERING = "Class folders are numbered alphabetically, as in Keras and torchvision"


def with_classes(seeds: Seeds, root: Path, files: Sequence[Entry]) -> Seeds:
    """The classes are the topmost folders that divide the images, empty neighbours included."""
    wrapper = posixpath.commonpath([posixpath.dirname(file.relative.lstrip("/")) for file in files])
    paths = [file.relative.removeprefix(wrapper).lstrip("/") for file in files]
    folders = [path.partition("/")[0] for path in paths if "/" in path]
    if len(set(folders)) < 2:
        return seeds
    if loose := [path for path in paths if "/" not in path]:
        note = f"Folders are not taken as classes, since {some_of(loose, 3)} would have none."
        return replace(seeds, notes=(*seeds.notes, note))
    names = sorted({*folders, *list_folders(root, wrapper)})
    order = some_of([f"{number} is {name!r}" for number, name in enumerate(names)], 5)
    note = f"{NUMBERING}: {order}."
    says_nothing = names == [str(number) for number in range(len(names))]
    return replace(
        seeds,
        labels=np.searchsorted(names, folders),
        class_names=() if says_nothing else names,
        notes=(*seeds.notes, note),
    )
