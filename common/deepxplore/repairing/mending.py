"""Decides whether a copy can and need be repaired, and measures and writes what is found."""

import re
import statistics
import time
from dataclasses import replace
from pathlib import Path

from ..core.arrays import Array
from ..core.errors import InputError
from ..models.adapters.quantiser import STATIC
from ..models.adapters.tflite.adapter import TFLite
from ..models.base import Model
from ..questions.check.cost import weigh_cost
from ..questions.check.inside import look_inside
from ..questions.check.record import CheckRecord
from ..questions.check.suspects import explain
from ..questions.check.verdict import BROKEN
from ..spec import Setup
from .files import calibration_beside, write_all
from .record import Figures, Repair
from .scoring import Score, Scorer
from .search import Search
from .workshop import Workshop, file_size

# The faults that come from a number format's range, and so from the quantiser's settings.
_OF_RANGE = re.compile("calibration range is too narrow|was calibrated on|values overflow")
_TIMED_CALLS, _DISSECTED_SEEDS = 30, 16


def mend(
    setup: Setup,
    check: CheckRecord,
    workshop: Workshop,
    seeds: tuple[Array, Array],
    least: float,
    to: Path,
) -> Repair:
    """`check` has looked for faults, but has not weighed what rounding costs."""
    (tuning, held_out), (source, copy) = seeds, setup.problem.models
    score = Scorer(setup, held_out)
    before = score(copy)
    result = Repair(
        outcome="short",
        min_agreement=least,
        before=_figures(copy, before, held_out),
        unrounded=_figures(workshop.unrounded, score(workshop.unrounded), held_out),
        seeds=len(held_out),
    )
    if check.passed and _judged(result, before) and _judged(result, Scorer(setup, tuning)(copy)):
        write_all({to: workshop.quantiser.unchanged()})
        return replace(result, outcome="unchanged", after=result.before, file=str(to))
    if check.verdict == BROKEN:
        fault = _fault(check, [workshop.unrounded, copy], tuning)
    else:
        every = setup.schedule.seeds
        fault = explain(source, copy, every.space, every.spread(32), setup.class_names)
    if fault and not _OF_RANGE.search(fault):
        cause = f"{fault} Correct the conversion; `deepxplore check` shows more."
        return replace(result, outcome="broken", cause=cause)
    if not workshop.quantiser.families:
        raise InputError(
            f"{copy.name} is in float32, so it has no rounding to repair. Run `deepxplore check` "
            "to see how it differs."
        )

    search = Search(setup, workshop, tuning, least)
    trial, notes = search.run(), search.failures
    if fault:
        notes.insert(0, f"The old copy's ranges did not fit. {fault}")
    if trial is None:
        return replace(result, cause="No recipe gave a small file that runs.", notes=notes)
    repaired = workshop.open(trial.path)
    after = score(repaired)
    result = _judged(replace(result, notes=notes), after)
    if not (result or fault) and after.error >= before.error:
        return replace(result, outcome="short", cause="None is better than the copy.")

    contents, calibration = {to: trial.path.read_bytes()}, calibration_beside(to)
    if trial.recipe.kind == STATIC:
        contents[calibration] = search.calibration.read_bytes()
        notes.append(f"{calibration} holds the preprocessed seeds that calibrated it.")
    if (old := _interface(copy)) != (new := _interface(repaired)):
        notes.append(f"Its callers must change: it has {new}, where the copy has {old}.")
    figures = _figures(repaired, after, held_out)
    write_all(contents)
    return replace(
        result,
        after=figures,
        file=str(to),
        calibration=str(calibration) if calibration in contents else None,
        recipe=str(trial.recipe),
        in_float=trial.recipe.in_float,
        settings=workshop.quantiser.script(trial.recipe, to, calibration),
    )


def _fault(check: CheckRecord, models: list[Model], seeds: Array) -> str | None:
    """A SavedModel shows `check` no layers, but its float32 conversion does."""
    layer, cause = check.layer, check.cause or ""
    is_unplaced = not check.layers and cause.startswith("Its outputs are off")
    if is_unplaced and (
        fault := look_inside(models, seeds[:_DISSECTED_SEEDS], same_kind=True).fault
    ):
        layer, cause = fault.layer, f"There {fault.cause}."
    return f"It departs from its source at {layer}. {cause}" if layer else cause


def _judged(result: Repair, after: Score) -> Repair:
    """By the rule of `check`."""
    cost = weigh_cost(after.seeds, after.signal_lost, result.min_agreement)
    if cost.too_high is False:
        return replace(result, outcome="repaired")
    if cost.too_high is None and after.agreement >= result.min_agreement:
        cause = f"That takes about {2 * cost.seeds_needed:,} seeds, of which half are measured on."
        return replace(result, outcome="unproven", cause=cause)
    cause = "Give more seeds, accept less with --min-agreement, or keep the float32 model."
    return replace(result, cause=cause)


def _figures(model: Model, score: Score, inputs: Array) -> Figures:
    """The latency leaves out the preprocessing."""
    batch, seconds = model.inspection.arrange(inputs[:1]), []
    for _ in range(_TIMED_CALLS):
        began = time.perf_counter()
        model.loaded.adapter.run(batch)
        seconds.append(time.perf_counter() - began)
    latency = 1000 * statistics.median(seconds)
    return Figures(score.agreement, score.signal_lost, file_size(model), latency)


def _interface(model: Model) -> str:
    """What a caller must know of a file. TFLite's single input is fed by its place."""
    adapter = model.loaded.adapter
    if not isinstance(adapter, TFLite):
        return "inputs " + ", ".join(f"{name} ({x.dtype})" for name, x in adapter.inputs.items())
    inputs, outputs = (
        ", ".join(sorted({details["dtype"].__name__ for details in tensors.values()}))
        for tensors in (adapter.session.inputs, adapter.session.outputs)
    )
    return f"{inputs} inputs and {outputs} outputs"
