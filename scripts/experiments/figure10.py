"""Each LeNet gets 100 extra samples and five more epochs, in five repeats. Findings are labelled by
majority vote, and FGSM and random extras by their true label. All extras come from the first half
of the test set. Accuracy is on its second half, and on findings from that half, labelled as their
seeds."""

from functools import partial
from typing import Any

import numpy as np

import deepxplore as dx

from .lab import Lab, everything
from .section import PUBLISHED, Section, above_zero, listing, spread
from .shared import fgsm

TITLE = "Figure 10: retraining"
DATASETS = ("mnist",)
WHY = """The published curves start four to six points below the paper's own Table 1, and most of
their rise is further training. Our models have converged, so 100 samples among 60,000 leave clean
accuracy as it is. Findings do teach what they show: LeNet-1, the usual dissenter, gains most on
unseen ones. Each claim lists the three models, against FGSM and then random extras."""
_ARMS = ("deepxplore", "adversarial", "random")


def _curves(
    model: dx.Model, training: Any, extras: Any, tests: list[Any], epochs: int, seed: int
) -> Any:
    def accuracies(own: dx.Model) -> list[float]:
        return [100 * float(np.mean(own.scores(x).argmax(axis=1) == y)) for x, y in tests]

    inputs, labels = (np.concatenate(parts) for parts in zip(training, extras, strict=True))
    curves = [accuracies(model)]
    dx.retrain(
        model,
        inputs,
        labels,
        epochs=epochs,
        seed=seed,
        on_epoch=lambda own: curves.append(accuracies(own)),
    )
    return dict(zip(("clean", "findings"), np.transpose(curves), strict=True))


def measure(lab: Lab, name: str) -> Any:
    seeds, digits, models = (
        lab.sample(name, lab.size(10_000, 1000, 200)),
        lab.training_digits(),
        lab.models(name),
    )
    first, second = (seeds.select(half) for half in np.array_split(range(len(seeds)), 2))
    truth = dict(zip(seeds.names, np.asarray(seeds.labels).tolist(), strict=True))
    unseen = lab.search(name, "retraining-unseen", lab.size(2000, 200, 100), seeds=second)
    tests = [
        (everything(second), second.labels),
        (unseen.inputs(), [truth[f.seed] for f in unseen]),
    ]
    training, repeats = (everything(digits), digits.labels), []
    for seed in range(lab.size(5, 2, 1)):
        run = lab.search(
            name, f"retraining-{seed}", lab.size(1200, 200, 40), seeds=first, seed=seed
        )
        voted = [finding for finding in run if finding.majority is not None]
        chosen = [voted[at] for at in np.random.default_rng(seed).permutation(len(voted))[:100]]
        plain = first.select(np.random.default_rng(seed).permutation(len(first))[: len(chosen)])
        curves: dict[str, Any] = {}
        for model in models[: lab.size(3, 1, 1)]:
            extras = [
                (run.inputs(chosen), [f.majority for f in chosen]),
                (fgsm(model, plain), plain.labels),
                (everything(plain), plain.labels),
            ]
            curves[model.name] = {
                arm: lab.kept(
                    f"retraining-{model.name}-{arm}-{seed}",
                    partial(_curves, model, training, own, tests, lab.size(5, 5, 1), seed),
                )
                for arm, own in zip(_ARMS, extras, strict=True)
            }
        right = sum(finding.majority == truth[finding.seed] for finding in voted)
        repeats.append(
            {
                "seed": seed,
                "extras": len(chosen),
                "voted": len(voted),
                "right": right,
                "curves": curves,
            }
        )
    return {"unseen_findings": len(unseen.findings), "repeats": repeats}


def show(numbers: Any, section: Section) -> None:
    repeats, rows = numbers["mnist"]["repeats"], []
    names = list(repeats[0]["curves"])
    gains: dict[str, list[Any]] = {"clean": [], "findings": []}
    with section.figure("figure10", "Accuracy by epoch", len(names), 2) as axes:
        for column, name in enumerate(names):
            published = PUBLISHED["figure10"]["accuracy_pct"][name]
            ours = {
                (arm, on): np.array([r["curves"][name][arm][on] for r in repeats])
                for arm in _ARMS
                for on in gains
            }
            for row, on in enumerate(gains):
                axis = axes[row * len(names) + column]
                for at, arm in enumerate(_ARMS):
                    axis.plot(ours[arm, on].mean(axis=0), f"C{at}-", marker="os^"[at], label=arm)
                    axis.plot(
                        published[arm] if on == "clean" else [],
                        f"C{at}:",
                        label=f"{arm}, published",
                    )
                axis.set(
                    title=name,
                    xlabel="epoch",
                    ylabel=f"accuracy on {'clean digits' if row == 0 else 'unseen findings'}, %",
                )
                gains[on] += [
                    ours["deepxplore", on][:, -1] - ours[arm, on][:, -1] for arm in _ARMS[1:]
                ]
            for arm in _ARMS:
                cells = [
                    f"{ours[arm, on][0, 0]:.2f} → {spread(ours[arm, on][:, -1])}" for on in gains
                ]
                rows.append([name, arm, f"{published[arm][0]} → {published[arm][-1]}", *cells])
        axes[0].legend(fontsize=7)
    for on, label, theirs in (
        ("clean", "clean digits", "+1 to +3"),
        ("findings", "unseen findings", "not measured"),
    ):
        claim = f"Figure 10: points of accuracy over FGSM and random extras, on {label}"
        section.claim(
            claim,
            theirs,
            "; ".join(spread(own) for own in gains[on]),
            [above_zero(own) for own in gains[on]],
        )
    section.table(["Model", "Extras", "Published", "Clean digits", "Unseen findings"], rows)
    right, voted = (sum(repeat[key] for repeat in repeats) for key in ("right", "voted"))
    section.text(
        f"The majority gave the seed's true label for {right:,} of {voted:,} findings. "
        f"The repeats added {listing(repeat['extras'] for repeat in repeats)} samples."
    )
