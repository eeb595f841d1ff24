"""`deepxplore check`."""

from argparse import Namespace
from typing import Any

from ..api.check import carry_out_check
from ..core.text import printable
from ..questions.check import CheckQuestion
from ..readers.texts import BUILT_IN
from . import options, parsing, search
from .output import give

_EXAMPLES = """examples:
  deepxplore check model.keras model.tflite --seeds photos/ --preprocess unit
  deepxplore check my_net.py:load model.onnx --seeds photos/ --preprocess unit
  deepxplore check timm:resnet18.a1_in1k resnet18.onnx --seeds photos/
  deepxplore check hf:HuggingFaceTB/SmolLM2-135M-Instruct model.gguf

The exit status is 0 for same and rounding, and 1 for lossy, broken and unproven."""


def add_to(commands: Any) -> None:
    parser = commands.add_parser("check", epilog=_EXAMPLES)
    parser.set_defaults(handler=_check)
    add = parser.add_argument
    add("source", metavar="SOURCE", help=options.MODEL_HELP)
    add("copy", metavar="COPY", help="the converted model, in any of those forms")
    text = f"{options.INPUTS_HELP} (default, for text: {BUILT_IN})"
    add("--seeds", default=BUILT_IN, metavar="PATH", help=text)
    text = "the least share of the answers, or of a value's signal, to keep (default: 0.95)"
    add("--min-agreement", type=parsing.real, metavar="P", help=text)
    text = "the true answers, to say how much accuracy is lost: folders, a file or a column's name"
    add("--labels", metavar="folders|FILE|COLUMN", help=text)
    options.add_user_model_options(parser)
    options.add_detector_options(parser)
    add = parser.add_argument_group("search").add_argument
    options.add_constraint(add, "linf at 32 levels for images, features for tables")
    options.add_max_seeds(add)
    options.add_effort(add)
    options.add_limits(add)
    options.add_out(options.add_running_group(parser, gates=()))


def _check(arguments: Namespace) -> int:
    arguments.models = [arguments.source, arguments.copy]
    request, question = (
        search.request_of(arguments),
        CheckQuestion(arguments.min_agreement, arguments.max_seeds),
    )
    with search.chatter_aside(arguments):
        result = carry_out_check(request, question, search.running_of(arguments))
    if result.run:
        return search.show(result.run, arguments)
    give(arguments, printable(str(result)), result.to_dict(), "deepxplore check")
    return 1
