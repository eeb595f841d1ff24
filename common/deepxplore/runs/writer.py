"""Writes a run folder so that a crash at any moment loses no listed finding.

An input's files are closed before its line is appended, and each task ends as one line of one
journal. So the journals alone say what is done.
"""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ..core.arrays import Array
from ..core.errors import InputError, brief, reading
from ..core.space import Space
from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE, Outcome
from ..search.schedule import Schedule
from . import inputs, layout

_FOLDERS = ("inputs", "seeds", "already_disagreed")


def public_counts(counts: Counter[str]) -> dict[str, int]:
    searched = {status: counts[status] for status in (ALREADY_DISAGREED, FOUND, NOT_FOUND)}
    unreadable = {UNREADABLE: counts[UNREADABLE]} if counts[UNREADABLE] else {}
    return {"seeds": sum(searched.values()), **searched, **unreadable}


@contextmanager
def open_writer(folder: Path, space: Space, schedule: Schedule) -> Iterator["Writer"]:
    """Holds the folder's lock while it is open."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / layout.LOCK, timeout=0), ExitStack() as files:
            yield Writer(folder, space, schedule, files)
    except Timeout as error:
        raise InputError(
            f"Another process is writing {folder}. Wait for it, or give another --out."
        ) from error
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({brief(error)}). What it lists is safe: make room, then "
            f"run `deepxplore resume {shlex.quote(str(folder))}`."
        ) from error


class Writer:
    def __init__(self, folder: Path, space: Space, schedule: Schedule, files: ExitStack) -> None:
        self.folder = folder
        self.counts: Counter[str] = Counter()
        self._space = space
        self._schedule = schedule
        self._journals: dict[str, BinaryIO] = {}
        self._open = files

    def begin(self, info: dict[str, Any], domain: dict[str, Any], hashes: dict[str, str]) -> None:
        """run.json comes first: from then on the folder opens, and can be resumed."""
        layout.write_json(self.folder / layout.INFO, info, indent=2)
        layout.write_json(self.folder / layout.DOMAIN, domain)
        layout.write_json(self.folder / layout.SEED_HASHES, hashes)
        self.reopen()

    def end(self, info: dict[str, Any], uncovered: dict[str, Any]) -> None:
        layout.write_json(self.folder / layout.UNCOVERED, uncovered)
        layout.write_json(self.folder / layout.INFO, info, indent=2)

    def reopen(self) -> set[int]:
        """Take up the journals where a crash left them. Returns the tasks done."""
        for name in (layout.PARTIAL, layout.REPORT, layout.CONTACT_SHEET):
            for stale in self.folder.glob(name):
                stale.unlink()
        done: set[int] = set()
        for status, name in layout.JOURNALS.items():
            path = self.folder / name
            journal = self._journals[status] = self._open.enter_context(path.open("ab", 0))
            with path.open("rb") as file:
                journal.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
            with reading(path, "a journal", layout.DAMAGED):
                for row in layout.read_journal(self.folder, status, complete=False):
                    task, number = row["visit"], self.counts[status]
                    if task in done or task >= len(self._schedule) or row["id"] != number:
                        raise ValueError(f"line {number + 1} is out of place")
                    done.add(task)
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
            row: dict[str, Any] = {"id": number, "seed": self._schedule.name(outcome.task)}
            if outcome.finding is not None and outcome.seed is not None:
                row["file"] = self._save("inputs", number, outcome.finding)
                row["seed_file"] = self._save("seeds", number, outcome.seed)
            elif outcome.seed is not None:
                row["file"] = self._save(ALREADY_DISAGREED, number, outcome.seed)
            line = (json.dumps({**row, **outcome.facts, "visit": outcome.task}) + "\n").encode()
            while line:  # A nearly full disk takes part of a line, and then raises.
                line = line[self._journals[status].write(line) :]
            self.counts[status] += 1

    def _save(self, folder: str, number: int, values: Array) -> str:
        name = f"{folder}/{number:06d}{inputs.SUFFIXES[self._space.kind]}"
        (self.folder / name).write_bytes(inputs.encode(self._space, values))
        return name
