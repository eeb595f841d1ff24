"""Weighs the evidence on a copy, and says `same`, `rounding`, `lossy`, `broken` or `unproven`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...core.text import percent, plural
from ...core.tolerances import CLEAR_DIFFERENCE
from ...judging.truth import interval
from .layers import Fault
from .outputs import Compared

Word = Literal["same", "rounding", "lossy", "broken", "unproven"]
SAME: Word = "same"
ROUNDING: Word = "rounding"
LOSSY: Word = "lossy"
BROKEN: Word = "broken"
UNPROVEN: Word = "unproven"
# Errors gather through a whole network less evenly than in one layer.
_MOST_EXCESS_AT_THE_OUTPUT = 6
# Outputs this far off, as a share of their size, need the layers to clear them.
_RUINOUS_ERROR = 0.6


@dataclass(frozen=True)
class Evidence:
    """Attributes:
    precision: The coarser of the two models', or None if the copy does not show its own.
    dissected: Whether the layers were compared. If not, `output_excess` is the outputs' error as a
        multiple of what rounding explains, where that could be measured.
    batch_dependence: The source's and the copy's.
    gives_another_kind: Whether one gives logits and the other probabilities, unannounced.
    unfinished: Why the evidence is not complete, if it is not.
    dynamic: Whether the copy quantises by the range of each batch.
    only_on_edges: Whether it differs only where rounding an input to float32 moves the source too.
    """

    seeds: Compared
    probes: Compared
    precision: str | None
    dissected: bool
    fault: Fault | None
    output_excess: float | None
    batch_dependence: tuple[float, float]
    gives_another_kind: bool
    dynamic: bool
    unfinished: str = ""
    only_on_edges: bool = False

    @property
    def is_proved_broken(self) -> bool:
        """And as well placed as a search could make it."""
        is_placed = self.fault or self.gives_another_kind or not self.dissected
        return bool(is_placed and _what_is_broken(self))

    @property
    def rounding_measured(self) -> bool:
        return self.dissected or self.output_excess is not None

    @property
    def largest_difference(self) -> float:
        return float(max(self.seeds.difference.max(), self.probes.difference.max(initial=0)))


class Verdict(NamedTuple):
    word: Word
    cause: str | None = None


def _only_the_copy_fails(compared: Compared) -> int:
    return int((compared.failed[:, 1] & ~compared.failed[:, 0]).sum())


def _what_is_broken(evidence: Evidence) -> str | None:
    seeds, fault, reduced = evidence.seeds, evidence.fault, evidence.precision != "float32"
    largest = evidence.largest_difference
    error = f"Its outputs are off by {percent(seeds.relative_error)} of their size on the seeds"
    if fault:
        when = "At this layer" if fault.layer else "At the first layer that departs,"
        when = "No seed shows it, but on the saved inputs" if fault.dormant else when
        return f"{when} {fault.cause}."
    for compared, what in ((seeds, "seed"), (evidence.probes, "searched input")):
        if count := _only_the_copy_fails(compared):
            return (
                f"The copy fails or gives NaN on {plural(count, what)} on which the source works."
            )
    if evidence.gives_another_kind:
        return "One of the two gives logits, and the other probabilities."
    source, copy = evidence.batch_dependence
    rounding = max(1, 10 * np.median(seeds.difference)) if reduced else 0
    if not evidence.dynamic and copy > max(CLEAR_DIFFERENCE, 10 * source, rounding):
        return "The copy's answer for an input depends on the other inputs in its batch."
    if not reduced and not evidence.only_on_edges and largest > CLEAR_DIFFERENCE:
        inside = ", though no layer stands out when they run one by one" * evidence.dissected
        gap = max(seeds.gap.max(), evidence.probes.gap.max(initial=0))
        return f"Its outputs differ by up to {gap:.3g}, which float32 does not explain{inside}."
    if (evidence.output_excess or 0) > _MOST_EXCESS_AT_THE_OUTPUT:
        return f"{error}, {evidence.output_excess:,.0f} times what {evidence.precision} explains."
    usable = int((~seeds.failed[:, 0]).sum())
    mostly_other = usable and interval(int(seeds.equal.sum()), usable)[1] < 0.5
    ruined = mostly_other or seeds.relative_error > _RUINOUS_ERROR
    if largest > CLEAR_DIFFERENCE and ruined and not evidence.rounding_measured:
        return f"{error}, and {usable - int(seeds.equal.sum()):,} of {usable:,} answers change."
    return None


def weigh(evidence: Evidence) -> Verdict:
    """Whether the copy was converted rightly. What its rounding costs is weighed afterwards."""
    if cause := _what_is_broken(evidence):
        return Verdict(BROKEN, cause)
    seeds = evidence.seeds
    if failed := int(seeds.failed[:, 0].sum()):
        return Verdict(UNPROVEN, f"The source fails or gives NaN on {plural(failed, 'seed')}.")
    if evidence.unfinished:
        return Verdict(UNPROVEN, evidence.unfinished)
    largest = evidence.largest_difference
    if (evidence.precision in (None, "float32") and largest <= CLEAR_DIFFERENCE) or not largest:
        return Verdict(SAME)
    if evidence.rounding_measured or evidence.only_on_edges or largest <= CLEAR_DIFFERENCE:
        return Verdict(ROUNDING)
    return Verdict(
        UNPROVEN,
        f"Its outputs are off by {percent(seeds.relative_error)} of their size, which is more than "
        "float error, and nothing shows whether reduced precision explains that. Check the "
        "converted file itself.",
    )
