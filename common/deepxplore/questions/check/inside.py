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


def look_inside(
    models: Sequence[Model], inputs: Array, is_seed: Array, is_natural: Array, *, same_kind: bool
) -> Inside:
    """`inputs` are seeds, and then probes. `Dissection` describes the other arguments."""
    precision, seeds, dynamic = None, inputs[is_seed], False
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
            dissection = Dissection(models, [source, copy], seeds, same_kind)
            if dissection.reaches_the_outputs:
                natural = is_natural if copy.grids else None
                return replace(
                    _dissect(dissection, precision, inputs, is_seed, natural), dynamic=dynamic
                )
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


def _dissect(
    dissection: Dissection,
    precision: str | None,
    inputs: Array,
    is_seed: Array,
    natural: Array | None,
) -> Inside:
    """Pushed inputs are left out for a quantised copy, since even a sound one clips those."""
    errors = dissection.measure(inputs[is_seed])
    layers, faults = dissection.layers(errors), dissection.faults(errors, dormant=False)
    fault = blame(dissection, faults, inputs) if faults else None
    probes = np.flatnonzero(~is_seed if natural is None else ~is_seed & natural)
    if fault is None and len(probes):
        woken = dissection.measure(inputs[probes])
        if faults := dissection.faults(woken, dormant=True):
            fault = blame(dissection, faults, inputs[probes])
            layers = dissection.layers(woken[np.array(fault.rows[:1])])
            fault = replace(fault, rows=probes[fault.rows].tolist())
    note = ""
    if unjudged := int((~errors.judged.any(axis=0)).sum()):
        note = f"{unjudged} of {len(layers)} layers were not judged: the copy clips their inputs."
    rounding = partial(rank_rounding, dissection, errors, inputs[is_seed])
    return Inside(precision, layers, fault, None, note, dissection.last_layer, rounding=rounding)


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
    outputs = inspector.run(batch, inspector.outputs)
    for name in (name for name, tensor in outputs.items() if flat(tensor).shape == expected.shape):
        rng = np.random.default_rng(0)
        twins = [inspector.jittered(rng).run(batch, [name])[name] for _ in range(_TWINS)]
        noise = np.mean(np.square(np.array(twins) - outputs[name])) / 2
        step = inspector.grids[name].step if name in inspector.grids else 0
        floor = step**2 / 12 + 1e-7 * np.mean(np.square(expected))
        return float(np.sqrt(np.mean(np.square(flat(outputs[name]) - expected)) / (noise + floor)))
    return None
