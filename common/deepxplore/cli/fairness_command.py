"""`deepxplore fairness`."""

from argparse import Namespace
from typing import Any

from ..core.text import names_in
from ..questions.fairness import FAIRNESS_METHODS, FairnessQuestion
from . import options, parsing, search

_EXAMPLES = """examples:
  deepxplore fairness models.py:new --seeds adult.csv --protected sex,race --favourable '>50K'
  deepxplore fairness model.skops --seeds adult.csv --protected sex --follow relationship"""


def add_to(commands: Any) -> None:
    parser = commands.add_parser("fairness", epilog=_EXAMPLES)
    parser.set_defaults(handler=_fairness)
    add = parser.add_argument
    add("models", nargs=1, metavar="MODEL", help=options.MODEL_HELP)
    add("--seeds", required=True, metavar="TABLE", help="a CSV, Parquet or Excel table")
    text = "the columns that must not decide"
    add("--protected", required=True, type=names_in, metavar="NAME,...", help=text)
    text = "columns that change with the protected ones where the data demands it"
    add("--follow", type=names_in, metavar="NAME,...", help=text)
    text = "the decision that people want, or `higher` or `lower` for a value"
    add("--favourable", metavar="CLASS", help=text)
    add("--labels", metavar="COLUMN", help="the column of true answers, which is no input")
    add("--method", choices=FAIRNESS_METHODS, help="how more rows are generated (default: guided)")
    text = "for a model that gives values: how far apart a row and its twin may be"
    add("--tolerance", type=parsing.positive, metavar="T", help=text)
    options.add_allow_code(parser)
    options.add_output_kind(parser)
    options.add_table_options(parser.add_argument_group("the table"))
    add = parser.add_argument_group("search").add_argument
    options.add_max_seeds(add)
    options.add_effort(add)
    options.add_random_seed(add)
    options.add_out(options.add_running_group(parser, gates=["findings"]))


def _fairness(arguments: Namespace) -> int:
    question = FairnessQuestion(arguments.protected, arguments.follow or [], arguments.favourable)
    return search.search(arguments, question)
