"""One run per target model, on 2,000 random test seeds or all there are; Driving has 300. ImageNet
has one run of 100 seeds, with the target drawn per seed. The paper does not say whether seeds on
which the models already disagree count, so we count them, in its favour."""

from typing import Any

from .lab import ALL, Lab, outline
from .section import DIFFERENT, PREFIXES, PUBLISHED, Section, listing, near, rate
from .shared import main_run

TITLE = "Table 2: differences found"
DATASETS = ALL
BOTH_PROTOCOLS = True
WHY = """On MNIST the authors' rule claims about as many seeds as were published, taken over all
three targets, but not the published share for each. Most of its claims are no findings once they
are saved. With valid inputs, lighting follows the sign of one mean gradient, so most seeds turn
back and forth until their iterations are spent. On PDF both protocols find more than was published.
The paper gives no unit for its step there, and ours is the standard deviation."""


def measure(lab: Lab, name: str) -> Any:
    return [outline(main_run(lab, name, at)) for at in range(1 if lab.cut_down(name) else 3)]


def published(name: str) -> list[float]:
    models = PUBLISHED["table2"]["models"]
    return [models[f"{PREFIXES[name]}_C{n}"]["differences"] / 2000 for n in (1, 2, 3)]


def _differences(counts: Any) -> int:
    return int(counts.get("claimed", counts["found"] + counts["already_disagreed"]))


def share(runs: Any) -> float:
    seeds = sum(run["counts"]["seeds"] for run in runs)
    return sum(_differences(run["counts"]) for run in runs) / max(seeds, 1)


def show(numbers: Any, section: Section) -> None:
    rows = []
    for name, runs in numbers.items():
        theirs, shares = published(name), [share([run]) for run in runs]
        claim, checks = f"Table 2: seeds with a difference, {name}", map(near, shares, theirs)
        texts = (listing(own, "{:.0%}") for own in (theirs, shares))
        section.claim(claim, *texts, [*checks], DIFFERENT.get(name, ""))  # type: ignore[call-arg]
        for target, run in enumerate(runs):
            counts, each = run["counts"], len(runs) > 1
            generated = _differences(counts) - counts["already_disagreed"]
            each_took = run["seconds"] / max(generated, 1)
            rows.append(
                [
                    name,
                    f"C{target + 1}" if each else "drawn",
                    listing(theirs[target : target + 1] if each else theirs, "{:.0%}"),
                    rate(_differences(counts), counts["seeds"]),
                    *(counts[key] for key in ("seeds", "already_disagreed", "found")),
                    f"{float(f'{each_took:.2g}'):g}",
                ]
            )
        seconds = [float(row[-1]) for row in rows[-len(runs) :]]
        claim, ours = f"Abstract: seconds per input, {name}", listing(seconds)
        section.claim(claim, "1 on average", ours, [], "the paper's GPU")
    header = ["Data set", "Target", "Published", "Ours", "Seeds", "Already disagreed"]
    section.table([*header, "Valid findings", "Seconds per input"], rows)
