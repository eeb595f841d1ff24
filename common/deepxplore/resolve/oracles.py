"""The oracle that follows from what the models give, and from what the user says of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.parts import has_defaults, rebuild, setting_names
from ..models.base import Model
from ..models.outputs import OUTPUTS, Head
from ..oracles import ORACLES, Detection, Oracle, PerOutput
from ..readers.seeds import Seeds
from ..spec import Request
from .labels import Written
from .outputs import OutputSample

Tolerances = float | Mapping[str, float] | None


def compared_heads(models: Sequence[Model]) -> Sequence[Head]:
    """Those of the first model that names its outputs, since a tuple has only positions."""
    named = (m for m in models if not all(head.name.isdigit() for head in m.spec.heads))
    return next(named, models[0]).spec.heads


def complete_oracle(
    given: Oracle | None,
    models: Sequence[Model],
    seeds: Seeds,
    tolerance: Tolerances,
    notes: list[str],
) -> Oracle:
    """The given oracle, with a default for each output that it leaves open.

    What it has to guess is added to `notes`.
    """
    heads = compared_heads(models)
    chosen = given.by_output() if given else {}
    if given and chosen is None:
        chosen = dict.fromkeys((head.name for head in heads), given)
    oracles = dict(chosen or {})
    tolerances = _tolerances(tolerance, models[0].name, heads, oracles)
    for at, head in enumerate(heads):
        if head.name in oracles:
            continue
        _refuse_doubt(models, at)
        kind, value = _default_kind(head), tolerances.get(head.name)
        if value is None and all(model.spec.heads[at].kind == "exact" for model in models):
            value = 0.5
        if value is None and not has_defaults(kind):
            value = _half_deviation(models, seeds, at)
            what, option = (f"Values of output {head.name!r}", f" {head.name}=T")
            what, option = (what, option) if len(heads) > 1 else ("Outputs", "")
            notes.append(
                f"{what} more than {value:g} apart count as a disagreement (half their standard "
                f"deviation over a sample of the seeds). Set your own with --tolerance{option}."
            )
        oracles[head.name] = kind() if value is None else kind(tolerance=value)
    if given and given.by_output() is None:
        return given.for_outputs(heads)
    whole = PerOutput(oracles) if len(oracles) > 1 else oracles[heads[0].name]
    return whole.for_outputs(heads)


def with_min_score(oracle: Oracle, min_score: float | None) -> Oracle:
    if min_score is None:
        return oracle
    if not isinstance(oracle, Detection):
        raise InputError("--min-score is for detectors. Leave it out, or pass --output detection.")
    return replace(oracle, min_score=min_score)


def implied_task(
    request: Request, oracle: Oracle | None, labels: Written | None, output: OutputSample
) -> str | None:
    """What the request says of an output, short of naming its kind."""
    one_number, tolerance = math.prod(output.shape) == 1, request.tolerance
    if oracle and (by_output := oracle.by_output()) is not None:
        oracle = by_output.get(output.name)
    if oracle:
        return oracle.task
    if labels:
        return "regression" if one_number and labels.are_values else "classes"
    if request.class_names is not None:
        return "classes"
    has_tolerance = output.name in tolerance if isinstance(tolerance, Mapping) else tolerance
    return "regression" if one_number and has_tolerance else None


def recorded_oracle(
    record: Mapping[str, Any], given: Oracle | Mapping[str, Oracle] | None
) -> Oracle | None:
    """A run's oracle, with what is given in its place. None if a user's own class is missing."""
    given = PerOutput(given) if isinstance(given, Mapping) else given
    if given is None:
        return rebuild(record, ORACLES)
    if (chosen := given.by_output()) is None:
        return given
    if "oracles" not in record and len(chosen) == 1:
        return next(iter(chosen.values()))
    recorded = {name: rebuild(part, ORACLES) for name, part in record.get("oracles", {}).items()}
    oracles = recorded | dict(chosen)
    return PerOutput(oracles) if all(oracles.values()) else None


def _default_kind(head: Head) -> Any:
    return next(kind for kind in ORACLES.values() if kind.task == head.task)


def _tolerances(
    tolerance: Tolerances, model: str, heads: Sequence[Head], chosen: Mapping[str, Oracle]
) -> Mapping[str, float]:
    """By output name. A bare number is for the one output that takes a tolerance."""
    by_name = {head.name: head for head in heads}
    takers = [h.name for h in heads if "tolerance" in setting_names(_default_kind(h))]
    if tolerance is None or isinstance(tolerance, Mapping):
        tolerances = {str(name): value for name, value in (tolerance or {}).items()}
    elif len(open_takers := [name for name in takers if name not in chosen]) > 1:
        raise InputError(
            "Several outputs take a tolerance. Say which is meant, as in --tolerance "
            f"{','.join(f'{name}=T' for name in open_takers)} (a dict in Python)."
        )
    else:
        tolerances = {(open_takers or takers or [heads[0].name])[0]: tolerance}
    for name in (name for name in (*chosen, *tolerances) if name not in by_name):
        has = f"They are {', '.join(map(repr, by_name))}."
        has = has if any(by_name) else "There is one, without a name, so leave the name out."
        raise InputError(f"None of the outputs that are compared is called {name!r}. {has}")
    for name in tolerances:
        if name in chosen:
            raise InputError("A tolerance does not go with an oracle of your choice. Drop one.")
        if name not in takers:
            which = f"output {name!r} of model" if len(heads) > 1 else "model"
            raise InputError(
                f"A tolerance is for regression, embeddings and segmentation, but {which} {model} "
                f"seems to give {OUTPUTS[by_name[name].kind]}. Drop it, or say what it gives with "
                "--output."
            )
    return tolerances


def _half_deviation(models: Sequence[Model], seeds: Seeds, at: int) -> float:
    heads, sample = models[0].spec.heads, seeds.spread(128)
    start = sum(head.width for head in heads[:at])
    columns = np.arange(start, start + heads[at].width)
    # In pieces, since the other outputs may be large.
    pieces = [sample[first : first + 16] for first in range(0, len(sample), 16)]
    scores = np.stack([np.concatenate([m.scores(p)[:, columns] for p in pieces]) for m in models])
    scores = scores[:, np.isfinite(scores).all(axis=(0, 2))]
    spread = float(scores.std(axis=1).max()) if scores.size else 0.0
    return float(f"{spread / 2:.2g}") or 1.0


def _refuse_doubt(models: Sequence[Model], at: int) -> None:
    if models[0].spec.heads[at].doubt:
        head, several = models[0].spec.heads[at], len(models[0].spec.heads) > 1
        which, how = (f"output {head.name!r}", " NAME=KIND,...") if several else ("output", "")
        raise InputError(
            f"What the {which} of model {models[0].name} means is unclear: {head.doubt}. "
            f"Say it with --output{how} (output= in Python): logits, multilabel-logits, "
            "regression, embedding or segmentation."
        )
