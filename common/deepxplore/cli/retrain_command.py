"""`deepxplore retrain`."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..api.replay import replay
from ..api.retraining import Labelled, held_out, retrain, training_set, with_extras
from ..api.run import Run
from ..core.errors import InputError, log
from ..core.text import plural, printable
from ..models.base import Model
from ..models.training import save
from ..oracles import Labels
from ..report.console import table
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
    add("--out", required=True, metavar="DIR", help="a new folder for the trained models")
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
    sample = run.space.from_given(run.seeds(run.findings[:8]))
    models = build_for(run, loaded, sample, recorded=True)
    settings = given(arguments, ("epochs", "learning_rate", "seed"))
    trainable = [model for model in models if model.training]
    if not trainable:
        raise InputError(f"{run.folder} has no Keras, PyTorch or scikit-learn classifier to train.")
    if settings and all(model.estimator is not None for model in trainable):
        raise InputError(f"An estimator is fitted afresh. Leave out {flag(next(iter(settings)))}.")
    old, found = training_set(run, models, arguments.train, arguments.labels, arguments.class_names)
    kept, held = held_out(run, old, settings.get("seed", 0))
    findings = {"the findings, trained on": run.question.examples(run, models)}
    retrained, files, rows = [], list[Path](), [["right answers of", "on", "before", "after"]]
    for model in models:
        if not model.training:
            log.warning("%s cannot be trained, and stays as it is.", model.name)
            retrained.append(model)
            continue
        # An estimator is fitted afresh, so it would lose what was held out.
        is_network = model.estimator is None
        data = with_extras(kept if is_network else old, found, repeated=is_network)
        new = retrain(model, *data, **settings)
        files.append(save(new.loaded.adapter, layout.make_folder(out) / _stem(model.name, files)))
        retrained += build_for(run, [new.loaded], sample, recorded=False)
        for title, test in ((held if is_network else {}) | findings).items():
            rows.append([model.name, title, *(_accuracy(x, test) for x in (model, retrained[-1]))])

    result = replay(run, retrained)
    fixed = "The models now agree" if len(models) > 1 else "The model now keeps its answer"
    fixed = "The model now treats the twins alike" if run.findings[0].twin_file else fixed
    lines = [f"{fixed} on {len(result.agreed):,} of {plural(result.total, 'finding')}.", ""]
    lines += [*table(rows), ""]
    if guessed := sum("label" not in finding.extra for finding in run):
        lines.append(f"The labels of {plural(guessed, 'finding')} were the models' own guesses.")
    lines += ["The old inputs flatter the old models, so check the new ones on a test set.", ""]
    print(printable("\n".join([*lines, *(f"Saved {file}" for file in files)])))
    return 0


def _accuracy(model: Model, test: Labelled) -> str:
    return f"{np.mean(model.scores(np.asarray(test[0])).argmax(axis=1) == test[1]):.1%}"


def _stem(name: str, taken: Sequence[Path]) -> str:
    """The model's name, as far as a file name can hold it."""
    stem = re.sub(r"[^\w.-]+", "_", re.sub(r"\.[a-z]\w*$", "", name))[-100:].strip("._-") or "model"
    while stem.lower() in {path.stem.lower() for path in taken}:
        stem += "-2"
    return stem
