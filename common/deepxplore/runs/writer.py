"""Writes a run folder so that a crash at any moment loses no listed finding.

An input's files are closed before its line is appended, and each visit ends as one line of one
journal. So the journals alone say what is done.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

from ..arrays import Array
from ..batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE, Outcome
from ..errors import InputError, brief
from ..space import Space
from . import inputs, layout

_FOLDERS = ("inputs", "seeds", "already_disagreed")


def public_counts(counts: Counter[str]) -> dict[str, int]:
    searched = {status: counts[status] for status in (ALREADY_DISAGREED, FOUND, NOT_FOUND)}
    unreadable = {UNREADABLE: counts[UNREADABLE]} if counts[UNREADABLE] else {}
    return {"seeds": sum(searched.values()), **searched, **unreadable}


class Writer:
    """Holds the folder's lock while it is open."""

    def __init__(self, folder: Path, space: Space, name_of: Callable[[int], int | str]) -> None:
        self.folder = folder
        self.counts: Counter[str] = Counter()
        self._space = space
        self._name_of = name_of
        self._journals: dict[str, BinaryIO] = {}
        self._open = ExitStack()

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        try:
            self._open.enter_context(FileLock(self.folder / layout.LOCK, timeout=0))
        except Timeout as error:
            raise InputError(
                f"Another process is writing {self.folder}. Wait for it, or give another --out."
            ) from error
        except OSError as error:
            raise layout.unwritable(self.folder, error) from error
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._open.close()
        if isinstance(error, OSError):
            raise InputError(
                f"{self.folder} cannot be written ({brief(error)}). What it lists is safe: make "
                f"room, then run `deepxplore resume {self.folder}`."
            ) from error

    def open_journals(self) -> set[int]:
        """Start the journals, or take them up where a crash left them. Returns the visits done."""
        done = set()
        for status, name in layout.JOURNALS.items():
            path = self.folder / name
            journal = self._journals[status] = self._open.enter_context(path.open("ab", 0))
            with path.open("rb") as file:
                journal.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
            for row in layout.read_journal(path, complete=False):
                done.add(row["visit"])
                self.counts[status] += 1
        for name in _FOLDERS:
            (self.folder / name).mkdir(exist_ok=True)
            listed = self.counts[ALREADY_DISAGREED if name == ALREADY_DISAGREED else FOUND]
            for path in (self.folder / name).glob(f"{listed:06d}.*"):
                path.unlink()  # Written, but never listed.
        return done

    def record(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            status, number = outcome.status, self.counts[outcome.status]
            row: dict[str, Any] = {"id": number, "seed": self._name_of(outcome.visit)}
            if outcome.finding is not None and outcome.seed is not None:
                row["file"] = self._save("inputs", number, outcome.finding)
                row["seed_file"] = self._save("seeds", number, outcome.seed)
            elif outcome.seed is not None:
                row["file"] = self._save(ALREADY_DISAGREED, number, outcome.seed)
            line = (json.dumps({**row, **outcome.facts, "visit": outcome.visit}) + "\n").encode()
            while line:  # A nearly full disk takes part of a line, and then raises.
                line = line[self._journals[status].write(line) :]
            self.counts[status] += 1

    def _save(self, folder: str, number: int, values: Array) -> str:
        name = f"{folder}/{number:06d}{inputs.SUFFIXES[self._space.kind]}"
        (self.folder / name).write_bytes(inputs.encode(self._space, values))
        return name
