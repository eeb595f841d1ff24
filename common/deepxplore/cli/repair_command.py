"""`deepxplore repair`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..api.repair import carry_out_repair
from ..core.text import printable
from . import options, parsing, search
from .output import give

_EXAMPLES = """examples:
  deepxplore repair model.onnx int8.onnx --seeds photos/ --preprocess torch --to repaired.onnx
  deepxplore repair model.keras int8.tflite --seeds rows.csv --to repaired.tflite

The exit status is 0 if the new file reaches the agreement, and 1 if it does not, if the seeds
cannot tell, or if the copy has a fault that is not rounding."""


def add_to(commands: Any) -> None:
    parser = commands.add_parser("repair", epilog=_EXAMPLES)
    parser.set_defaults(handler=_repair)
    add = parser.add_argument
    text = "a float32 .onnx file; or for a TFLite copy, a Keras model or a SavedModel folder"
    add("source", metavar="SOURCE", help=text)
    add("copy", metavar="COPY", help="its quantised or float16 copy, as .onnx or .tflite")
    add("--seeds", required=True, metavar="PATH", help=options.INPUTS_HELP)
    add("--to", required=True, metavar="FILE", help="the new copy, which must not exist yet")
    text = "the least share of the answers, or of a value's signal, to keep (default: 0.95)"
    add("--min-agreement", type=parsing.real, metavar="P", help=text)
    text = "values further apart than this differ; the signal then does not count"
    add("--tolerance", type=parsing.by_name(parsing.positive), metavar="T|NAME=T,...", help=text)
    text = "use N seeds, half to tune on and half to measure on (default: 1000)"
    add("--max-seeds", type=parsing.count, metavar="N", help=text)
    options.add_model_options(parser)
    options.add_output_kind(parser)
    options.add_reading_options(parser)
    options.add_header_options(parser)
    options.add_random_seed(add)
    options.add_device(add)
    options.add_results(add)


def _repair(arguments: Namespace) -> int:
    arguments.models = [arguments.source, arguments.copy]
    request, running = search.request_of(arguments), search.running_of(arguments)
    with search.chatter_aside(arguments):
        result = carry_out_repair(request, Path(arguments.to), arguments.min_agreement, running)
    give(arguments, printable(str(result)), result.to_dict(), "deepxplore repair")
    return int(not result)
