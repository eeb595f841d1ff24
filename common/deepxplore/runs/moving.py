"""Finds a run's files again after its project folder has moved."""

import os
from collections.abc import Iterator
from pathlib import Path

from .run import Run


def relocated(run: Run, text: str) -> str:
    """A recorded path, or if it is gone, what now lies where it lay as seen from the run."""
    if not is_missing(text):
        return text
    for old, new in _moves(run, Path(text)):
        moved = f"{text}{os.sep}".replace(f"{old}{os.sep}", f"{new}{os.sep}")[:-1]
        if not is_missing(moved):
            return moved
    return text


def is_missing(text: str) -> bool:
    """A path may go on with ":function", ":array" or "+weights". Relative ones never count."""
    ends = [at for at, letter in enumerate(text) if letter in ":+" and "." in Path(text[:at]).name]
    return Path(text).is_absolute() and not any(Path(text[:at]).exists() for at in (None, *ends))


def _moves(run: Run, path: Path) -> Iterator[tuple[Path, Path]]:
    """The project's old and new folder, as they may be."""
    now = run.folder.resolve()
    if run.record.folder:
        old, new = Path(run.record.folder), now
        while old.name == new.name != "":
            old, new = old.parent, new.parent
            yield old, new
        yield old, new
    # Where the run does not say where it was written, it usually lies one or two levels below that.
    working = Path(run.record.request.folder) if run.record.request else path.parent
    yield from ((working, above) for above in now.parents[:2])
