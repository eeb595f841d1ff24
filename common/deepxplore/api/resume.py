"""Finishes an incomplete run from the plan in its folder."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cluster.hardware import Hardware
from ..core.errors import InputError, log, reading
from ..models.loading import names_code
from ..report import ensure_report
from ..runs import layout
from ..runs.moving import relocated
from ..runs.records import Request
from .plan import Plan, Running
from .run import Run
from .session import carry_out


def _moved(run: Run, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _moved(run, own) for name, own in value.items()}
    if isinstance(value, list):
        return [_moved(run, own) for own in value]
    return relocated(run, value) if isinstance(value, str) else value


def resume(run: Run, request: Request | None, running: Running, *, keep_device: bool) -> Run:
    """The folder has no say in whether code runs, or in where to connect."""
    if run.complete:
        ensure_report(run)
        return run
    if not request or not request.plan:
        raise InputError(
            f"{run.folder} was started from Python. Repeat that call to dx.explore, with "
            "out= this folder and resume=True."
        )
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        plan = Plan(**{name: _moved(run, own) for name, own in request.plan.items()})
        hardware, folder = running.hardware, relocated(run, request.folder)
        for source in () if running.allow_code else filter(names_code, plan.models):
            raise InputError(
                f"{run.folder} runs the Python code {source}. If you trust it, pass --allow-code."
            )
    if not request.on_cluster:
        device = request.device if keep_device else hardware.device
        hardware = Hardware(device, hardware.workers or request.workers, hardware.ray_address)
    elif not hardware.ray_address:
        log.warning("This run began on a cluster. Pass --ray-address to go on with one.")
    origin = {"command": run.record.command}
    again = replace(
        running, out=run.folder.resolve(), resume=True, origin=origin, hardware=hardware
    )
    with contextlib.chdir(folder if Path(folder).is_dir() else "."):
        return carry_out(plan, again)
