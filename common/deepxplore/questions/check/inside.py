"""What the inner tensors add to the evidence, as far as the two models show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...core.arrays import Array, flat
from ...core.errors import brief
from ...models.adapters.inspection import PRECISIONS, Inspector
from ...models.base import Model
from .causes import Rounding, blame, rank_rounding
from .layers import Dissection, Fault, Layer
from .outputs import raw_outputs

_TWINS = 2


@dataclass(frozen=True)
class Inside:
    """`Evidence` describes these. Without `layers`, `note` says why there are none."""

    precision: str | None
    layers: list[Layer] = field(default_factory=list)
    fault: Fault | None = None
    output_excess: float | None = None
    note: str = ""
    last_layer: str | None = None
    dynamic: bool = False
    rounding: Callable[[], Rounding] | None = None
    """Ranks the layers by what their rounding costs, which takes a pass for each."""
    dissection: Dissection | None = None


def look_inside(models: Sequence[Model], seeds: Array, *, same_kind: bool) -> Inside:
    """`Dissection` describes the arguments."""
    precision, dynamic = None, False
    try:
        source, copy = inspectors = [model.inspection.open() for model in models]
        dynamic = any(side.dynamic for side in inspectors if side)
        known = [side.precision for side in inspectors if side]
        precision = max(known, key=PRECISIONS.index) if copy or set(known) - {"float32"} else None
        if (
            source
            and copy
            and source.precision != "int8"
            and (copy.precision != "int8" or copy.can_jitter)
        ):
            arrange = [model.inspection.arrange for model in models]
            dissection = Dissection(arrange, [source, copy], seeds, same_kind)
            if dissection.reaches_the_outputs:
                return replace(dissect(dissection, precision, seeds), dynamic=dynamic)
            why = "the inner tensors of the copy cannot be matched to the source's"
        elif hidden := [
            m.name for m, inspector in zip(models, inspectors, strict=True) if not inspector
        ]:
            why = f"{' and '.join(hidden)} show{'s' * (len(hidden) == 1)} no inner tensors"
        else:
            why = "the rounding inside these models cannot be told from their faults"
        excess = _output_excess(models, inspectors, seeds[:8], precision) if same_kind else None
    except Exception as error:  # Whatever a runtime makes of a graph with its tensors exposed.
        why, excess = f"the inner tensors cannot be read ({brief(error)})", None
    return Inside(
        precision,
        output_excess=excess,
        dynamic=dynamic,
        note=f"Judged on the outputs alone: {why}.",
    )


def dissect(dissection: Dissection, precision: str | None, seeds: Array) -> Inside:
    errors, note = dissection.measure_seeds(seeds), ""
    layers, faults = dissection.layers(errors), dissection.faults(errors, dormant=False)
    fault = blame(dissection, faults, seeds) if faults else None
    if unjudged := int((~errors.judged.any(axis=0)).sum()):
        note = f"{unjudged} of {len(layers)} layers were not judged: the copy clips their inputs."
    rounding, last = partial(rank_rounding, dissection, errors, seeds), dissection.last_layer
    return Inside(precision, layers, fault, None, note, last, False, rounding, dissection)


def with_probes(inside: Inside, inputs: Array, is_probe: Array, is_natural: Array) -> Inside:
    """Pushed inputs are left out for a quantised copy, since even a sound one clips those."""
    if not (dissection := inside.dissection):
        return inside
    rows = np.flatnonzero(is_probe & is_natural if dissection.meter.copy.grids else is_probe)
    try:
        woken = dissection.measure(inputs[rows]) if len(rows) else None
        if woken and (faults := dissection.faults(woken, dormant=True)):
            fault = blame(dissection, faults, inputs[rows])
            layers = dissection.layers(woken[np.array(fault.rows[:1])])
            fault = replace(fault, rows=rows[fault.rows].tolist())
            return replace(inside, layers=layers, fault=fault)
    except Exception as error:  # As in `look_inside`.
        why = f"the inner tensors cannot be read ({brief(error)})"
        note = f"Judged on the outputs alone: {why}."
        return Inside(inside.precision, note=note, dynamic=inside.dynamic)
    return inside


def _output_excess(
    models: Sequence[Model],
    inspectors: Sequence[Inspector | None],
    seeds: Array,
    precision: str | None,
) -> float | None:
    """The outputs' error, as a multiple of how far jittered weights move them."""
    at = next(
        (at for at in (1, 0) if (side := inspectors[at]) and side.precision == precision), None
    )
    if (
        at is None
        or precision == "float32"
        or not (inspector := inspectors[at])
        or not inspector.can_jitter
    ):
        return None
    batch, expected = models[at].inspection.arrange(seeds), raw_outputs(models[1 - at], seeds)
    outputs = inspector.counted_run(batch, inspector.outputs)
    for name in (name for name, tensor in outputs.items() if flat(tensor).shape == expected.shape):
        rng = np.random.default_rng(0)
        twins = [inspector.jittered(rng).counted_run(batch, [name])[name] for _ in range(_TWINS)]
        noise = np.mean(np.square(np.array(twins) - outputs[name])) / 2
        step = inspector.grids[name].step if name in inspector.grids else 0
        floor = step**2 / 12 + 1e-7 * np.mean(np.square(expected))
        return float(np.sqrt(np.mean(np.square(flat(outputs[name]) - expected)) / (noise + floor)))
    return None
