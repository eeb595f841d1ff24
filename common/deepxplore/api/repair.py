"""`repair`: quantise a model again, so that its copy agrees with it."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.ledger import Ledger
from ..questions.check import CheckQuestion
from ..questions.check.cost import USUAL_AGREEMENT
from ..repairing.files import check_destination
from ..repairing.mending import mend
from ..repairing.record import Repair
from ..repairing.scoring import split_seeds
from ..repairing.workshop import Workshop, quantiser_for
from ..resolve.examination import UnrepeatableError
from ..resolve.run import resolve
from ..resolve.running import Running, request_of
from ..spec import Request
from .run import Run
from .session import run_search

_SEEDS_CHECKED = 32


def repair(
    source: Any,
    copy: str | Path,
    seeds: Any,
    to: str | Path,
    *,
    min_agreement: float | None = None,
    preprocess: Any = None,
    output: Any = None,
    tolerance: Any = None,
    max_seeds: int | None = None,
    input_size: int | Sequence[int] | None = None,
    resize: str | None = None,
    layout: str | Sequence[str] | None = None,
    pictures: bool | None = None,
    header_rows: int | None = None,
    dates: str | None = None,
    seed: int = 0,
    allow_code: bool = False,
    device: str = "auto",
) -> Repair:
    """Write the cheapest quantised copy that agrees with the source. No labels are needed.

    `check` and `explore` describe most arguments.

    Args:
        source: A float32 ONNX file for an ONNX copy; a Keras model or SavedModel for a TFLite one.
        to: A new file. Its calibration inputs are saved beside it.
        min_agreement: The share of the answers, or of the signal, to keep. The default is 0.95.
        max_seeds: Use this many, half to tune on and half to measure on. The default is 1,000.
    """
    arguments = dict(locals())
    request = request_of(arguments, models=[source, copy])
    return carry_out_repair(request, Path(to), min_agreement, Running.of(arguments))


def carry_out_repair(
    request: Request, to: Path, min_agreement: float | None, running: Running
) -> Repair:
    check_destination(request.models[1], to := to.expanduser())
    least = USUAL_AGREEMENT if min_agreement is None else min_agreement
    try:
        setup = resolve(request, CheckQuestion(least), running)
    except UnrepeatableError as error:
        if error.position == 0:
            raise
        return Repair(outcome="broken", min_agreement=least, cause=str(error))
    if setup.schedule.seeds.space.kind == "photo":
        raise InputError("`repair` does not take detectors. Quantise again, and use `check`.")
    quantiser = quantiser_for(*(model.loaded for model in setup.problem.models))
    seeds = split_seeds(setup, request.max_seeds)
    with tempfile.TemporaryDirectory(prefix="deepxplore-") as scratch:
        workshop = Workshop(setup, quantiser, Path(scratch), running.hardware.local_device)
        running = replace(running, out=Path(scratch, "check"))
        # Only faults are looked for. Weighing and ranking the old copy's rounding would be wasted.
        question = CheckQuestion(0, _SEEDS_CHECKED)
        check = Run(run_search(setup, question, running, None, Ledger({}))).check
        assert check
        return mend(setup, check, workshop, seeds, least, to)
