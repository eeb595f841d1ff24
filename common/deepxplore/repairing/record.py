"""The result of a repair, as data and in words."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from ..core.text import percent, plural

Outcome = Literal["repaired", "unchanged", "short", "unproven", "broken"]


@dataclass(frozen=True)
class Figures:
    """Of one file, on seeds that the repair did not tune on. `latency_ms` is for one input."""

    agreement: float
    signal_lost: float | None
    bytes: int
    latency_ms: float


@dataclass(frozen=True, repr=False, kw_only=True)
class Repair:
    """The result of `repair`. It is true if `file` reaches the agreement.

    Attributes:
        outcome: "repaired", "unchanged", "short", "unproven" or "broken".
        cause: Why it did not pass, or None.
        before, after, unrounded: The `agreement`, `signal_lost`, `bytes` and `latency_ms` of the
            copy, of the new file and of the float32 model; or None.
        seeds: How many those were measured on.
        file, calibration: The paths that were written, or None.
        recipe, in_float: The conversion in words, and the layers that it leaves in float32.
        settings: Python that makes the same file.
    """

    outcome: Outcome
    min_agreement: float
    cause: str | None = None
    before: Figures | None = None
    after: Figures | None = None
    unrounded: Figures | None = None
    seeds: int = 0
    file: str | None = None
    calibration: str | None = None
    recipe: str | None = None
    in_float: tuple[str, ...] = ()
    settings: str | None = None
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.outcome in ("repaired", "unchanged")

    def __repr__(self) -> str:
        return f"<{self._headline()}>"

    def __str__(self) -> str:
        parts = ["\n".join(filter(None, [self._headline(), self.cause])), self._table()]
        if self.settings:
            parts += [f"It is {self.recipe}. These lines make the same file:", self.settings]
        return "\n\n".join(filter(None, [*parts, "\n".join(self.notes)]))

    def to_dict(self) -> dict[str, Any]:
        return {**msgspec.to_builtins(self), "passed": bool(self)}

    def _headline(self) -> str:
        goal = f"{percent(self.min_agreement)} agreement"
        written = (
            f"The best that was found is {self.file}." if self.file else "Nothing was written."
        )
        return {
            "repaired": f"Repaired: {self.file} reaches {goal} with the source.",
            "unchanged": f"Unchanged: the copy already reaches {goal}, and {self.file} equals it.",
            "short": f"Short: the repair does not reach {goal}. {written}",
            "unproven": f"Unproven: the seeds cannot tell whether it reaches {goal}. {written}",
            "broken": "Broken: the copy has a fault that is not rounding. Nothing was written.",
        }[self.outcome]

    def _table(self) -> str:
        columns = {"Before": self.before, "After": self.after, "Float32": self.unrounded}
        if not (files := {name: figures for name, figures in columns.items() if figures}):
            return ""
        rows = {"": [*files], "Equal answers": [f"{f.agreement:.1%}" for f in files.values()]}
        if any(figures.signal_lost is not None for figures in files.values()):
            rows["Signal lost"] = [f"{f.signal_lost:.1%}" for f in files.values()]
        rows["Size"] = [size_text(figures.bytes) for figures in files.values()]
        rows["Latency"] = [f"{figures.latency_ms:,.2f} ms" for figures in files.values()]
        lines = [f"  {name:14}" + "".join(f"{x:>12}" for x in row) for name, row in rows.items()]
        return "\n".join([*lines, f"  On {plural(self.seeds, 'seed')} that were not tuned on."])


def size_text(size: int) -> str:
    return f"{size / 1e6:,.2f} MB" if size >= 1e6 else f"{size / 1e3:,.1f} kB"
