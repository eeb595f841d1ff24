"""Pairs the outputs of several models, and reconciles what each of them seems to mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array, flat, sigmoid
from ..core.errors import InputError
from ..models.outputs import OUTPUTS, Head, task_of
from .outputs import Meaning, OutputSample

Outputs = Sequence[OutputSample]
_KINDS = {"classes": "logits", "multilabel": "multilabel-logits"}


def _sides(output: OutputSample) -> list[int]:
    """Its shape, whatever the layout."""
    return sorted(side for side in output.shape if side > 1)


def pair_outputs(models: Sequence[Outputs], notes: list[str]) -> list[Outputs]:
    """The outputs that all models have, in one order: by name, or else by shape and values."""
    if all(len(outputs) == 1 for outputs in models):
        return [*models]
    fewest = min(models, key=len)
    partners = [_partners(outputs, fewest) for outputs in models]
    shared = [one.name for one in fewest if all(one.name in found for found in partners)]
    paired: list[Outputs] = [[found[name] for name in shared] for found in partners]
    for outputs, kept in zip(models, paired, strict=True):
        if not kept:
            listed = "; ".join(
                f"{side[0].model} has " + ", ".join(f"{one.name!r} {one.shape}" for one in side)
                for side in models
            )
            raise InputError(
                f"The models' outputs cannot be paired: {listed}. Give them the same names, or "
                "choose with --output NAME=KIND."
            )
        names = [output.name for output in kept]
        if len(kept) < len(outputs) or names != shared:
            listed = ", ".join(names)
            notes.append(f"The outputs of model {outputs[0].model} that are compared: {listed}.")
    return paired


def _partners(outputs: Outputs, wanted: Outputs) -> dict[str, OutputSample]:
    """A model's output for each wanted one that it has, by the wanted one's name."""
    named = {output.name: output for output in outputs}
    found = {one.name: named[one.name] for one in wanted if one.name in named}
    if any(
        one.name.isdigit() and _sides(found.get(one.name, one)) != _sides(one) for one in wanted
    ):
        found = {}  # Tuples in another order.
    groups: dict[Any, tuple[list[OutputSample], list[OutputSample]]] = {}
    for side, left in enumerate((wanted, outputs)):
        for one in (one for one in left if one.name not in found):
            groups.setdefault((*_sides(one), one.discrete), ([], []))[side].append(one)
    for theirs, ours in groups.values():
        if theirs and ours:
            found |= _by_values(ours, theirs)
    return found


def _by_values(outputs: Outputs, wanted: Outputs) -> dict[str, OutputSample]:
    """Outputs of one shape. Values decide if they are clearly nearest, and else the order does."""
    from scipy.optimize import linear_sum_assignment

    def distance(first: Array, second: Array) -> float:
        if first.size != second.size:
            return 1.0
        first, second = np.nan_to_num([first.ravel(), second.ravel()], posinf=0, neginf=0)
        return float(np.abs(first - second).sum() / (np.abs([first, second]).sum() or 1))

    distances = np.array([[distance(one.values, out.values) for out in outputs] for one in wanted])
    rows, columns = linear_sum_assignment(distances)
    ranked = np.sort(np.pad(distances, ((0, 0), (0, 1)), constant_values=np.inf), axis=1)[rows]
    clear = (distances[rows, columns] == ranked[:, 0]) & (2 * ranked[:, 0] < ranked[:, 1])
    if clear.all() or (len(outputs) == len(wanted) and (rows == columns).all()):
        return {wanted[row].name: outputs[at] for row, at in zip(rows, columns, strict=True)}
    ours, theirs = (", ".join(repr(one.name) for one in side) for side in (outputs, wanted))
    raise InputError(
        f"Model {outputs[0].model} has the outputs {ours}, and neither shapes nor values tell "
        f"which is {theirs} of {wanted[0].model}. Give them the same names, or choose with "
        "--output NAME=KIND."
    )


def reconcile(
    outputs: Outputs, meanings: Sequence[Meaning], known: str | None, task: str | None
) -> list[Meaning]:
    """One output of each model. They serve one task, so a guess gives way to what is surer.

    Args:
        known: The kind that such models are known to give. It overrules every guess.
        task: What the request implies of the task. It settles only what is in doubt.
    """
    pairs = [*zip(outputs, meanings, strict=True)]
    ranks = [_certainty(output, meaning) for output, meaning in pairs]
    surest = meanings[ranks.index(top := max(ranks))]
    if known or (known := _value_or_logit(outputs, meanings)):
        surest, top = Meaning(known), 3.5
    elif top <= 1:
        doubt = surest.doubt or hidden_by_logits(outputs, meanings)
        if doubt and not task:
            return [meaning._replace(doubt=doubt) for meaning in meanings]
        if doubt and task:
            surest = Meaning(_KINDS.get(task, task))
        top = 1.5
    reconciled = []
    for rank, (output, meaning) in zip(ranks, pairs, strict=True):
        if rank < top and rank < 4 and task_of(meaning.kind) != task_of(surest.kind):
            meaning = Meaning(output.as_kind(surest.kind))
        reconciled.append(meaning._replace(doubt=""))
    return reconciled


def _certainty(output: OutputSample, meaning: Meaning) -> float:
    if meaning.source != "tested":
        return 4 if meaning.source == "given" else 3
    if len(np.unique(output.finite)) < 2:
        return 0  # A dead copy tells nothing of the task.
    if meaning.doubt or meaning.kind == "logits":
        return 1
    # A copy that shows only values does what its source does, whose last activation is in view.
    return 2.5 if output.activation and meaning.kind in ("regression", "embedding") else 2


def _value_or_logit(outputs: Outputs, meanings: Sequence[Meaning]) -> str | None:
    """A value against a probability: is it the same number, or its logit?"""
    pairs = zip(outputs, meanings, strict=True)
    by_kind = {meaning.kind: output.values.ravel() for output, meaning in pairs}
    if by_kind.keys() != {"regression", "sigmoid"} or any(_sides(one) for one in outputs):
        return None
    values, probability = by_kind["regression"], by_kind["sigmoid"]
    if values.shape != probability.shape:
        return None
    if np.abs(sigmoid(values) - probability).mean() < 0.02:
        return "sigmoid"
    return "regression" if np.abs(values - probability).mean() < 0.05 else None


def hidden_by_logits(outputs: Outputs, meanings: Sequence[Meaning]) -> str:
    """Why a guess at logits is unsafe: it would hide how the models differ on the sample."""
    rows = [flat(output.values) for output in outputs]
    if (
        any(meaning[:2] != ("logits", "tested") for meaning in meanings)
        or len({r.shape for r in rows}) > 1
    ):
        return ""
    values = np.stack(rows)
    change, tops = values - values[0], values.argmax(axis=2)
    if np.abs(change).max() <= values[0].std(axis=0).max() / 2:
        return ""
    if np.ptp(change, axis=2).max() < np.abs(change).max() / 10:
        return "the models differ by an offset, which matters for values and not for logits"
    if values.shape[1] >= 16 and np.ptp(tops) == 0 and ((values > 0) != (values[0] > 0)).any():
        return "the same column is the largest for every seed, and the models differ in the others"
    return ""


def comparable_heads(outputs: Outputs, heads: list[Head]) -> list[Head]:
    """An image that one model gives with its channels first, and another last, is moved."""
    last = [output.shape for output in outputs if not output.channels_first]
    for at, (output, head) in enumerate(zip(outputs, heads, strict=True)):
        if output.channels_first and (*head.shape[1:], head.shape[0]) in last:
            heads[at] = replace(head, channels_first=len(head.shape) == 3)
    for output, head in zip(outputs, heads, strict=True):
        _check_comparable(outputs[0].model, heads[0], output.model, head)
    return heads


def _check_comparable(first: str, ours: Head, second: str, theirs: Head) -> None:
    if ours.task != theirs.task:
        raise InputError(
            f"Model {first} seems to give {OUTPUTS[ours.kind]}, but model {second} "
            f"{OUTPUTS[theirs.kind]}. Say what each gives with --output."
        )
    sides = [[side for side in head.score_shape if side > 1] for head in (ours, theirs)]
    if ours.width != theirs.width or (min(map(len, sides)) > 1 and sides[0] != sides[1]):
        raise InputError(
            f"Model {first} gives outputs of shape {ours.shape}, but model {second} gives "
            f"{theirs.shape}. Compare models for the same task, with their outputs in one layout."
        )
