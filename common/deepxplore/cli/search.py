"""From the flags of `run` and `gen_diff.py` to a plan, and from the run to the console."""

import sys
from argparse import Namespace
from collections.abc import Callable, Collection
from contextlib import redirect_stdout
from typing import Any

import msgspec

from ..api.parts import offered
from ..api.plan import Plan, Running
from ..api.run import Run
from ..api.session import carry_out
from ..cluster.hardware import Hardware
from ..constraints import CONSTRAINTS
from ..core.devices import hide_gpus
from ..core.parts import setting_names
from ..criteria import CRITERIA
from ..methods import METHODS
from .output import give


def given(options: Namespace, names: Collection[str]) -> dict[str, Any]:
    return {
        name: own for name, own in vars(options).items() if name in names and own not in (None, [])
    }


def plan_of(options: Namespace) -> Plan:
    fields = given(options, setting_names(Plan))
    if fields.get("oracle") == "disagreement":
        del fields["oracle"]
    if getattr(options, "rules", None):
        fields.setdefault("constraint", "features")
    settings = given(options, offered(METHODS) | offered(CONSTRAINTS) | offered(CRITERIA))
    return Plan(**fields, settings=settings)


def running_of(options: Namespace) -> Running:
    if options.device == "cpu":
        hide_gpus()
    return Running(
        **given(options, ("out", "allow_code", "time_limit")),
        progress=True,
        origin={"command": options.command_line},
        hardware=Hardware(**given(options, setting_names(Hardware))),
    )


def search(options: Namespace, remark: Callable[[Run], str] | None = None) -> int:
    plan = plan_of(options)
    if options.fail_on_regression:
        plan.check_comparable()
    return show(lambda: carry_out(plan, running_of(options)), options, remark)


def show(
    finish: Callable[[], Run], options: Namespace, remark: Callable[[Run], str] | None = None
) -> int:
    from ..report.console import console_text

    # What Ray or a model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        run = finish()
    if options.json:
        give(options, "", _as_data(run), run)
    else:
        give(options, console_text(run, remark(run) if remark else ""), None, run)
    return exit_status(run, options)


def _as_data(run: Run) -> dict[str, Any]:
    from ..report.summary import summarise

    summary = summarise(run)
    keys = ("complete", "counts", "seconds", "coverage", "data", "real_rows", "segments")
    data = {"run": str(run.folder), **{key: run.info[key] for key in keys if key in run.info}}
    data |= {key: getattr(summary, key) for key in ("dissenters", "outside_data", "warnings")}
    if answer := run.robustness:
        data |= msgspec.to_builtins({"robustness": answer, "regressions": answer.regressions})
    return data


def exit_status(run: Run, options: Namespace) -> int:
    return int(
        not run.counts["seeds"]
        or (options.fail_on_findings and not run.all_clear)
        or (options.fail_on_regression and not run.no_regression)
    )
