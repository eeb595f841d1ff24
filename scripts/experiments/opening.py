"""The first screen of the page: the paper's main claims, and one figure."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import table2
from .section import Row, Section

_MAIN_CLAIMS = {
    "Table 2: seeds with a difference, mnist": (
        "The search splits the models on many seeds, for each target model."
    ),
    "Abstract: seconds per input, mnist": "It takes about a second per input.",
    "Table 6: ten inputs cover all code but few "
    "neurons": "Ten inputs cover all code but few neurons.",
    "Figure 9: points of coverage over FGSM and random inputs, mnist": (
        "Its inputs cover more neurons than adversarial and random ones, in points."
    ),
    "Figure 10: points of accuracy over FGSM and random extras, from the paper's start": (
        "Retraining on them improves accuracy, in points for each model."
    ),
    "Findings trace polluted samples: recall from all ones and nines": (
        "They trace polluted training data."
    ),
}
_INTRODUCTION = """\
We measure each claim twice. **The authors' protocol** is the rule of their released code, which
also counts inputs that no image or file could hold. **Valid inputs only** is the paper's method,
with every input checked once it is saved. These are the paper's main claims, on MNIST where it
gives a choice."""


def blocks(rows: Sequence[Row], yields: Any, folder: Path | None) -> list[str]:
    by_claim, lines = {row.valid.claim: row for row in rows}, []
    for claim, sentence in _MAIN_CLAIMS.items():
        if row := by_claim.get(claim):
            ours = f"We measure {row.valid.ours}"
            if row.released:
                ours = (
                    f"Their protocol gives {row.released.ours}, and valid inputs {row.valid.ours}"
                )
            lines.append(
                f"- **{sentence}** The paper has {row.valid.published}. {ours}. "
                f"Verdict: [{row.verdict}](#{row.anchor})."
            )
    section = Section(folder)
    if yields:
        with section.figure("yields", "Seeds with a difference, by data set", 3) as axes:
            _draw(axes, yields)
    return ["# Do the papers' claims hold?", _INTRODUCTION, "\n".join(lines), *section.blocks]


def _draw(axes: Any, yields: Any) -> None:
    figure = axes[0].figure
    figure.clear()
    axis, names = figure.subplots(), [name for name in table2.DATASETS if name in yields]
    bars = {
        "published": [np.mean(table2.published(name)) for name in names],
        "the authors' protocol": [table2.share(yields[name].get("released", [])) for name in names],
        "valid inputs only": [table2.share(yields[name]["numbers"]) for name in names],
    }
    for at, (label, shares) in enumerate(bars.items()):
        drawn = axis.bar(
            np.arange(len(names)) + 0.27 * (at - 1),
            100 * np.array(shares),
            0.25,
            label=label,
            color=("#999999", "#e69f00", "#0072b2")[at],
        )
        axis.bar_label(drawn, fmt="%.0f")
    axis.set_xticks(range(len(names)), names)
    axis.set(ylabel="seeds with a difference, %", ylim=(0, 112))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
