"""Each LeNet gets 100 extra samples and five more epochs, in three repeats, from two starts. The
paper's curves begin four to six points below its own Table 1, so for the paper's start we train new
LeNets only until they reach those accuracies, and go on with all 60,000 digits. The converged start
is the models of Table 1, which go on with 20,000. Generated extras are labelled by majority vote,
and FGSM and random ones by their true label. All come from the first half of the test set, and
accuracy is on its second half. A gain is over the better of FGSM and random extras, and each
model is checked."""

from functools import partial
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

from .figures import beside, span, spread
from .lab import Lab, everything
from .section import PUBLISHED, Section
from .shared import ARM_NAMES, fgsm
from .verdicts import direction

TITLE = "Figure 10: retraining"
DATASETS = ("mnist",)
BOTH_PROTOCOLS = True
WHY = """From the paper's starting accuracies we see the same steep rise, but every kind of extra
sample gives it. It comes from five more epochs, and 100 samples among 60,000 change the result
by at most 0.05 points. The paper's text says 1 to 3 points, and its plots show 1.0 on average."""
_ARMS = ("deepxplore", "adversarial", "random")


_STARTS = {"the paper's start": (60_000, 1e-3), "converged models": (20_000, 1e-4)}
"""The training digits and the learning rate."""


def _accuracy(model: dx.Model, test: Any) -> float:
    return 100 * float(np.mean(model.scores(test[0]).argmax(axis=1) == test[1]))


def _half_trained(model: dx.Model, training: Any, test: Any) -> Any:
    keras, goal = toolkit.keras, PUBLISHED["figure10"]["accuracy_pct"][model.name]["random"][0]
    keras.utils.set_random_seed(0)
    network = keras.models.clone_model(model.network)
    network.compile("adam", "sparse_categorical_crossentropy")
    own = dx.load_model(network, preprocess="unit", output="softmax")
    for start in range(0, len(training[0]), 1280):
        inputs, labels = (part[start : start + 1280] for part in training)
        network.fit(inputs / 255, labels, 64, verbose=0)
        if _accuracy(own, test) >= goal:
            break
    return network


def _curve(model: dx.Model, training: Any, extras: Any, test: Any, **options: Any) -> list[float]:
    inputs, labels = (np.concatenate(parts) for parts in zip(training, extras, strict=True))
    curve = [_accuracy(model, test)]
    dx.retrain(
        model, inputs, labels, on_epoch=lambda own: curve.append(_accuracy(own, test)), **options
    )
    return curve


def _repeat(
    lab: Lab, start: str, models: list[dx.Model], first: dx.Seeds, data: Any, seed: int
) -> Any:
    (training, test), (count, learning_rate), rng = (
        data,
        _STARTS[start],
        np.random.default_rng(seed),
    )
    run = lab.search(
        "mnist",
        f"retraining-{start}-{seed}",
        lab.size(1200, 200, 40),
        models=models,
        seeds=first,
        seed=seed,
    )
    made = lab.generated("mnist", run, first).inputs
    votes = np.sort([model.scores(made).argmax(axis=1) for model in models], axis=0)
    chosen = rng.permutation(np.flatnonzero((votes[1] == votes[0]) | (votes[1] == votes[2])))[:100]
    plain = first.select(np.random.default_rng(seed).permutation(len(first))[:100])
    options = {"epochs": lab.size(5, 5, 1), "learning_rate": learning_rate, "seed": seed}
    curves: dict[str, Any] = {}
    for name, model in [*zip(PUBLISHED["figure10"]["accuracy_pct"], models, strict=False)][
        : lab.size(3, 1, 1)
    ]:
        extras = [
            (made[chosen], votes[1, chosen]),
            (fgsm(model, plain), plain.labels),
            (everything(plain), plain.labels),
        ]
        curves[name] = {
            arm: lab.kept(  # Only the generated extras depend on the protocol.
                f"retraining-{start}-{name}-{arm}-{seed}-{lab.released and arm == _ARMS[0]}",
                partial(_curve, model, [part[:count] for part in training], own, test, **options),
            )
            for arm, own in zip(_ARMS, extras, strict=True)
        }
    return {"extras": len(chosen), "curves": curves}


def measure(lab: Lab, name: str) -> Any:
    seeds, digits = lab.sample(name, lab.size(10_000, 1000, 200)), lab.training_digits()
    first, second = (seeds.select(half) for half in np.array_split(range(len(seeds)), 2))
    data = [(everything(own), own.labels) for own in (digits, second)]
    early = [
        lab.trained(f"early {own.name}", partial(_half_trained, own, *data))
        for own in lab.models(name)
    ]
    return {
        start: [_repeat(lab, start, models, first, data, seed) for seed in range(lab.size(3, 2, 1))]
        for start, models in zip(_STARTS, (early, lab.models(name)), strict=True)
    }


def show(numbers: Any, section: Section) -> None:
    starts, rows = numbers["mnist"], []
    names = list(next(iter(starts.values()))[0]["curves"])
    with section.figure("figure10", "Accuracy by epoch", len(names), len(starts)) as axes:
        for panels, (start, repeats) in zip(
            axes.reshape(len(starts), -1), starts.items(), strict=True
        ):
            gains, leads = [], []
            for axis, name in zip(panels, names, strict=True):
                published = PUBLISHED["figure10"]["accuracy_pct"][name]
                ours = {
                    arm: np.array([own["curves"][name][arm] for own in repeats]) for arm in _ARMS
                }
                for at, arm in enumerate(_ARMS):
                    axis.plot(
                        ours[arm].mean(axis=0), f"C{at}-", marker="os^"[at], label=ARM_NAMES[arm]
                    )
                    if "paper" in start:
                        axis.plot(published[arm], f"C{at}:", label=f"{ARM_NAMES[arm]}, published")
                    rows.append(
                        [
                            start,
                            name,
                            ARM_NAMES[arm],
                            beside(f"{ours[arm][0, 0]:.2f}", published[arm][0]),
                            beside(spread(ours[arm][:, -1]), published[arm][-1]),
                        ]
                    )
                axis.set(title=f"{name}, {start}", xlabel="epoch", ylabel="accuracy, %")
                rival = max((ours[arm][:, -1] for arm in _ARMS[1:]), key=np.mean)
                gains.append(ours["deepxplore"][:, -1] - rival)
                leads.append(published[_ARMS[0]][-1] - max(published[arm][-1] for arm in _ARMS[1:]))
            shown, values = span(map(np.mean, gains), "{:+z.2f}"), (np.mean(leads), np.mean(gains))
            checks = [*map(direction, gains)]
            section.claim(f"Gain from {start}, in points", "+1 to +3", shown, checks, "", values)
        axes[0].legend(fontsize=7)
    section.table(["Start", "Model", "Extras", "Accuracy before, %", "After five epochs, %"], rows)
    added = [own["extras"] for repeats in starts.values() for own in repeats]
    section.text(f"The repeats added {span(added)} generated samples.")
