"""One experiment's part of the page, and the rule that gives its verdicts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PUBLISHED = json.loads(Path(__file__).with_name("published.json").read_text())
PREFIXES = {"mnist": "MNI", "imagenet": "IMG", "driving": "DRV", "pdf": "PDF", "drebin": "APP"}
DIFFERENT = {
    "imagenet": "other ImageNet models",
    "driving": "the smaller driving set",
    "drebin": "Drebin-215",
}
RULE = """\
A claim is a list of checks, fixed in the code before the experiments ran. A level holds if ours
is within 10% of the published one (1% for accuracy). A direction holds if the difference has the
published sign; where there are repeats, its 95% interval must also exclude zero. A claim **holds**
if valid inputs pass all its checks, and **holds only with invalid inputs** if only the authors'
protocol does. Otherwise it **does not hold**, and the cells say how many checks pass. A claim that
rests on models, data or hardware that differ from the paper's is **not comparable**. Spreads are
95% intervals: Wilson's for rates, Student's for means of repeats."""


def near(ours: float, published: float, share: float = 0.1) -> bool:
    return abs(ours - published) <= share * abs(published)


def interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval (infinite for one value)."""
    from scipy import stats

    if len(values) < 2:
        return float(np.mean(values)), np.inf
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * error)


def above_zero(differences: Sequence[float]) -> bool:
    mean, half = interval(differences)
    return mean > half


def spread(values: Any, digits: int = 2) -> str:
    if not len(values):
        return "none"
    mean, half = interval(values)
    return f"{mean:z.{digits}f}" + (f" ± {half:.{digits}f}" if np.isfinite(half) else "")


def rate(hits: int, total: int) -> str:
    from scipy import stats

    if not total:
        return "no seeds"
    low, high = stats.binomtest(hits, total).proportion_ci(method="wilson")
    return f"{hits / total:.0%} ({low:.0%} to {high:.0%})"


def listing(values: Iterable[Any], form: str = "{:g}") -> str:
    return ", ".join("none" if value is None else form.format(value) for value in values)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


class Claim(NamedTuple):
    """`differs` says what makes it not comparable, if anything."""

    claim: str
    published: str
    ours: str
    checks: Sequence[Any]
    differs: str

    @property
    def cell(self) -> str:
        passed = f" ({sum(map(bool, self.checks))} of {len(self.checks)} checks)"
        return self.ours + passed * (len(self.checks) > 1 and not self.differs)


class Row(NamedTuple):
    """A claim under both protocols. One that needs no search has only the first."""

    valid: Claim
    released: Claim | None
    anchor: str

    @property
    def verdict(self) -> str:
        if self.valid.differs:
            return f"not comparable ({self.valid.differs})"
        if all(self.valid.checks):
            return "holds"
        if self.released is None:
            return "does not hold"
        if all(self.released.checks):
            return "holds only with invalid inputs"
        return "does not hold even under the authors' protocol"

    @property
    def cells(self) -> list[str]:
        released = self.released.cell if self.released else ""
        return [*self.valid[:2], released, self.valid.cell, f"[{self.verdict}](#{self.anchor})"]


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

    def claim(
        self, claim: str, published: str, ours: str, checks: Sequence[Any], differs: str = ""
    ) -> None:
        self.claims.append(Claim(claim, published, ours, checks, differs))

    @contextmanager
    def figure(self, name: str, caption: str, columns: int, rows: int = 1) -> Iterator[Any]:
        """Yields a flat array of axes."""
        from matplotlib.figure import Figure

        figure = Figure((max(6, 3.2 * columns), 3.2 * rows), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False).ravel()
        if self.folder:
            figure.savefig(self.folder / f"{name}{self.suffix}.png", dpi=100)
        self.blocks.append(f"![{caption}]({name}{self.suffix}.png)")
