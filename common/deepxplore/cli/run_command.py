"""`deepxplore run`."""

from typing import Any

from ..spec import Request
from ..toolkit.dataset import dataset_names
from . import options, parsing, search

_USAGE = "deepxplore run MODEL [MODEL ...] --seeds PATH [options]"
_EXAMPLES = """examples:
  deepxplore run old.keras new.keras --seeds photos/ --preprocess unit --constraint lighting
  deepxplore run old.keras new.keras --seeds rows.csv --features features.csv
  deepxplore run old.onnx new.onnx --seeds photos/ --labels folders --constraint camera
  deepxplore run --dataset NAME --constraint occlusion --max-seeds 200"""


def add_to(commands: Any) -> None:
    parser = commands.add_parser("run", usage=_USAGE)
    parser.description += f"\n\n{_EXAMPLES}"
    parser.set_defaults(handler=search.search)

    usual = parser.add_argument_group("what most runs need")
    usual.add_argument("models", nargs="*", metavar="MODEL", help=options.MODEL_HELP)
    usual.add_argument("--seeds", metavar="PATH", help=options.INPUTS_HELP)
    options.add_preprocess(usual)
    options.add_constraint(usual.add_argument, "lighting for images, features for tables")
    options.add_labels(usual.add_argument)
    options.add_max_seeds(usual.add_argument)
    options.add_out(usual.add_argument)

    more = parser.add_argument_group("more on your own models")
    options.add_allow_code(more)
    options.add_output_option(more)
    options.add_table_options(parser.add_argument_group("tables"))
    options.add_detector_options(parser)

    datasets = parser.add_argument_group("a data set, in place of models and seeds")
    datasets.add_argument("--dataset", metavar="NAME", help=", ".join(dataset_names()))
    options.add_dataset_options(datasets)

    add = options.add_search_options(parser, Request.method, threshold=True).add_argument
    options.add_effort(add)
    options.add_running_group(parser)
    add("--lambda1", type=parsing.weight, metavar="W", help="the target model's weight")
    add("--lambda2", type=parsing.weight, metavar="W", help="the coverage term's weight")
    add("--step", type=parsing.positive, metavar="S", help="the published methods' step size")
    options.add_concolic_options(parser)
