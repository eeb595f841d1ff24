"""From the flags of a command to a request, and from its run to the console."""

import sys
from argparse import Namespace
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from ..api.run import Run
from ..api.session import carry_out
from ..constraints import CONSTRAINTS
from ..core.devices import hide_gpus
from ..core.parts import setting_names
from ..criteria import CRITERIA
from ..methods import METHODS
from ..questions import Question
from ..report.console import console_text
from ..resolve import running
from ..resolve.parts import offered
from ..spec import Request
from .output import give


def given(options: Namespace, names: Collection[str]) -> dict[str, Any]:
    flags = vars(options).items()
    return {name: value for name, value in flags if name in names and value not in (None, [])}


def request_of(options: Namespace, question: Question | None = None) -> Request:
    flags = given(options, vars(options))
    if flags.get("oracle") == "disagreement":
        del flags["oracle"]
    if "rules" in flags:
        flags.setdefault("constraint", "features")
    settings = given(options, offered(METHODS) | offered(CONSTRAINTS) | offered(CRITERIA))
    for name in setting_names(question) if question else ():
        settings.pop(name, None)
    return running.request_of(flags, settings=settings)


def running_of(options: Namespace) -> running.Running:
    if options.device == "cpu":
        hide_gpus()
    more = {"progress": True, "origin": {"command": options.command_line}}
    return running.Running.of(vars(options) | more)


def chatter_aside(options: Namespace) -> AbstractContextManager[Any]:
    """What Ray or a model prints must not end up in the JSON."""
    return redirect_stdout(sys.stderr if options.json else sys.stdout)


def search(
    options: Namespace, question: Question | None = None, remark: Callable[[Run], str] | None = None
) -> int:
    request = request_of(options, question)
    if getattr(options, "fail_on_regression", False):
        request.check_comparable()
    with chatter_aside(options):
        run = carry_out(request, question, running_of(options))
    return show(run, options, remark(run) if remark else "")


def show(run: Run, options: Namespace, remark: str = "") -> int:
    """Returns the exit status."""
    passed = run.question.passed(run)
    if getattr(options, "fail_on_findings", False):
        passed = passed and run.all_clear
    if getattr(options, "fail_on_regression", False):
        passed = passed and run.no_regression
    if options.json:
        give(options, "", run.question.to_dict(run) | {"passed": passed}, run)
    else:
        give(options, console_text(run, run.answer, remark), None, run)
    return int(not passed)
