"""`deepxplore retrain`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ..api.dataset import load_dataset
from ..api.replay import recorded_models, replay
from ..api.retraining import retrain
from ..core.arrays import Array
from ..core.errors import InputError, log
from ..models.base import Model
from ..readers.arrays import read_npy
from ..readers.files import must_exist
from ..readers.sources import load_seeds
from ..runs import layout
from ..runs.run import Run
from . import options, parsing


def add_to(commands: Any) -> None:
    text = "train copies of a run's classifiers on its findings, labelled by majority vote"
    parser = commands.add_parser("retrain", help=text, description=text)
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("--train", metavar="PATH", help="the old training inputs (default: the data set's own)")
    add("--labels", metavar="FILE", help="their class indices as .npy, unless folders give them")
    add("--out", required=True, metavar="DIR", help="a new folder for the .keras files")
    add("--epochs", type=parsing.count, default=5, metavar="N", help="default: 5")
    add("--learning-rate", type=parsing.positive, default=1e-4, metavar="R", help="default: 0.0001")
    add("--seed", type=parsing.index, default=0, metavar="N", help="the random seed (default: 0)")
    options.add_allow_code(parser)
    parser.set_defaults(handler=_retrain)


def _training_set(arguments: Namespace, run: Run, models: list[Model]) -> tuple[Array, Array]:
    training = load_seeds(arguments.train, models=models) if arguments.train else None
    if training is None and "dataset" in run.info:
        dataset = load_dataset(run.info["dataset"]["name"])
        data = dataset.find_data()
        training = dataset.training_inputs(data) if data else None
    if training is None:
        raise InputError("Give the old training set with --train, or the models will forget it.")
    labels = read_npy(must_exist(Path(arguments.labels))) if arguments.labels else training.labels
    if labels is None or len(labels) != len(training) or labels.size != len(labels):
        raise InputError(
            f"{training.source} needs one class index per input. Put images in a folder per "
            "class, or give --labels."
        )
    if training.space.size != run.space.size:
        raise InputError(
            f"{training.source} has shape {training.space.shape}, but the run's inputs have "
            f"{run.space.shape}. Give the inputs that the models were trained on."
        )
    return training.load(range(len(training))).reshape(-1, *run.space.shape), labels.ravel()


def _retrain(arguments: Namespace) -> int:
    run, out = Run(arguments.run), Path(arguments.out)
    layout.check_new_folder(out)
    if run.info["settings"]["oracle"]["name"] != "labels" or not run.findings:
        raise InputError(f"{run.folder} has no disagreements on labels. Give a run that has some.")
    models = recorded_models(run, allow_code=arguments.allow_code)
    inputs, labels = _training_set(arguments, run, models)
    votes = [finding.majority for finding in run]
    if None in votes:
        log.warning("%d findings have no majority, and get their seed's answer.", votes.count(None))
    extra = [
        f.seed_outputs[0] if vote is None else vote for f, vote in zip(run, votes, strict=True)
    ]
    inputs, labels = np.concatenate([inputs, run.inputs()]), np.concatenate([labels, extra])
    settings = {key: getattr(arguments, key) for key in ("epochs", "learning_rate", "seed")}
    retrained = []
    for number, model in enumerate(models, 1):
        if getattr(model, "network", None) is None:
            log.warning("%s is no Keras model, and stays as it is.", model.name)
        else:
            model = retrain(model, inputs, labels, **settings)
            path = layout.make_folder(out) / f"Model{number}.keras"
            model.network.save(path)  # type: ignore[attr-defined]
            print(f"Saved {path}")
        retrained.append(model)
    result = replay(run, retrained)
    print(
        f"The models now agree on {len(result.agreed):,} of the {result.total:,} findings that "
        "they were trained on. The labels were the models' own guesses, so check accuracy on a "
        "test set."
    )
    return 0
