"""Finishes an incomplete run from the plan in its folder."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cluster.hardware import Hardware
from ..core.errors import InputError, log, reading
from ..models.loading import names_code
from ..resolve.running import Running
from ..runs import layout
from ..runs.moving import relocated
from ..spec import Request
from .run import Run
from .session import carry_out


def _moved(run: Run, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _moved(run, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_moved(run, item) for item in value]
    return relocated(run, value) if isinstance(value, str) else value


def resume(run: Run, running: Running, *, keep_device: bool) -> Run:
    """The folder has no say in whether code runs, or in where to connect."""
    if run.complete:
        if not (run.folder / layout.REPORT).exists():
            run.write_report()
        return run
    run.check_resumable()
    request = run.record.request
    if not request or not request.plan:
        raise InputError(
            f"{run.folder} was started on objects in memory. Repeat that call to dx.explore, with "
            "out= this folder and resume=True; or start a check or fairness test again."
        )
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        plan = Request(**{name: _moved(run, item) for name, item in request.plan.items()})
        hardware, folder = running.hardware, relocated(run, request.folder)
        if (code := [*filter(names_code, plan.models)]) and not running.allow_code:
            raise InputError(
                f"{run.folder} runs the Python code {code[0]}. If you trust it, pass --allow-code."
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
        return carry_out(plan, run.question, again)
