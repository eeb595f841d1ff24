"""`deepxplore run`."""

from typing import Any

from ..constraints import CONSTRAINTS
from . import options, parsing, request

_EXAMPLES = """examples:
  deepxplore run --dataset mnist --constraint occlusion --max-seeds 200"""


def add_to(commands: Any) -> None:
    text = "search for inputs on which models disagree"
    parser = commands.add_parser("run", help=text, description=text, epilog=_EXAMPLES)
    parser.set_defaults(handler=request.search, revisit=False)

    datasets = parser.add_argument_group("or a data set, with its models")
    datasets.add_argument("--dataset", metavar="NAME", required=True, help="such as mnist")
    options.add_dataset_options(datasets)

    add = options.add_search_options(parser, "deepxplore").add_argument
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
    add("--threshold", type=parsing.threshold, default=0.0, metavar="T", help="for coverage")
