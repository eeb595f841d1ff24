"""Checks that models suit the seeds and each other, and brings their outputs into one order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array, sigmoid
from ..core.errors import InputError
from ..spaces import Space
from .base import Model
from .examination import examine
from .outputs import OUTPUTS, Head, named_kinds


def prepare_models(
    models: Sequence[Model],
    space: Space,
    sample: Array,
    output: str | None = None,
    *,
    size: tuple[int, ...] | None = None,
) -> list[str]:
    """Examine each model on the sample, and all against each other. Returns notes for the user.

    Args:
        output: What such models are known to give. It overrules a guess at another task.
        size: Allows images to be resized: to a model's own size if it has one, else to this.
    """
    notes = []
    for model in models:
        _check_units(model, space)
        model.fit_to(space, size)
        model.prepare(sample)
        names = named_kinds(output).keys()
        if output and names and model.output_inferred and names <= {h.name for h in model.heads}:
            model.overrule_output(output, sample)
        notes += model.notes
    if any(len(model.heads) > 1 for model in models):
        notes += _match_by_name(models)
        _settle_each_guess(models, sample)
    else:
        _settle_guesses(models, sample, None if named_kinds(output) else output)
    _match_layouts(models)
    for model in models:
        for ours, theirs in zip(models[0].heads, model.heads, strict=True):
            _check_comparable(models[0].name, ours, model.name, theirs)
        independent, remarks = examine(model.name, model.scores, sample[:4])
        model.batch_independent &= independent
        notes += remarks
    return notes


def _check_units(model: Model, space: Space) -> None:
    for own in space.parts.values() or [space]:
        eight_bit = np.ndim(own.low) == 0 and (own.low, own.high, own.grid) == (0, 255, 1)
        if (
            eight_bit
            and (own is space or own.has_pixels)
            and model.preprocess is None
            and model.preprocess_name == "none"
            and not model.rescales
        ):
            raise InputError(
                f"The seeds are 8-bit images, and model {model.name} shows no rescaling of its "
                "own. Say what it was trained on with --preprocess (preprocess= in Python): unit "
                "(divide by 255), tf (-1 to 1), caffe, torch, or none (0 to 255)."
            )
    name = model.preprocess_name
    scaled = [own for own in space.parts.values() if own.has_pixels] or [space]
    if name not in ("none", "custom", "given") and any(np.max(own.high) <= 1 for own in scaled):
        raise InputError(
            f"Preprocessing {name!r} of model {model.name} expects values from 0 to 255, but the "
            "seeds are at most 1. Give raw seeds, or --preprocess none."
        )


def _settle_guesses(models: Sequence[Model], sample: Array, known: str | None) -> None:
    """Models for one task tell about each other: a guess gives way to what is surer."""
    guessed = [model for model in models if model.output_inferred]
    given = [model for model in models if not model.output_inferred]
    # A copy that shows only values does what its source does.
    sources = [m for m in guessed if m.layers() and m.output in ("regression", "embedding")]
    by_task = {model.heads[0].task: model for model in models}
    one_column = all(model.heads[0].shape in ((1,), (1, 1)) for model in models)
    if known is None and one_column and by_task.keys() == {"regression", "classes"}:
        known = _one_column(by_task["regression"], by_task["classes"], sample)
    alive = [model for model in models if _varies(model, sample)] if len(by_task) > 1 else models
    if known is None and 0 < len(alive) < len(models):  # A dead copy tells nothing of the task.
        known, guessed = alive[0].output, [model for model in guessed if model not in alive]
    if known is None and (given or sources):
        known = (given or sources)[0].output
        guessed = [model for model in guessed if given or not model.layers()]
    for model in guessed:
        head = model.heads[0]
        if known and (task := replace(head, kind=known).task) != head.task:
            kind = "logits" if task == "classes" and not head.probabilities else known
            model.overrule_output(kind, sample)


def _varies(model: Model, sample: Array) -> bool:
    values = model.values(sample)
    return len(np.unique(values[np.isfinite(values)])) > 1


def _one_column(unbounded: Model, bounded: Model, sample: Array) -> str | None:
    """A value against a probability: is it the same number, or its logit?"""
    values, probability = unbounded.scores(sample)[:, 0], sigmoid(bounded.scores(sample)[:, 1])
    if np.abs(sigmoid(values) - probability).mean() < 0.02:
        return "sigmoid"
    return "regression" if np.abs(values - probability).mean() < 0.05 else None


def _settle_each_guess(models: Sequence[Model], sample: Array) -> None:
    """Of several outputs, a guess gives way to what is given, or to a guess without doubt."""
    kinds = [[head.kind for head in model.heads] for model in models]
    for at, heads in enumerate(zip(*(model.heads for model in models), strict=True)):
        given = [head for head, m in zip(heads, models, strict=True) if not m.output_inferred]
        sure = (given or [head for head in heads if not head.doubt] or heads)[0]
        for head, model, own in zip(heads, models, kinds, strict=True):
            if head.task != sure.task and model.output_inferred and (given or head.doubt):
                is_logits = sure.task == "classes" and not head.probabilities
                own[at] = "logits" if is_logits else sure.kind
    for model, own in zip(models, kinds, strict=True):
        if own != [head.kind for head in model.heads]:
            pairs = (f"{head.name}={kind}" for head, kind in zip(model.heads, own, strict=True))
            model.overrule_output(",".join(pairs), sample)


def _sides(head: Head) -> list[int]:
    """Its shape, whatever the layout."""
    return sorted(side for side in head.shape if side > 1)


def _match_by_name(models: Sequence[Model]) -> list[str]:
    """Keep the outputs that all models have. Without shared names, their shapes must tell."""
    fewest = min((model.heads for model in models), key=len)
    shared = [h for h in fewest if all(h.name in [own.name for own in m.heads] for m in models)]
    by_position = {head.name: _sides(head) for head in shared if head.name.isdigit()}
    if any(_sides(h) != by_position.get(h.name, _sides(h)) for m in models for h in m.heads):
        shared = []  # Tuples in another order.
    notes = []
    for model in models:
        if shared:
            kept = [own for head in shared for own in model.heads if own.name == head.name]
        else:
            kept = _match_by_shape(model, fewest)
        if [own.name for own in kept] != [own.name for own in model.heads]:
            if len(kept) < len(model.heads) or not shared:
                names = ", ".join(own.name for own in kept)
                notes.append(f"The outputs of model {model.name} that are compared: {names}.")
            model.keep_heads(kept)
    return notes


def _match_by_shape(model: Model, wanted: Sequence[Head]) -> list[Head]:
    if list(map(_sides, model.heads)) == list(map(_sides, wanted)):
        return model.heads
    fitting = [[own for own in model.heads if _sides(own) == _sides(head)] for head in wanted]
    if any(len(own) != 1 for own in fitting) or len({own[0] for own in fitting}) < len(wanted):
        ours, theirs = (
            ", ".join(f"{h.name!r} {h.shape}" for h in own) for own in (model.heads, wanted)
        )
        raise InputError(
            f"Model {model.name} has the outputs {ours}, and another has {theirs}. Give them the "
            "same names, or choose with --output NAME=KIND."
        )
    return [own[0] for own in fitting]


def _match_layouts(models: Sequence[Model]) -> None:
    """An image that one model gives with its channels first, and another last, is moved."""
    for at in range(len(models[0].heads)):
        if len({model.takes_channels_first for model in models}) == 1:
            return
        for model in models:
            head = model.heads[at]
            others = [m.heads[at].shape for m in models if not m.takes_channels_first]
            if model.takes_channels_first and (*head.shape[1:], head.shape[0]) in others:
                moved = replace(head, channels_first=len(head.shape) == 3)
                model.keep_heads([moved if own is head else own for own in model.heads])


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
