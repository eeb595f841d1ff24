"""The first screen of the page: the paper's main claims in sentences, and one figure."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .section import NAMES, Section
from .verdicts import Claim

_INTRODUCTION = """\
DeepXplore changes an input until several models disagree on it, and steers by *neuron coverage*,
the share of neurons that the tests have switched on. We ran the paper's experiments again."""
_GROUPS = ("What holds", "What holds in part", "What does not hold")
_Claims = Sequence[Claim]


class Shown(NamedTuple):
    valid: Section
    released: Section
    anchor: str


def _each(claims: _Claims, *, published: bool = True) -> str:
    texts = [
        f"{one.ours} on {NAMES[one.dataset]}" + f" (paper: {one.published})" * published
        for one in claims
    ]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _split(claims: _Claims, **options: bool) -> str:
    good, bad = ([one for one in claims if one.holds is holds] for holds in (True, False))
    return ", but ".join(_each(some, **options) for some in (good, bad) if some)


def _yields(claims: _Claims, released: _Claims) -> str:
    text = f"We get {_split(claims)}."
    if mnist := [one for one in released if one.dataset == "mnist"]:
        text += (
            " The authors' code also counts images with impossible pixel values. Counted that "
            f"way, we get {_each(mnist, published=False)}."
        )
    return text


def _coverage(claims: _Claims, _: _Claims) -> str:
    theirs, ours = np.transpose([one.values or (0, 0) for one in claims])
    return (
        f"They lead by {ours.min():z.0f} to {ours.max():z.0f} points, where the paper has "
        f"{theirs.min():.0f} to {theirs.max():.0f}. Ordinary inputs already cover nearly as many."
    )


class _Main(NamedTuple):
    experiment: str
    claim: str
    """How the claims that it rests on begin."""
    sentence: str
    evidence: Callable[[_Claims, _Claims], str]


_MAIN = (
    _Main(
        "table6",
        "Ten inputs",
        "Ten inputs run all of a model's code, but few of its neurons.",
        lambda own, _: f"We measure {own[0].ours}.",
    ),
    _Main(
        "table5",
        "It raises diversity",
        "Steering by coverage gives more varied findings.",
        lambda own, _: (
            f"Their distance from the seeds changes by {own[0].ours} (paper: {own[0].published})."
        ),
    ),
    _Main(
        "pollution",
        "Recall from all",
        "Findings point to mislabelled training data.",
        lambda own, _: (
            f"They trace {own[0].ours} of it (paper: {own[0].published}), if the search "
            "has enough seeds."
        ),
    ),
    _Main(
        "table2",
        "Seeds",
        "The search makes the models disagree on a large share of inputs.",
        _yields,
    ),
    _Main(
        "table2",
        "Seconds",
        "A finding takes about a second.",
        lambda own, _: f"With a CPU for the paper's GPU, it takes {_split(own, published=False)}.",
    ),
    _Main(
        "figure9", "Lead", "Findings cover far more neurons than random or FGSM inputs.", _coverage
    ),
    _Main(
        "figure10",
        "Gain from the paper's",
        "Retraining on findings raises test accuracy.",
        lambda own, _: (
            f"They add {own[0].ours} points over other extra samples (paper: "
            f"{own[0].published}). Training for longer gives the same rise without them."
        ),
    ),
)


def _claims(shown: dict[str, Shown], experiment: str, start: str) -> tuple[_Claims, _Claims]:
    valid, released = shown[experiment][:2] if experiment in shown else [Section(None)] * 2
    return _starting(valid, start), _starting(released, start)


def _starting(section: Section, start: str) -> _Claims:
    return [one for one in section.claims if one.claim.startswith(start)]


def blocks(shown: dict[str, Shown], folder: Path | None) -> list[str]:
    groups: dict[str, list[str]] = {title: [] for title in _GROUPS}
    for main in _MAIN:
        valid, released = _claims(shown, main.experiment, main.claim)
        if held := [one.holds for one in valid]:
            groups[_GROUPS[(not all(held)) + (not any(held))]].append(
                f"- [{main.sentence}](#{shown[main.experiment].anchor}) "
                + main.evidence(valid, released)
            )
    section = Section(folder)
    for title, lines in groups.items():
        section.blocks += [f"**{title}**", "\n".join(lines)] * bool(lines)
    if acting := shown.get("acting"):
        question, answer = acting.valid.answers[0]
        section.text(f"**Beyond the paper.** [{question}](#{acting.anchor}) {answer}")
    panels = {
        "Inputs on which the search\nsplits the models, %": _claims(shown, "table2", "Seeds")[0],
        "Lead in neuron coverage over\nrandom and FGSM inputs, points": _claims(
            shown, "figure9", "Lead"
        )[0],
        "Accuracy gained by\nretraining, points": _claims(
            shown, "figure10", "Gain from the paper's"
        )[0],
    }
    if panels := {title: claims for title, claims in panels.items() if claims}:
        with section.figure("summary", "Published against measured", 3) as axes:
            _draw(axes[0].figure, panels)
    return ["# Do the paper's claims hold?", _INTRODUCTION, *section.blocks]


def _draw(figure: Any, panels: dict[str, _Claims]) -> None:
    figure.clear()
    figure.set_size_inches(10, 2.7)
    widths = [len(claims) + 1.2 for claims in panels.values()]
    [axes] = figure.subplots(1, len(panels), squeeze=False, width_ratios=widths)
    for axis, (title, claims) in zip(axes, panels.items(), strict=True):
        places, heights = (
            np.arange(len(claims)),
            np.transpose([one.values for one in claims]).round(1),
        )
        for at, (label, colour) in enumerate((("published", "#999999"), ("measured", "#0072b2"))):
            bars = axis.bar(
                places + 0.4 * at - 0.2, heights[at] + 0.0, 0.38, label=label, color=colour
            )
            axis.bar_label(bars, fmt="{:z.0f}" if heights.max() > 5 else "{:z.1f}", fontsize=9)
        axis.set_xticks(places, [NAMES[one.dataset or "mnist"] for one in claims], fontsize=9)
        axis.set_title(title, fontsize=10)
        axis.set(xlim=(-0.7, len(claims) - 0.3), yticks=[])
        axis.set_ylim(min(heights.min(), 0) * 1.5, heights.max() * 1.15)
        axis.axhline(0, color="black", linewidth=0.8, clip_on=False)
        axis.tick_params(length=0)
        axis.spines[:].set_visible(False)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
