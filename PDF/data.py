"""The feature tables of Mimicus (Šrndić and Laskov, IEEE S&P 2014)."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

TRAIN = ("contagio-ben", "contagio-mal", "contagio-nopdfrate")
TEST = ("google-ben", "virustotal-mal")
CHECKSUMS = {
    "contagio-ben": "e4a3fd61befd8ff826bd5dd3be90f75096c5587a42461e15e47a45a51434cc85",
    "contagio-mal": "eeb74383650488bc8359dd400ef40855f8492864c0462fe5017d9fa1b2036ffc",
    "contagio-nopdfrate": "79e59f6eee75c2c51b2f442bb1aa16e5a0339645dcdf468dc17fd736bdafca5d",
    "google-ben": "12927c44fdd15aacfe2fe3889e19ba792e9a62b9f8859bc5f59bd03b25371cdb",
    "virustotal-mal": "29d3c1c9330aa0d913337f1e581b124b1519b8208d92e94004e12ceae3920a58",
}


class Rows(NamedTuple):
    values: dx.Array
    labels: dx.Array | None
    """1 for malicious."""
    files: list[str]


def remote_files() -> list[toolkit.Remote]:
    commit = "12a4e82533d30311423c99dfd693b3f7952019f2"
    return [
        toolkit.github_file("srndic/mimicus", commit, f"data/{name}.csv", f"sha256:{checksum}")
        for name, checksum in CHECKSUMS.items()
    ]


def _tables(path: Path, wanted: Sequence[str]) -> list[toolkit.Table]:
    files = {file.name: file for file in toolkit.list_files(path)}
    chosen = [files[f"{name}.csv"] for name in wanted if f"{name}.csv" in files]
    if not chosen and wanted is TEST and len(files) == 1:
        chosen = list(files.values())  # The user's own table, under any name.
    if not chosen:
        raise dx.InputError(
            f"{path} holds none of {'.csv, '.join(wanted)}.csv. Point --data at the Mimicus "
            "tables, or run `deepxplore fetch pdf`."
        )
    return [toolkit.Table(file, ("count_obj", "author_dot")) for file in chosen]


def feature_names(path: Path) -> list[str]:
    header = [name.lower() for name in _tables(path, TRAIN)[0].header]
    return sorted(
        n for n in header if n not in ("class", "filename") and not n.startswith("unnamed")
    )


def read_rows(path: Path, wanted: Sequence[str], names: Sequence[str]) -> Rows:
    """The named columns of the `wanted` tables under `path`."""
    tables, files = _tables(path, wanted), []
    for table in tables:
        # File names repeat, so the table and the row are part of a seed's name.
        stem = Path(table.source).name.partition(".")[0]
        paths = table.texts("filename") if "filename" in table else [""] * len(table.lines)
        for line, name in zip(table.lines, paths, strict=True):
            files.append(f"{stem}:{line} {name.rpartition('/')[2]}".strip())
    labels = None
    if all("class" in table for table in tables):
        labels = np.concatenate([table.numbers(["class"])[:, 0] for table in tables]).astype(int)
    return Rows(np.concatenate([table.numbers(names) for table in tables]), labels, files)
