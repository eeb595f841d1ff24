"""`deepxplore resume`: reads the run's own command again, and goes on with it."""

import contextlib
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..api.dataset import load_dataset
from ..core.errors import InputError, log, reading
from ..models.loading import names_code
from ..report import ensure_report
from ..runs import layout
from ..runs.run import Run
from . import options, paper_command, request, run_command
from .parsing import Parser


def add_to(commands: Any) -> None:
    text = "finish a run that was interrupted"
    parser = commands.add_parser("resume", help=text, description=text)
    parser.add_argument("run", metavar="RUN", help="a run folder")
    options.add_allow_code(parser)
    options.add_running_options(parser.add_argument)
    parser.set_defaults(handler=_resume, device=None)


def _first_options(run: Run) -> Namespace:
    program, *words = shlex.split(run.info["command"] or "")
    if program == "python":
        return paper_command.parse(load_dataset(run.info["dataset"]["name"]), words[1:])
    parser = Parser("deepxplore")
    run_command.add_to(parser.add_subparsers(required=True))
    first = parser.parse_args(words)
    run_command.check(first)
    return first


def _resume(arguments: Namespace) -> int:
    run = Run(arguments.run)
    if run.complete:
        ensure_report(run)
        return request.show(run, arguments)
    if "request" not in run.info:
        raise InputError(
            f"{run.folder} was started from Python. Repeat that call to dx.explore, with "
            "out= this folder and resume=True."
        )
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        first, folder = _first_options(run), Path(run.info["request"]["folder"])
        folder = folder if folder.is_dir() else Path()
    # The folder's own word on running code, or on where to connect, does not count.
    again = Namespace(**vars(first) | vars(arguments))
    again.out, again.command_line = str(run.folder.resolve()), run.info["command"]
    if not first.ray_address:
        again.workers, again.device = again.workers or first.workers, again.device or first.device
    elif not again.ray_address:
        log.warning("This run began on a cluster. Pass --ray-address to go on with one.")
    again.device = again.device or "auto"
    for source in getattr(first, "models", ()):
        if not arguments.allow_code and names_code(source):
            raise InputError(
                f"{run.folder} runs the Python code {source}. If you trust it, pass --allow-code."
            )
    with contextlib.chdir(folder):
        return request.search(again, resume=True)
