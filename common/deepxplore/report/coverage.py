"""The answer of a run that sets out to cover neurons: covered, unreachable, or unknown."""

from typing import NamedTuple

from ..core.text import plural
from ..runs.run import Run

_NOUNS = {"nbc": "ends of ranges", "ssc": "pairs of neurons"}


class Reach(NamedTuple):
    verdict: str
    facts: list[str]
    noun: str
    total: int
    parts: dict[str, int]


def reach(run: Run) -> Reach | None:
    entry = next((entry for entry in run.coverage["models"] if "unreachable" in entry), None)
    if entry is None:
        return None
    total, noun = entry["seeds"]["total"], _NOUNS.get(entry["criterion"], "neurons")
    seeds, covered, proved = (
        entry[key]["covered"] for key in ("seeds", "with_findings", "unreachable")
    )
    unknown = total - covered - proved
    verdict = (
        f"The tests cover {covered / total:.2%} of {total:,} {noun}, from {seeds / total:.2%} with "
        f"the seeds alone. {proved / total:.2%} are proved unreachable, and {unknown / total:.2%} "
        "are unknown."
    )
    changing = sum(bool(finding.extra.get("changes_answer")) for finding in run)
    facts = [f"The model changes its answer on {plural(changing, 'test')}."]
    if run.record.settings.method.get("chains") and run.counts["found"]:
        norm = run.record.settings.method["norm"]
        furthest = max(finding.distance[norm] for finding in run)
        facts.append(f"Chains drift: the furthest test lies {furthest:g} from its seed in {norm}.")
    parts = {
        "covered by the seeds": seeds,
        "covered by new tests": covered - seeds,
        "proved unreachable": proved,
        "unknown": unknown,
    }
    return Reach(verdict, facts, noun, total, parts)
