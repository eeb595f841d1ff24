"""`deepxplore retrain`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..api.replay import replay
from ..api.retraining import retrain, training_set
from ..api.run import Run
from ..core.errors import InputError, log
from ..models.training import save
from ..oracles import Labels
from ..resolve.recorded import build_for, load_recorded
from ..runs import layout
from ..spec import flag
from . import options, parsing
from .search import given


def add_to(commands: Any) -> None:
    parser = commands.add_parser("retrain")
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("--train", metavar="PATH", help="the old training inputs (default: the data set's own)")
    add(
        "--labels",
        metavar="FILE|COLUMN",
        help="a table's column, or a file of labels, unless folders give them",
    )
    add("--class-names", metavar="FILE", help="the classes in order, if the run does not know it")
    add("--out", required=True, metavar="DIR", help="a new folder for the .keras or .skops files")
    add("--epochs", type=parsing.count, metavar="N", help="default: 5")
    add("--learning-rate", type=parsing.positive, metavar="R", help="default: 0.0001")
    add("--seed", type=parsing.index, metavar="N", help="the random seed (default: 0)")
    options.add_allow_code(parser)
    parser.set_defaults(handler=_retrain)


def _retrain(arguments: Namespace) -> int:
    run, out = Run(arguments.run), Path(arguments.out)
    layout.check_new_folder(out)
    if not isinstance(run.oracle, Labels) or not run.findings:
        raise InputError(f"{run.folder} has no disagreements on labels. Give a run that has some.")
    loaded = load_recorded(run, allow_code=arguments.allow_code)
    models = build_for(
        run, loaded, run.space.from_given(run.seeds(run.findings[:8])), recorded=True
    )
    settings = given(arguments, ("epochs", "learning_rate", "seed"))
    if not any(model.training for model in models):
        raise InputError(f"{run.folder} has no Keras or scikit-learn classifier to train.")
    if settings and not any(model.network for model in models):
        raise InputError(f"An estimator is fitted afresh. Leave out {flag(next(iter(settings)))}.")
    inputs, labels = training_set(
        run, models, arguments.train, arguments.labels, arguments.class_names
    )
    retrained = []
    for number, model in enumerate(models, 1):
        if model.training:
            model = retrain(model, inputs, labels, **settings)
            print(f"Saved {save(model.loaded.adapter, layout.make_folder(out) / f'Model{number}')}")
        else:
            log.warning("%s is no Keras or scikit-learn model, and stays as it is.", model.name)
        retrained.append(model)

    result = replay(run, retrained)
    fixed = "model now treats the twins alike" if run.findings[0].twin_file else "models now agree"
    guessed = sum("label" not in finding.extra for finding in run)
    origin = (
        f"The labels of {guessed:,} were the models' own guesses"
        if guessed
        else "They had their seeds' true labels"
    )
    print(
        f"The {fixed} on {len(result.agreed):,} of the {result.total:,} findings that "
        f"they were trained on. {origin}. Check accuracy on a test set."
    )
    return 0
