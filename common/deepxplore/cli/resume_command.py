"""`deepxplore resume`."""

import shlex
from argparse import Namespace
from typing import Any

from ..api.resume import resume
from ..api.run import Run
from ..core.errors import reading
from ..runs import layout
from ..runs.records import Request
from ..toolkit.dataset import load_dataset
from . import options, paper_command, run_command, search
from .parsing import Parser


def add_to(commands: Any) -> None:
    text = "finish a run that was interrupted"
    parser = commands.add_parser("resume", help=text, description=text)
    parser.add_argument("run", metavar="RUN", help="a run folder")
    options.add_allow_code(parser)
    options.add_running_options(parser.add_argument)
    parser.set_defaults(handler=_resume)


def _resume(arguments: Namespace) -> int:
    run, running = Run(arguments.run), search.running_of(arguments)
    request = run.record.request or None
    if request and not request.plan and not run.complete:
        with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
            request = _from_command(run, request.folder)
    keep_device = arguments.device is None
    return search.show(lambda: resume(run, request, running, keep_device=keep_device), arguments)


def _from_command(run: Run, folder: str) -> Request:
    """The first release stored no plan, only its command line."""
    program, *words = shlex.split(run.record.command or "")
    if program == "python" and run.record.dataset:
        first = paper_command.parse(load_dataset(run.record.dataset.name), words[1:])
    else:
        parser = Parser("deepxplore")
        run_command.add_to(parser.add_subparsers(required=True))
        first = parser.parse_args(words)
    plan = search.plan_of(first).to_json()
    return Request(folder, plan, first.device or "auto", first.workers, bool(first.ray_address))
