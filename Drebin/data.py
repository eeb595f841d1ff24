"""Apps as lists of features, from the Drebin-215 table or from Drebin's own files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

from .vocabulary import BENIGN, MALWARE, Vocabulary

FIGSHARE_ARTICLE = 5854653
_MANIFEST_KINDS = ("feature", "permission", "activity", "service_receiver", "provider", "intent")
_MANIFEST_CATEGORIES = ("manifest permission", "intent")
_TRAINING_PERCENT = 66
_MAX_APP_BYTES = 2**24
_REMEDY = (
    "Point --data at the Drebin-215 table (`deepxplore fetch drebin`), or at a folder with "
    "feature_vectors/ and sha256_family.csv."
)


@dataclass(frozen=True)
class Corpus:
    """Apps and their labels. No dense matrix is made for the full set.

    Attributes:
        apps: The indices into `features` of each app.
        manifest: The manifest features' indices, or None if the files do not say.
    """

    names: list[str]
    apps: list[dx.Array]
    labels: dx.Array
    features: list[str]
    manifest: list[int] | None
    notes: tuple[str, ...] = ()

    def keys(self) -> list[int]:
        """A hash of each app's features, which is the same in any copy of the data."""
        names = [name.casefold() for name in self.features]
        texts = ("\n".join(sorted(names[index] for index in app.tolist())) for app in self.apps)
        return [int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in texts]


def is_held_out(keys: Sequence[int]) -> dx.Array:
    """Splitting by content keeps all copies of a row on one side."""
    return np.array([key % 100 >= _TRAINING_PERCENT for key in keys])


def read_corpus(path: Path, *, malware_only: bool = False) -> Corpus:
    files = toolkit.list_files(path.parent if path.name.startswith("feature_vectors") else path)
    tables = [
        file for file in files if file.name.startswith("drebin") and file.name.endswith(".csv")
    ]
    if tables or len(files) == 1:
        categories = next((file for file in files if "categories" in file.name), None)
        return _read_table((tables or files)[0], categories)
    families = next((file for file in files if file.name == "sha256_family.csv"), None)
    apps = [file for file in files if "/feature_vectors" in f"/{file.relative}".rpartition("/")[0]]
    if families is None or not apps:
        missing = "sha256_family.csv" if apps else "Drebin data"
        raise dx.InputError(f"{path} holds no {missing}. {_REMEDY}")
    return _read_native(apps, families, malware_only)


def _read_table(file: toolkit.Entry, categories: toolkit.Entry | None) -> Corpus:
    table = toolkit.Table(file, ("class",))
    features = [
        name for name in table.header if name.lower() != "class" and not name.startswith("Unnamed")
    ]
    values = table.numbers(features, missing=("?",))
    for row, column in np.argwhere((values != 0) & (values != 1) & ~np.isnan(values))[:1]:
        place = f"row {table.lines[row]}, column {features[column]!r}"
        raise dx.InputError(f"{file}: {place} holds {values[row, column]:g}. Use 0 or 1.")
    classes = [text.upper() for text in table.texts("class")]
    for line, text in zip(table.lines, classes, strict=True):
        if text not in ("S", "B"):
            raise dx.InputError(f"{file}: row {line}, column 'class' holds {text!r}. Use S or B.")
    known = np.flatnonzero(~np.isnan(values).any(axis=1))
    manifest = None
    if categories is not None:
        kinds = toolkit.Table(categories, header=("name", "category"))
        pairs = zip(kinds.texts("name"), kinds.texts("category"), strict=True)
        declared = {name.casefold() for name, kind in pairs if kind.lower() in _MANIFEST_CATEGORIES}
        manifest = [index for index, name in enumerate(features) if name.casefold() in declared]
    dropped = len(values) - len(known)
    return Corpus(
        [f"row {table.lines[row]}" for row in known],
        [np.flatnonzero(values[row]) for row in known],
        np.array([MALWARE if classes[row] == "S" else BENIGN for row in known]),
        features,
        manifest,
        (f"{dropped} rows of {file.name} hold '?' and were left out.",) * bool(dropped),
    )


def read_app(file: toolkit.Entry) -> list[str]:
    """An app's features: a line each, as kind::name. Lines without a kind name no feature."""
    with toolkit.reading(file, "a Drebin feature file", "Restore or remove it."):
        text = toolkit.decode_text(file.read(_MAX_APP_BYTES), file)
    lines = [line for line in map(str.strip, text.replace("\r", "\n").split("\n")) if line]
    features = [line for line in lines if "::" in line]
    if lines and not features:
        raise dx.InputError(f"{file} has no line like permission::NAME. Restore or remove it.")
    return list(dict.fromkeys(features))


def _read_native(files: list[toolkit.Entry], families: toolkit.Entry, malware_only: bool) -> Corpus:
    malware = {name.lower() for name in toolkit.Table(families, ("sha256",)).texts("sha256")}
    by_name = {file.name.removesuffix(".txt"): file for file in files}
    litter = ("thumbs.db", "desktop.ini", "readme", "readme.md")
    names = [name for name in by_name if name in malware or not (malware_only or name in litter)]
    if malware.isdisjoint(names):
        raise dx.InputError(f"{families} lists none of the apps beside it. {_REMEDY}")
    indices: dict[str, int] = {}
    apps = [
        np.array([indices.setdefault(f, len(indices)) for f in read_app(by_name[name])], np.int32)
        for name in names
    ]
    labels = np.array([MALWARE if name in malware else BENIGN for name in names])
    manifest = [
        index for name, index in indices.items() if name.partition("::")[0] in _MANIFEST_KINDS
    ]
    return Corpus(names, apps, labels, list(indices), manifest)


def malware_seeds(path: Path, vocabulary: Vocabulary) -> dx.Seeds:
    """The distinct held-out malware apps, in the features of the weights."""
    corpus = read_corpus(path, malware_only=True)
    native = any("::" in name for name in corpus.features[:1])
    fold = str if native else str.casefold
    known = {fold(name): index for index, name in enumerate(vocabulary.names)}
    columns = np.array([known.get(fold(name), -1) for name in corpus.features], int)
    unknown = [name for name, column in zip(corpus.features, columns, strict=True) if column < 0]
    notes = list(corpus.notes)
    if len(unknown) > len(columns) / 2 or (not native and (unknown or len(columns) != len(known))):
        example = f", such as {unknown[0]}" if unknown else ""
        raise dx.InputError(
            f"{path} has {len(columns):,} features, but the weights have a vocabulary of "
            f"{len(known):,}, which lacks {len(unknown):,} of them{example}. Run `deepxplore "
            f"train drebin --data {path}`, and pass its folder as --weights."
        )
    if unknown:
        notes.append(
            f"Features unknown to the weights were left out: {len(unknown):,}, such as "
            f"{unknown[0]}."
        )

    keys = corpus.keys()
    malware = corpus.labels == MALWARE
    chosen = malware & is_held_out(keys)
    if not chosen.any():
        chosen = malware
        notes.append("None of these malware apps falls in the held-out part, so all are seeds.")
    rows = list({keys[row]: row for row in np.flatnonzero(chosen).tolist()}.values())
    apps = [columns[corpus.apps[row]] for row in rows]
    names = [corpus.names[row] for row in rows]
    seeds = vocabulary.seeds([app[app >= 0] for app in apps], names, f"{path}, held-out malware")
    return replace(seeds, notes=tuple(notes))
