"""`deepxplore coverage`."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from ..criteria import Coverage, NeuronCoverage
from ..measure import coverage
from ..models.base import Model
from ..models.loading import load_models
from ..readers.files import must_exist
from ..readers.sources import load_seeds, split_key
from ..seeds import Seeds
from . import options, parsing


def add_to(commands: Any) -> None:
    parser = _command(
        commands, "coverage", "measure one model's coverage, with no search", _coverage
    )
    parser.add_argument("--threshold", type=parsing.threshold, default=0.0, metavar="T")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _command(commands: Any, name: str, text: str, handler: Any) -> Any:
    parser = commands.add_parser(name, help=text, description=text)
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument("--inputs", required=True, metavar="PATH", help=options.INPUTS_HELP)
    options.add_model_options(parser)
    options.add_ignore_columns(parser)
    parser.set_defaults(handler=handler)
    return parser


def _open(arguments: Namespace) -> tuple[Model, Seeds]:
    must_exist(split_key(arguments.inputs)[0])
    # What the outputs mean does not matter here, and "regression" takes any shape.
    models = load_models(
        [arguments.model], arguments.preprocess, "regression", allow_code=arguments.allow_code
    )
    return models[0], load_seeds(
        arguments.inputs, models=models, ignore_columns=arguments.ignore_columns
    )


def _coverage(arguments: Namespace) -> int:
    criterion = NeuronCoverage(arguments.threshold)
    model, inputs = _open(arguments)
    result = coverage(model, inputs, criterion)
    if arguments.json:
        print(json.dumps({**asdict(result), "fraction": result.fraction}))
    else:
        print(_text(model.name, result))
    return 0


def _text(model: str, result: Coverage) -> str:
    from ..report.console import printable, skipped_lines, table
    from ..report.summary import percent

    layers = [[path, percent(counts)] for path, counts in result.layers.items()]
    lines = [
        f"{result.criterion} of {model}: {percent(vars(result))}",
        f"It counts {result.definition}.",
        "",
        *table([["layer", "covered"], *layers]),
        *skipped_lines(model, result.skipped_layers),
    ]
    return printable("\n".join(lines))
