"""One run per target model, on 2,000 random test seeds or all there are. ImageNet has one run of 50
seeds, with the target drawn per seed. The paper does not say whether seeds on which the models
already disagree count, so we count them, in its favour."""

from typing import Any

from .lab import ALL, Lab, outline
from .section import DIFFERENT, PREFIXES, PUBLISHED, Section, listing, near, rate
from .shared import main_run

TITLE = "Table 2: differences found"
DATASETS = ALL
WHY = """On MNIST, lighting follows the sign of one mean gradient, and most seeds turn back and
forth until their iterations are spent. Others wash out first, which the authors' code would count.
Their weights do not close the gap. On PDF we find more than was published, with either weights: the
paper gives no unit for its step, and ours is the standard deviation."""


def measure(lab: Lab, name: str) -> Any:
    return [outline(main_run(lab, name, at)) for at in range(1 if lab.cut_down(name) else 3)]


def show(numbers: Any, section: Section) -> None:
    rows = []
    for name, runs in numbers.items():
        theirs = [
            PUBLISHED["table2"]["models"][f"{PREFIXES[name]}_C{n}"]["differences"] / 2000
            for n in (1, 2, 3)
        ]
        counts = [run["counts"] for run in runs]
        pairs = [(own["found"] + own["already_disagreed"], own["seeds"]) for own in counts]
        checks = [
            near(hits / total, other) for (hits, total), other in zip(pairs, theirs, strict=False)
        ]
        ours = ", ".join(rate(*pair) for pair in pairs)
        claim = f"Table 2: seeds with a difference, {name}"
        section.claim(claim, listing(theirs, "{:.0%}"), ours, checks, DIFFERENT.get(name, ""))
        for target, (own, pair) in enumerate(zip(counts, pairs, strict=True)):
            label, other = (
                (f"C{target + 1}", theirs[target : target + 1])
                if len(runs) > 1
                else ("drawn", theirs)
            )
            rows.append(
                [
                    name,
                    label,
                    listing(other, "{:.0%}"),
                    rate(*pair),
                    own["seeds"],
                    own["already_disagreed"],
                    own["found"],
                    runs[target]["reasons"].get("washed out", 0),
                ]
            )
    section.table(
        [
            "Data set",
            "Target",
            "Published",
            "Ours",
            "Seeds",
            "Already disagreed",
            "Findings",
            "Washed out first",
        ],
        rows,
    )
