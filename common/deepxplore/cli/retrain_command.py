"""`deepxplore retrain`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..api.recorded import recorded_models
from ..api.replay import replay
from ..api.retraining import check_retrainable, retrain, training_set
from ..api.retraining_tables import save_estimator
from ..core.errors import log
from ..runs import layout
from ..runs.run import Run
from . import options, parsing
from .search import given


def add_to(commands: Any) -> None:
    text = "train copies of a run's classifiers on its findings, labelled by majority vote"
    parser = commands.add_parser("retrain", help=text, description=text)
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("--train", metavar="PATH", help="the old training inputs (default: the data set's own)")
    add(
        "--labels",
        metavar="FILE|COLUMN",
        help="a table's column, or class indices as .npy, unless folders give them",
    )
    add("--out", required=True, metavar="DIR", help="a new folder for the .keras or .skops files")
    add("--epochs", type=parsing.count, metavar="N", help="default: 5")
    add("--learning-rate", type=parsing.positive, metavar="R", help="default: 0.0001")
    add("--seed", type=parsing.index, metavar="N", help="the random seed (default: 0)")
    options.add_allow_code(parser)
    parser.set_defaults(handler=_retrain)


def _retrain(arguments: Namespace) -> int:
    run, out = Run(arguments.run), Path(arguments.out)
    layout.check_new_folder(out)
    check_retrainable(run)
    models = recorded_models(run, allow_code=arguments.allow_code)
    inputs, labels = training_set(run, models, arguments.train, arguments.labels)
    settings = given(arguments, ("epochs", "learning_rate", "seed"))
    retrained = []
    for number, model in enumerate(models, 1):
        if model.network is None and model.estimator is None:
            log.warning("%s is no Keras or scikit-learn model, and stays as it is.", model.name)
        else:
            model = retrain(model, inputs, labels, **settings)
            path = (
                layout.make_folder(out) / f"Model{number}.{'keras' if model.network else 'skops'}"
            )
            model.network.save(path) if model.network else save_estimator(model.estimator, path)
            print(f"Saved {path}")
        retrained.append(model)
    result = replay(run, retrained)
    fixed = "model now treats the twins alike" if run.findings[0].twin_file else "models now agree"
    print(
        f"The {fixed} on {len(result.agreed):,} of the {result.total:,} findings that "
        "they were trained on. The labels were the models' own guesses, so check accuracy on a "
        "test set."
    )
    return 0
