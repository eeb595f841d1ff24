"""What a zoo folder holds."""

from pathlib import Path

import msgspec

ARCHITECTURES = ("lenet", "cifar", "resnet18", "peers", "vit")


class Entry(msgspec.Struct):
    """One copy and its source. Files are named from the zoo's folder.

    Attributes:
        expected: The source's outputs on the seeds, from its own runtime.
        layers: The source's layers that count as the fault's layer or the next.
        evidence: For a dormant fault, its and a sound copy's errors, and how far apart they are.
        left_out: Why this copy is no fair test, if it is none.
    """

    name: str
    architecture: str
    source: str
    copy: str
    seeds: str
    expected: str
    preprocess: str
    format: str
    precision: str
    classifier: bool = True
    fault: str | None = None
    dormant: bool = False
    planted: str | None = None
    layers: list[str] = []
    evidence: dict[str, float] = {}
    left_out: str | None = None


def save(folder: Path, entry: Entry) -> None:
    """Each entry has a file of its own, so that architectures can be built side by side."""
    (folder / f"{entry.name}.json").write_bytes(msgspec.json.encode(entry))
    print(entry.name, entry.planted or "", entry.evidence or "", entry.left_out or "", flush=True)


def is_built(folder: Path, name: str) -> bool:
    return (folder / f"{name}.json").exists()


def gather(folder: Path) -> None:
    files = [file for name in ARCHITECTURES for file in sorted(folder.glob(f"{name}/*.json"))]
    entries = [msgspec.json.decode(file.read_bytes(), type=Entry) for file in files]
    text = msgspec.json.encode([entry for entry in entries if not entry.left_out])
    (folder / "manifest.json").write_bytes(msgspec.json.format(text))


def read(folder: Path) -> list[Entry]:
    return msgspec.json.decode((folder / "manifest.json").read_bytes(), type=list[Entry])
