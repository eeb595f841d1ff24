"""Finds and opens files that may be plain, gzipped or inside a zip archive."""

import gzip
import mmap
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, cast

from ..core.errors import InputError, reading
from ..core.files import is_run_folder, must_exist
from . import limits

_GZIP_MAGIC = b"\x1f\x8b"
# Magic, method, usual flags, time, level and system: by chance, once in two terabytes.
_GZIP_HEADER = re.compile(rb"\x1f\x8b\x08[\0\x04\x08].{4}[\0\x02\x04][\0-\x0d\x13\xff]", re.DOTALL)
_MOST_GZIP_EXPANSION = 1032


@dataclass(frozen=True)
class Entry:
    """A file on disk, or a member of a zip archive.

    Attributes:
        relative: Its path below the folder or archive that was listed, with forward slashes.
    """

    path: Path
    relative: str
    archive: zipfile.ZipFile | None = None
    member: zipfile.ZipInfo | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.member.filename}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        """The base name in lower case, without ".gz"."""
        return self.relative.rpartition("/")[2].lower().removesuffix(".gz")

    def open(self, limit: int = limits.MAX_EXPANDED_BYTES) -> IO[bytes]:
        """The file's bytes, unzipped if its content (not its name) says that it is gzipped."""
        if self.archive and self.member:
            self.check_size(self.member.file_size, limit)
            stream = self.archive.open(self.member)
        else:
            self.check_size(size := self.path.stat().st_size, limit)
            if size * _MOST_GZIP_EXPANSION > limit:
                self.check_size(_announced_size(self.path), limit)
            stream = self.path.open("rb")
        zipped = stream.read(2) == _GZIP_MAGIC
        stream.seek(0)
        return cast(IO[bytes], _OwningGzipFile(stream)) if zipped else stream

    def read(self, limit: int) -> bytes:
        with self.open(limit) as stream:
            if isinstance(stream, gzip.GzipFile):
                # It may hold more than it announces. Seeking measures it and keeps nothing.
                self.check_size(stream.seek(limit + 1), limit)
                stream.seek(0)
            return stream.read()

    def check_size(self, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(
                f"{self} expands to more than the limit of {limit / 2**20:,.0f} MiB. "
                "Split it, or give a part of it."
            )


def _announced_size(path: Path) -> int:
    """What a gzip file says that it holds: each member ends with its size, modulo 4 GiB."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:2] != _GZIP_MAGIC:
            return 0
        ends = chain((header.start() for header in _GZIP_HEADER.finditer(data, 18)), [len(data)])
        return sum(int.from_bytes(data[end - 4 : end], "little") for end in ends)


class _OwningGzipFile(gzip.GzipFile):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(fileobj=stream, mode="rb")
        self._stream = stream

    def close(self) -> None:
        super().close()
        self._stream.close()


def entry(path: Path) -> Entry:
    return Entry(path, path.name)


def _is_litter(relative: str) -> bool:
    """Hidden files, and what archivers and notebooks leave behind."""
    return any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(relative).parts)


def open_archive(path: Path) -> zipfile.ZipFile:
    with reading(path, "a zip archive", "Download or pack it again."):
        archive = zipfile.ZipFile(path)
    members = archive.infolist()
    swollen = any(
        member.file_size
        > max(limits.SMALL_MEMBER_BYTES, limits.MAX_EXPANSION * member.compress_size)
        for member in members
    )
    if swollen or sum(member.file_size for member in members) > limits.MAX_EXPANDED_BYTES:
        raise InputError(
            f"{path} expands beyond the limits ({limits.MAX_EXPANDED_BYTES // 2**30} GiB in all, "
            f"{limits.MAX_EXPANSION:,} times its size). If you trust it, unpack it first."
        )
    return archive


def _member_path(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


def _members(path: Path, prefix: str) -> Iterator[Entry]:
    archive = open_archive(path)
    for member in archive.infolist():
        relative = _member_path(member.filename)
        if not relative.endswith("/") and not _is_litter(relative):
            yield Entry(path, prefix + relative, archive, member)


def list_files(root: Path, *, nested_archives: bool = True) -> list[Entry]:
    """Every file in a folder or zip archive, sorted. A plain file lists itself.

    Run folders inside it are passed over, since they hold findings and no seeds.
    """
    must_exist(root)
    found: list[Entry] = []
    if not root.is_dir():
        found += _members(root, "") if root.suffix.lower() == ".zip" else [entry(root)]
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or (visited and is_run_folder(Path(folder))):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _is_litter(name))
        base = Path(folder)
        prefix = "".join(f"{part}/" for part in base.relative_to(root).parts)
        for name in names:
            if name.startswith("."):
                continue
            if nested_archives and name.lower().endswith(".zip"):
                found += _members(base / name, f"{prefix}{name}/")
            else:
                found.append(Entry(base / name, prefix + name))
    return sorted(found, key=lambda file: file.relative)


def list_folders(root: Path, below: str) -> set[str]:
    """The names of the folders directly in `below`, a path in a folder or zip archive."""
    if root.is_dir():
        names = {child.name for child in (root / below).iterdir() if child.is_dir()}
    else:
        with open_archive(root) as archive:
            paths = map(_member_path, archive.namelist())
        pattern = re.compile(re.escape(below and f"{below}/") + "([^/]+)/")
        names = {match[1] for match in map(pattern.match, paths) if match}
    return {name for name in names if not _is_litter(name)}


def spool(stream: IO[bytes], limit: int) -> IO[bytes]:
    """Copy up to `limit` bytes to a temporary file that can be memory-mapped."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    while limit and (chunk := stream.read(min(limit, 1 << 20))):
        limit -= file.write(chunk)
    file.flush()
    return file
