"""`deepxplore run`."""

from argparse import Namespace
from typing import Any

from ..constraints import CONSTRAINTS
from ..core.errors import InputError
from . import options, parsing, request

_EXAMPLES = """examples:
  deepxplore run old.keras new.keras --seeds photos/ --preprocess unit --constraint lighting
  deepxplore run old.keras new.keras --seeds rows.csv --features features.csv
  deepxplore run --dataset mnist --constraint occlusion --max-seeds 200"""
_OWN = ("models", "seeds", "preprocess", "output", "features", "ignore_columns")
_DATASET = {"data": "--data", "weights": "--weights", "model_set": "--models"}


def check(arguments: Namespace) -> None:
    if arguments.dataset:
        for name in (name for name in _OWN if getattr(arguments, name)):
            flag = "model files" if name == "models" else "--" + name.replace("_", "-")
            raise InputError(f"--dataset brings its own models and seeds. Leave out {flag}.")
    elif not arguments.models or not arguments.seeds:
        raise InputError("Give model files and --seeds, or --dataset. See `deepxplore run --help`.")
    else:
        for flag in (flag for name, flag in _DATASET.items() if getattr(arguments, name)):
            raise InputError(f"{flag} goes with --dataset. Leave it out.")


def _run(arguments: Namespace) -> int:
    check(arguments)
    return request.search(arguments)


def add_to(commands: Any) -> None:
    text = "search for inputs on which models disagree"
    parser = commands.add_parser("run", help=text, description=text, epilog=_EXAMPLES)
    parser.set_defaults(handler=_run, revisit=False)

    own = parser.add_argument_group("your own models")
    own.add_argument("models", nargs="*", metavar="MODEL", help=options.MODEL_HELP)
    own.add_argument("--seeds", metavar="PATH", help=options.INPUTS_HELP)
    options.add_model_options(own)
    options.add_output_option(own)
    own.add_argument("--features", metavar="FILE", help="what may happen to each column of a table")
    options.add_ignore_columns(own)

    datasets = parser.add_argument_group("or a data set, with its models")
    datasets.add_argument(
        "--dataset", metavar="NAME", help="mnist, imagenet, driving, pdf or drebin"
    )
    options.add_dataset_options(datasets)

    add = options.add_search_options(parser, "guided", threshold=True).add_argument
    add(
        "--constraint",
        type=parsing.constraint_name,
        choices=[name for name in CONSTRAINTS if name != "additions"],
        help="what may change (default: lighting for images, features for tables)",
    )
    add("--max-seeds", type=parsing.count, metavar="N", help="use N seeds, drawn at random")
    add("--iterations", type=parsing.count, metavar="N", help="the most steps per seed")
    add("--lambda1", type=parsing.weight, metavar="W", help="the target model's weight")
    add("--lambda2", type=parsing.weight, metavar="W", help="the coverage term's weight")
    add("--step", type=parsing.positive, metavar="S", help="the published methods' step size")
