"""The first screen of the page: the paper's main claims in sentences, and one figure."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .section import NAMES, Section
from .verdicts import Claim

_INTRODUCTION = """\
DeepXplore changes a real input, a *seed*, until several models disagree on it. The result is a
*finding*. It steers by *neuron coverage*, the share of neurons that the inputs have made active. We
ran its experiments again on digits (MNIST), photographs (ImageNet), road scenes (Driving), and
malware in PDF files and in Android apps (Drebin)."""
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
            " We leave out images with impossible pixel values, which the authors' code counts. "
            f"With them, we get {_each(mnist, published=False)}."
        )
    return text


def _coverage(claims: _Claims, _: _Claims) -> str:
    theirs, ours = np.transpose([one.values or (0, 0) for one in claims])
    return (
        f"They cover {ours.min():z.0f} to {ours.max():z.0f} points more, where the paper has "
        f"{theirs.min():.0f} to {theirs.max():.0f}."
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
        lambda own, _: f"We measure {own[0].ours} (paper: all, and under 34%).",
    ),
    _Main(
        "table5",
        "It raises diversity",
        "Steering by coverage gives more varied findings.",
        lambda own, _: (
            f"The paper measures that as their distance from the seeds, which steering "
            f"changes by {own[0].ours} (paper: {own[0].published})."
        ),
    ),
    _Main(
        "pollution",
        "Recall from all",
        "Findings point to mislabelled training data.",
        lambda own, _: (
            f"They single out {own[0].ours} of the wrong labels (paper: {own[0].published}), if "
            "the search starts from every digit of the two classes."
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
        lambda own, _: f"The paper had a GPU. On our CPU it takes {_split(own, published=False)}.",
    ),
    _Main(
        "figure9",
        "Lead",
        "Findings cover far more neurons than test inputs or adversarial (FGSM) ones.",
        _coverage,
    ),
    _Main(
        "figure10",
        "Gain from the paper's",
        "Retraining on findings raises test accuracy.",
        lambda own, _: (
            f"Against as many random or FGSM samples, they change it by {own[0].ours} points "
            f"(paper: {own[0].published}). Accuracy does rise, but only because training goes on."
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
                f"- {'' if any(held) else 'Not confirmed: '}"
                f"[{main.sentence}](#{shown[main.experiment].anchor}) "
                + main.evidence(valid, released)
            )
    section = Section(folder)
    for title, lines in groups.items():
        section.blocks += [f"**{title}**", "\n".join(lines)] * bool(lines)
    if acting := shown.get("acting"):
        question, answer = acting.valid.answers[0]
        section.text(f"**Beyond the paper.** [{question}](#{acting.anchor}) {answer}")
    panels = {
        "Seeds on which the models\ncome to disagree, %": _claims(shown, "table2", "Seeds")[0],
        "Lead in neuron coverage over test\nand FGSM inputs (mean), points": _claims(
            shown, "figure9", "Lead"
        )[0],
        "Retraining: lead in\naccuracy, points": _claims(
            shown, "figure10", "Gain from the paper's"
        )[0],
    }
    if panels := {title: claims for title, claims in panels.items() if claims}:
        with section.figure("summary", "Published against measured", 3) as axes:
            _draw(axes[0].figure, panels)
        section.text(
            "Each panel has a scale of its own. The last one's 1.0 is read from the paper's plots."
        )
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
