"""`deepxplore run`."""

from typing import Any

from ..api.dataset import dataset_names
from ..api.plan import Plan
from . import options, parsing, search

_EXAMPLES = """examples:
  deepxplore run old.keras new.keras --seeds photos/ --preprocess unit --constraint lighting
  deepxplore run old.keras new.keras --seeds rows.csv --features features.csv
  deepxplore run old.onnx new.onnx --seeds photos/ --labels folders --constraint camera
  deepxplore run --dataset NAME --constraint occlusion --max-seeds 200"""


def add_to(commands: Any) -> None:
    text = "search for inputs on which models disagree, or one model changes its answer"
    parser = commands.add_parser("run", help=text, description=text, epilog=_EXAMPLES)
    parser.set_defaults(handler=search.search)

    own = parser.add_argument_group("your own models")
    own.add_argument("models", nargs="*", metavar="MODEL", help=options.MODEL_HELP)
    own.add_argument("--seeds", metavar="PATH", help=options.INPUTS_HELP)
    options.add_own_model_options(own)

    datasets = parser.add_argument_group("or a data set, with its models")
    datasets.add_argument("--dataset", metavar="NAME", help=", ".join(dataset_names()))
    options.add_dataset_options(datasets)

    add = options.add_search_options(parser, Plan.method, threshold=True).add_argument
    options.add_constraint_choice(add, "lighting for images, features for tables")
    add("--lambda1", type=parsing.weight, metavar="W", help="the target model's weight")
    add("--lambda2", type=parsing.weight, metavar="W", help="the coverage term's weight")
    add("--step", type=parsing.positive, metavar="S", help="the published methods' step size")
