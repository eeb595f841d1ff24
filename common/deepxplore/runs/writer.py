"""Writes a run folder so that a crash at any moment loses no listed finding.

An input's files are closed before its line is appended, and each task ends as one line of one
journal. So the journals alone say what is done.
"""

import io
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count, filterfalse
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief, reading
from ..core.files import write_atomically
from ..core.ledger import phase
from ..judging.batch import ALREADY_DISAGREED, CLAIMED, FOUND, NOT_FOUND, UNREADABLE, Outcome
from ..search.schedule import Schedule
from ..spaces import Space
from . import answers, layout
from .disk import Disk
from .identity import seed_hash

_FOLDERS = {FOUND: ("inputs", "seeds"), ALREADY_DISAGREED: (ALREADY_DISAGREED,)}
_ANSWER_FOLDERS = {FOUND: "outputs", ALREADY_DISAGREED: ALREADY_DISAGREED}
_TWIN_FOLDERS = {FOUND: "twins", ALREADY_DISAGREED: f"{ALREADY_DISAGREED}_twins"}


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
    except KeyboardInterrupt:
        begun = (folder / layout.INFO).exists()
        advice = f"`{layout.resume_command(folder)}` finishes the run." if begun else ""
        raise KeyboardInterrupt(advice) from None
    except Timeout as error:
        raise InputError(
            f"Another process is writing {folder}. Wait for it, or give another --out."
        ) from error
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({brief(error)}). What it lists is safe: make room, then "
            f"run `{layout.resume_command(folder)}`."
        ) from error


def _line(row: dict[str, Any]) -> bytes:
    return (json.dumps(row) + "\n").encode()


class Writer:
    def __init__(self, folder: Path, space: Space, schedule: Schedule, files: ExitStack) -> None:
        self.folder = folder
        self.counts: Counter[str] = Counter()
        self.annotators: list[Callable[[Sequence[Outcome]], None]] = []
        """These add to the facts of outcomes before they are written."""
        self._space = space
        self._schedule = schedule
        self._journals: dict[str, BinaryIO] = {}
        self._open = files
        self._free_ids: dict[str, Iterator[int]] = {}
        self._listed: set[int] = set()
        self._made: set[str] = set()
        self._disk = Disk()

    def upgrade(self, info: dict[str, Any], domain: dict[str, Any]) -> None:
        """For a resumed run. run.json comes last, since its format says how domain.json is read."""
        layout.write_json(self.folder / layout.DOMAIN, domain)
        layout.write_json(self.folder / layout.INFO, info, indent=2)

    def begin(self, domain: dict[str, Any], hashes: dict[str, str], probe: Array) -> None:
        layout.write_json(self.folder / layout.DOMAIN, domain)
        layout.write_json(self.folder / layout.SEED_HASHES, hashes)
        np.save(buffer := io.BytesIO(), probe)
        write_atomically(self.folder / layout.PROBE, buffer.getvalue())
        self.reopen()

    @phase("writing")
    def flush(self) -> None:
        self._disk.finish()

    def end(
        self, info: dict[str, Any], uncovered: dict[str, Any], unreachable: dict[str, Any]
    ) -> None:
        if unreachable:
            layout.write_json(self.folder / layout.UNREACHABLE, unreachable)
        layout.write_json(self.folder / layout.UNCOVERED, uncovered)
        layout.write_json(self.folder / layout.INFO, info, indent=2)

    def reopen(self, again: Collection[int] = ()) -> set[int]:
        """Take up the journals where a crash left them. Returns the tasks done.

        The lines of the tasks to do `again` are dropped, and later ones take over their ids.
        """
        for name in (layout.PARTIAL, layout.REPORT, layout.CONTACT_SHEET, layout.CHECK):
            for stale in self.folder.glob(name):
                stale.unlink()
        done: set[int] = set()
        for status, name in layout.JOURNALS.items():
            path, ids = self.folder / name, set[int]()
            rows = self._kept_rows(status, again)
            with reading(path, "a journal", layout.DAMAGED):
                for line, row in enumerate(rows, 1):
                    task = row["visit"]
                    if task in done or task >= len(self._schedule) or row["id"] in ids:
                        raise ValueError(f"line {line} is out of place")
                    done.add(task)
                    ids.add(row["id"])
            journal = self._journals[status] = self._open.enter_context(path.open("ab", 0))
            with path.open("rb") as file:
                journal.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
            self.counts[status] = len(ids)
            self._free_ids[status] = filterfalse(ids.__contains__, count())
            self._remove_unlisted(status, ids)
        self._open.callback(self._disk.close)  # Before the journals close.
        self._listed = done
        return done

    def _kept_rows(self, status: str, again: Collection[int]) -> Iterator[dict[str, Any]]:
        (path := self.folder / layout.JOURNALS[status]).touch()
        if again:
            rows = layout.read_journal(self.folder, status, complete=False)
            write_atomically(path, b"".join(_line(r) for r in rows if r["visit"] not in again))
        return layout.read_journal(self.folder, status, complete=False)

    def _remove_unlisted(self, status: str, ids: Collection[int]) -> None:
        if status not in _FOLDERS:
            return
        for name in _FOLDERS[status]:
            (self.folder / name).mkdir(exist_ok=True)
        for name in {*_FOLDERS[status], _ANSWER_FOLDERS[status], _TWIN_FOLDERS[status]}:
            for path in (self.folder / name).glob("*.*"):
                if len(path.stem) >= 6 and path.stem.isdecimal() and int(path.stem) not in ids:
                    path.unlink()

    @phase("writing")
    def record(self, outcomes: Sequence[Outcome]) -> None:
        """Tasks that were listed before the run was resumed keep their lines."""
        outcomes = [outcome for outcome in outcomes if outcome.task not in self._listed]
        with phase("marking"):
            for annotate in self.annotators:
                annotate(outcomes)
        for outcome in outcomes:
            status, number = outcome.status, next(self._free_ids[outcome.status])
            row: dict[str, Any] = {"id": number, "seed": self._schedule.name(outcome.origin)}
            if line := self._schedule.seeds.line(self._schedule.position(outcome.origin)):
                row["line"] = line
            if outcome.finding is not None and outcome.seed is not None:
                row["file"] = self._save("inputs", number, outcome.finding)
                row["seed_file"] = self._save("seeds", number, outcome.seed)
                row["seed_hash"] = seed_hash(row["seed"], outcome.task, outcome.seed)
            elif outcome.seed is not None:
                row["file"] = self._save(ALREADY_DISAGREED, number, outcome.seed)
            if outcome.twin is not None:
                row["twin_file"] = self._save(_TWIN_FOLDERS[status], number, outcome.twin)
            if outcome.claimed is not None:
                row["claimed_file"] = self._save_claimed(outcome.task, outcome.claimed)
            row |= outcome.facts | self._save_answers(outcome, number)
            self._disk.add(self._journals[status], _line({**row, "visit": outcome.task}))
            self.counts[status] += 1
        self._disk.start()

    def _save_answers(self, outcome: Outcome, number: int) -> dict[str, Any]:
        """What stands in the line for the facts that are arrays."""
        arrays = {
            name: value for name, value in outcome.facts.items() if isinstance(value, np.ndarray)
        }
        if not arrays:
            return {}
        name = f"{_ANSWER_FOLDERS[outcome.status]}/{number:06d}.npz"
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(answers.encode(arrays))
        return dict.fromkeys(arrays, name)

    def _save_claimed(self, task: int, values: Array) -> str:
        """As an array, since no picture could hold it."""
        (self.folder / CLAIMED).mkdir(exist_ok=True)
        np.save(buffer := io.BytesIO(), values)
        self._disk.add(f"{self.folder}/{CLAIMED}/{task:06d}.npy", buffer.getvalue())
        return f"{CLAIMED}/{task:06d}.npy"

    def _save(self, folder: str, number: int, values: Array) -> str:
        name = f"{folder}/{number:06d}{self._space.suffix}"
        if folder not in self._made:
            (self.folder / folder).mkdir(exist_ok=True)
            self._made.add(folder)
        content = partial(self._space.encode, values.copy())
        # Only Pillow frees the interpreter, so only pictures gain from the thread.
        self._disk.add(f"{self.folder}/{name}", content if name.endswith(".png") else content())
        return name
