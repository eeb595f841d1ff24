"""The files of a run folder. docs/run-format.md describes them."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

import msgspec

from ..core.errors import InputError, brief, reading
from ..core.files import write_atomically
from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE
from .records import LINES

INFO = "run.json"
DOMAIN = "domain.json"
SEED_HASHES = "seed_hashes.json"
PROBE = "probe.npy"
UNCOVERED = "uncovered.json"
UNREACHABLE = "unreachable.json"
CHECK = "check.json"
REPORT = "report.html"
CONTACT_SHEET = "contact_sheet.png"
LOCK = ".lock"
PARTIAL = ".*.part"
JOURNALS = {
    FOUND: "findings.jsonl",
    ALREADY_DISAGREED: "already_disagreed.jsonl",
    NOT_FOUND: "not_found.jsonl",
    UNREADABLE: "unreadable.jsonl",
}
DAMAGED = "Restore it from a copy, or repeat the run."
_DEFAULT_PARENT = Path("generated_inputs")


def check_new_folder(out: Path | None) -> None:
    """Refuse at once a folder that is in use or cannot be written. Creates nothing."""
    folder = out or _DEFAULT_PARENT
    try:
        if out is not None and out.exists() and (not out.is_dir() or has_content(out)):
            raise InputError(
                f"{out} already exists, and runs are never overwritten. Give a new --out."
            )
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise unwritable(folder, error) from error


def has_content(folder: Path) -> bool:
    return any(path.name != LOCK and not path.match(PARTIAL) for path in folder.iterdir())


def has_begun(folder: Path) -> bool:
    """False only if the run was killed in the moment between run.json and its first seed."""
    journals = [folder / name for name in JOURNALS.values()]
    return (folder / "inputs").exists() or any(p.exists() and p.stat().st_size for p in journals)


def new_folder_name() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    names = chain([stamp], (f"{stamp}-{number}" for number in count(2)))
    return next(path for name in names if not (path := _DEFAULT_PARENT / name).exists())


def make_folder(out: Path) -> Path:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(out, error) from error
    return out


def make_run_folder(out: Path | None, info: Callable[[Path], Any]) -> Path:
    """A new folder appears with its run.json inside, so a kill at any moment can be resumed."""
    while not (folder := out or new_folder_name()).exists():
        staged = make_folder(folder.with_name(f".{folder.name}.{os.getpid()}.part"))
        try:
            write_json(staged / INFO, info(folder), indent=2)
            staged.rename(folder)
            return folder
        except OSError as error:
            if not folder.exists():  # Otherwise another process took the name.
                raise unwritable(folder, error) from error
        finally:
            shutil.rmtree(staged, ignore_errors=True)
    check_new_folder(folder)
    try:
        write_json(folder / INFO, info(folder), indent=2)
    except OSError as error:
        raise unwritable(folder, error) from error
    return folder


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path} cannot be written ({brief(error)}). Give a writable --out.")


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_atomically(path, (json.dumps(value, indent=indent) + "\n").encode())


def read_json(path: Path) -> Any:
    with reading(path, "JSON", DAMAGED):
        return json.loads(path.read_text("utf-8-sig"))


def read_journal(folder: Path, status: str, *, complete: bool) -> Iterator[dict[str, Any]]:
    """The lines of a journal. In an incomplete run, a last line cut short was never listed."""
    path = folder / JOURNALS[status]
    with reading(path, "JSON lines", DAMAGED), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip() and (complete or line.endswith(b"\n")):
                with reading(f"Line {number} of {path}", "a seed's outcome", DAMAGED):
                    msgspec.convert(row := json.loads(line), LINES[status])
                yield row


def resume_command(folder: Path) -> str:
    return shlex.join(["deepxplore", "resume", str(folder)])
