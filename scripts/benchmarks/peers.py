"""Foolbox's and ART's PGD on one model, followed by our checks, beside the guided search.

Everyone is timed warm, from the seeds in memory to verified findings saved as PNG. Peers get a
traced model, the whole set as one batch, and the best of a sweep over target model and steps.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import deepxplore as dx

from .common import Row, Setup, print_phases, scratch_run, share_found

EPSILON = 16
Attack = Callable[[Any, int, dx.Array, dx.Array], dx.Array]


def _step_size(steps: int) -> float:
    return EPSILON * min(1, max(0.25, 2 / steps))


def foolbox_pgd(logits: Any, steps: int, images: dx.Array, labels: dx.Array) -> dx.Array:
    import foolbox
    import tensorflow as tf

    attack = foolbox.attacks.LinfPGD(
        abs_stepsize=_step_size(steps), steps=steps, random_start=False
    )
    model = foolbox.TensorFlowModel(logits, bounds=(0, 255))
    return attack.run(model, tf.constant(images), tf.constant(labels), epsilon=EPSILON).numpy()


def art_pgd(logits: Any, steps: int, images: dx.Array, labels: dx.Array) -> dx.Array:
    import keras
    from art.attacks.evasion import ProjectedGradientDescent
    from art.estimators.classification import TensorFlowV2Classifier

    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    model = TensorFlowV2Classifier(logits, 10, (28, 28, 1), loss, clip_values=(0, 255))
    attack = ProjectedGradientDescent(
        model,
        eps=EPSILON,
        eps_step=_step_size(steps),
        max_iter=steps,
        batch_size=512,
        verbose=False,
    )
    return attack.generate(images, np.eye(10, dtype=np.float32)[labels])


def _traced_logits(model: Any) -> Any:
    import keras
    import tensorflow as tf

    network = keras.Model(model.network.input, model.network.get_layer("before_softmax").output)
    traced = tf.function(lambda images: network(images / 255), [tf.TensorSpec((None, 28, 28, 1))])
    return lambda images, training=False: traced(images)


def _peer(setup: Setup, attack: Attack, logits: Any, steps: int) -> tuple[float, float]:
    """The percentage of agreeing seeds with a verified finding, and findings per second."""
    oracle, constraint = dx.Labels(), dx.Linf(epsilon=EPSILON).bind(setup.seeds.space)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        seeds = setup.seeds.load(range(len(setup.seeds)))
        scores = np.stack([model.scores(seeds) for model in setup.models])
        agreed = oracle.margin(scores) <= oracle.safety
        seeds, labels = seeds[agreed], scores[0, agreed].argmax(axis=1)
        found = constraint.finish(seeds, attack(logits, steps, seeds, labels))
        scores = np.stack([model.scores(found) for model in setup.models])
        passed = (oracle.margin(scores) > oracle.safety) & ~setup.seeds.space.washed_out(
            seeds, found
        )
        for number, image in enumerate([*seeds[passed], *found[passed]]):
            Image.fromarray(image[..., 0].astype(np.uint8)).save(
                Path(folder, f"{number}.png"), compress_level=3
            )
        return 100 * float(passed.mean()), int(passed.sum()) / (time.perf_counter() - began)


def _ours(setup: Setup, shown: bool = False, **options: Any) -> tuple[float, float]:
    constraint = dx.Linf(epsilon=EPSILON)
    with scratch_run(
        setup.models, setup.seeds, constraint=constraint, shrink=False, **options
    ) as result:
        if shown:
            print_phases(result.info)
        return share_found(result), result.counts["found"] / result.info["seconds"]["search"]


def run(setup: Setup) -> list[Row]:
    entries: dict[str, Callable[[], tuple[float, float]]] = {
        "guided": partial(_ours, setup, criterion=None),
        "guided, also measuring coverage": partial(_ours, setup),
        "random": partial(_ours, setup, criterion=None, method=dx.Random(iterations=10)),
    }
    logits = {model.name: _traced_logits(model) for model in setup.models}
    for peer, attack in (("Foolbox", foolbox_pgd), ("ART", art_pgd)):
        sweep = {
            f"PGD on {name}, {steps} steps": partial(_peer, setup, attack, logits[name], steps)
            for name, steps in product(logits, (1, 2) if setup.quick else (1, 3, 10))
        }
        for name in logits:
            _peer(setup, attack, logits[name], 1)  # Tracing is not timed.
        trials = {setting: measure() for setting, measure in sweep.items()}
        for column, merit in enumerate(("best yield", "fastest")):
            setting = max(trials, key=lambda setting: trials[setting][column])
            entries[f"{peer}, {merit}: {setting}"] = sweep[setting]
    for measure in entries.values():
        measure()
    _ours(setup, shown=True, criterion=None)
    # In turns, so that a busy moment hits all alike.
    turns = [[measure() for measure in entries.values()] for _ in range(setup.repeats)]
    results = np.array(turns).transpose(1, 2, 0).tolist()
    pairs = zip(entries, results, strict=True)
    return [
        {"search": name, "found %": shares, "findings/s": rates} for name, (shares, rates) in pairs
    ]
