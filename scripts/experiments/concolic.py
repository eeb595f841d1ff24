"""The authors' MNIST model, from test digit 6427 alone, as in their log. A neuron is one position
before its activation. "Within 0.3" keeps every test within 76 levels of that digit. With chains, a
test stays that near its parent, or within 100 pixels of it under L0, and may drift as the published
tests did. Times include the proof of what is unreachable. The published runs had up to 12 hours."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np

import deepxplore as dx

from .figures import span
from .lab import Lab, everything, like
from .section import PUBLISHED, Section
from .verdicts import direction, level

TITLE = "DeepConcolic: neuron coverage"
DATASETS = ("mnist",)
WHY = """The published coverage is reached, but only by chains, whose typical test has some pixel
that is the opposite of the seed's. Near the seed, the proved bound rules that figure out. Gradients
do nearly all the work. The solver finds much smaller changes, but slowly, and it adds only a
handful of neurons after the gradients."""
_EPSILON = 76
_ARMS: dict[str, tuple[dict[str, Any], int]] = {
    "solver alone": ({"using": "solver"}, 120),
    "gradients alone": ({"using": "gradient"}, 120),
    "both": ({}, 300),
    "chains, L∞": ({"chains": True}, 180),
    "chains, L0": ({"chains": True, "norm": "l0"}, 180),
}
"""The settings, and the seconds that each may take."""


def _timed(curve: list[tuple[float, float]]) -> dx.Criterion:
    began = time.perf_counter()

    class Timed(dx.NeuronCoverage):
        def update(self, values: dx.Array) -> None:
            super().update(values)
            curve.append((round(time.perf_counter() - began, 1), 100 * self.covered.mean()))

    return Timed(granularity="preactivation")


def _concolic(model: dx.Model, seed: dx.Seeds, settings: Any, seconds: float) -> Any:
    curve: list[tuple[float, float]] = []
    constraint = dx.L0() if "norm" in settings else dx.Linf(epsilon=_EPSILON)
    options: dict[str, Any] = {"constraint": constraint, "time_limit": seconds, "report": False}
    with tempfile.TemporaryDirectory() as folder:
        method = dx.Concolic(**settings)
        run = dx.explore(
            [model], seed, method=method, criterion=_timed(curve), out=folder, **options
        )
        [entry] = run.coverage["models"]
        return {
            "curve": curve,
            "neurons": entry["seeds"]["total"],
            "unreachable": entry["unreachable"]["covered"],
            "tests": len(run.findings),
            "changed_answers": sum(own.extra["changes_answer"] for own in run),
            "median_linf": np.median([own.distance["linf"] for own in run] or [0]),
        }


def _rival(model: dx.Model, seed: dx.Seeds, more: Callable[[int], dx.Array], seconds: float) -> Any:
    began, criterion = time.perf_counter(), dx.NeuronCoverage(granularity="preactivation")
    covered, tests = dx.coverage(model, seed, criterion), 0
    curve = [(0.0, 100 * (covered.fraction or 0))]
    for turn in count():
        if len(inputs := more(turn)):
            covered = covered.merge(dx.coverage(model, like(seed, inputs), criterion))
        tests += len(inputs)
        curve.append((round(time.perf_counter() - began, 1), 100 * (covered.fraction or 0)))
        if time.perf_counter() - began > seconds:
            break
    return {"curve": curve, "tests": tests}


def measure(lab: Lab, name: str) -> Any:
    model, seed = lab.concolic_model(), lab.seeds(name).select([lab.size(6427, 6427, 0)])
    share, box = lab.size(1, 0.1, 0.002), dx.Linf(epsilon=_EPSILON).bind(seed.space)
    low, high = box.bounds(everything(seed))

    def corners(turn: int) -> dx.Array:
        return np.where(np.random.default_rng(turn).random((256, *low.shape[1:])) < 0.5, low, high)

    def deepxplore(turn: int) -> dx.Array:
        criterion = dx.NeuronCoverage(scaled=False, granularity="position")
        options: dict[str, Any] = {
            "constraint": box,
            "criterion": criterion,
            "revisit": True,
            "report": False,
        }
        with tempfile.TemporaryDirectory() as folder:
            return dx.explore(
                [model], seed, method="deepxplore", max_seeds=64, seed=turn, out=folder, **options
            ).inputs()

    return {
        **{
            label: lab.kept(f"concolic-{at}", partial(_concolic, model, seed, own, share * seconds))
            for at, (label, (own, seconds)) in enumerate(_ARMS.items())
        },
        "DeepXplore": _rival(model, seed, deepxplore, share * 60),
        "random corners": _rival(model, seed, corners, share * 60),
    }


def _seconds_to(curve: Any, goal: float) -> str:
    return next((f"{seconds:.0f}" for seconds, share in curve if share >= goal), "")


def show(numbers: Any, section: Section) -> None:
    arms, published = numbers["mnist"], PUBLISHED["concolic"]
    final, both = {label: own["curve"][-1][1] for label, own in arms.items()}, arms["both"]
    for claim, theirs, ours in (
        ("the seed alone", published["seed_pct"], both["curve"][0][1]),
        ("L∞, with chains", published["linf_pct"], final["chains, L∞"]),
        ("L0, with chains", published["l0_pct"], final["chains, L0"]),
    ):
        section.claim(
            f"Coverage, {claim}",
            f"{theirs}%",
            f"{ours:.2f}%",
            [level(ours, theirs)],
        )
    section.claim(
        "It covers more than DeepXplore",
        f"{published['linf_pct']}% against {span(published['deepxplore_pct'], '{}%')}",
        f"{final['both']:.1f}% against {final['DeepXplore']:.1f}%, both within 0.3",
        [direction(final["both"] - final["DeepXplore"])],
    )
    proved = 100 * both["unreachable"] / both["neurons"]
    answer = (
        f"Tests cover {final['both']:.2f}%, another {proved:.2f}% are proved unreachable, and "
        f"{100 - final['both'] - proved:.2f}% are unknown."
    )
    section.answers.append(
        ("How many of DeepConcolic's neurons can fire within 0.3 of its seed?", answer)
    )
    with section.figure("concolic", "Coverage against time", 3) as axes:
        figure = axes[0].figure
        figure.clear()
        within, chains = figure.subplots(1, 2, sharey=True)
        for label, own in arms.items():
            (chains if "chains" in label else within).step(
                *np.transpose(own["curve"]), where="post", label=label
            )
        within.axhline(100 - proved, color="k", linestyle="--", label="the rest is unreachable")
        for at, norm in enumerate(("linf", "l0")):
            chains.axhline(
                published[f"{norm}_pct"],
                color=f"C{at}",
                linestyle=":",
                label=f"published, {('L∞', 'L0')[at]}",
            )
        for axis, title in ((within, "Within 0.3 of the seed"), (chains, "With chains")):
            axis.set(title=title, xlabel="seconds", ylim=(55, 101))
            axis.legend(fontsize=8, loc="lower right", ncols=2)
        within.set_ylabel("neuron coverage, %")
    section.table(
        [
            "Search",
            "Coverage %",
            "Seconds to the last test",
            "Seconds to 95%",
            "Tests",
            "Changed answers",
            "Median L∞ from the seed",
        ],
        (
            [
                label,
                f"{final[label]:.2f}",
                f"{own['curve'][-1][0]:.0f}",
                _seconds_to(own["curve"], 95),
                *(
                    f"{own[key]:,.0f}" if key in own else ""
                    for key in ("tests", "changed_answers", "median_linf")
                ),
            ]
            for label, own in arms.items()
        ),
    )
