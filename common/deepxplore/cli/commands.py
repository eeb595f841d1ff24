"""The list of commands. A command's module, and with it the library, is imported once it is run."""

import importlib
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from ..core.files import must_exist
from ..core.version import VERSION
from .parsing import Parser

COMMANDS = {
    "run": (
        "run_command",
        "search for inputs on which models disagree, or one model changes its answer",
    ),
    "check": (
        "check_command",
        "tell whether a converted model is sound, and if not, where it is broken",
    ),
    "repair": (
        "repair_command",
        "quantise a model again, for the cheapest copy that agrees with it",
    ),
    "fairness": (
        "fairness_command",
        "compare protected groups, and find rows that protected columns decide",
    ),
    "coverage": ("coverage_commands", "measure one model's coverage, with no search"),
    "profile": ("coverage_commands", "record each neuron's range on the training set"),
    "replay": ("folder_commands", "check a run's findings again from its files"),
    "resume": ("folder_commands", "finish a run that was interrupted"),
    "report": ("folder_commands", "write a run's report.html again"),
    "retrain": ("retrain_command", "train copies of a run's classifiers on its findings"),
    "fetch": ("dataset_commands", "download a data set into $DEEPXPLORE_DATA, or the cache"),
    "train": ("dataset_commands", "train a data set's three models"),
}
_MODEL_FILES = (".keras", ".h5", ".onnx", ".tflite", ".pt2", ".gguf", ".skops")


class Commands:
    """What a command's module adds its options to."""

    def __init__(self, parser: Parser) -> None:
        commands = parser.add_subparsers(metavar="COMMAND", required=True)
        self._parsers = {
            name: commands.add_parser(name, help=text, description=text)
            for name, (_, text) in COMMANDS.items()
        }

    def add_parser(self, name: str, **settings: str) -> Any:
        vars(self._parsers[name]).update(settings)
        return self._parsers[name]


def _refuse_missing_files(words: Sequence[str]) -> None:
    """The plain cases, which need not wait for the imports. The loaders know the other forms."""
    leading = takewhile(lambda word: not word.startswith("-"), words[1:])
    names = [word for word in leading if word.endswith(_MODEL_FILES)]
    names += [word for flag, word in pairwise(words) if flag == "--seeds"]
    for name in (name for name in names if not {":", "+"} & {*name} and not name.startswith("-")):
        must_exist(Path(name).expanduser())


def parser_for(words: Sequence[str]) -> Parser:
    parser = Parser("deepxplore", description="Find realistic inputs on which models disagree.")
    parser.add_argument("--version", action="version", version=f"deepxplore {VERSION}")
    commands = Commands(parser)
    if words[0] in COMMANDS:
        if not {"-h", "--help", "--dataset"} & {*words}:
            _refuse_missing_files(words)
        importlib.import_module(f".{COMMANDS[words[0]][0]}", __package__).add_to(commands)
    return parser
