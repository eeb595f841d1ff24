"""Paths that must exist, files that must appear whole, and their hashes."""

import hashlib
import os
from pathlib import Path

from .errors import InputError


def must_exist(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return path


def is_hub_link(path: Path) -> bool:
    """Whether it is a file in the model hub's cache, whose snapshots link to nameless blobs."""
    for folder in (path.parent.resolve() / path.name).parents:
        if folder.name == "snapshots" and folder.parent.name.startswith("models--"):
            stores = (folder.parent / "blobs", folder.parent.parent / "blobs")
            return path.is_file() and any(map(path.resolve().is_relative_to, stores))
    return False


def real_path(path: Path) -> Path:
    """Absolute and without links, except that a file in the hub's cache keeps its name."""
    return path.parent.resolve() / path.name if is_hub_link(path) else path.resolve()


def is_run_folder(folder: Path) -> bool:
    return (folder / "run.json").is_file() and (folder / "findings.jsonl").is_file()


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_hash(*paths: Path) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
