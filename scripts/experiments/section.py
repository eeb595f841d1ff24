"""One experiment's part of the page."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .verdicts import Claim

PUBLISHED = json.loads(Path(__file__).with_name("published.json").read_text())
NAMES = {
    "mnist": "MNIST",
    "imagenet": "ImageNet",
    "driving": "Driving",
    "pdf": "PDF",
    "drebin": "Drebin",
}
"""In the paper's order."""
DIFFERENT = ("imagenet", "driving", "drebin")
_PREFIXES = {"mnist": "MNI", "imagenet": "IMG", "driving": "DRV", "pdf": "PDF", "drebin": "APP"}
_MODELS = {
    "mnist": ("LeNet-1", "LeNet-4", "LeNet-5"),
    "imagenet": ("VGG-16", "VGG-19", "ResNet-50"),
    "driving": ("Dave-orig", "Dave-norminit", "Dave-dropout"),
    "pdf": ("PDF-1", "PDF-2", "PDF-3"),
    "drebin": ("Drebin-1", "Drebin-2", "Drebin-3"),
}


def by_model(dataset: str, values: Sequence[Any]) -> Iterator[tuple[int, str, Any]]:
    """Each value with its model's place in the paper, and its name. Two lack VGG-19."""
    places = (0, 2) if dataset == "imagenet" and len(values) == 2 else range(3)
    return ((at, _MODELS[dataset][at], value) for at, value in zip(places, values, strict=False))


def published_model(number: str, dataset: str, place: int) -> Any:
    return PUBLISHED[number]["models"][f"{_PREFIXES[dataset]}_C{place + 1}"]


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


@dataclass
class Section:
    folder: Path | None
    """Where figures go. With None, only the text is made."""
    suffix: str = ""
    blocks: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    answers: list[tuple[str, str]] = field(default_factory=list)
    """To questions of our own."""

    def text(self, text: str) -> None:
        self.blocks.append(text)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.blocks.append(table(header, rows))

    def claim(self, *fields: Any) -> None:
        self.claims.append(Claim(*fields))

    @contextmanager
    def figure(self, name: str, caption: str, columns: int, rows: int = 1) -> Iterator[Any]:
        """Yields a flat array of axes."""
        from matplotlib.figure import Figure

        figure = Figure((max(6, 3.2 * columns), 3.2 * rows), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False).ravel()
        if self.folder:
            figure.savefig(self.folder / f"{name}{self.suffix}.png", dpi=100)
        self.blocks.append(f"![{caption}]({name}{self.suffix}.png)")
