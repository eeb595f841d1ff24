"""From loaded models and a few seeds to each model's spec, and the model built from that."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from ..core.arrays import Array, flat
from ..core.errors import InputError
from ..core.text import CONFIRMED
from ..models.base import Model
from ..models.built import BuiltModel
from ..models.loading import Loaded
from ..models.outputs import OUTPUTS, Head, named_kinds, output_text
from ..models.runner import Runner
from ..models.spec import ModelSpec, Source
from ..spaces import Space
from .classes import align_classes
from .examination import is_batch_independent
from .feeds import Size, check_units, feed_notes, resolve_feeds
from .kinds import examined, fitted
from .outputs import Meaning, OutputSample, check_given, infer
from .pairing import comparable_heads, hidden_by_logits, pair_outputs, reconcile
from .reading import Examining

_LARGE_VALUES = 2e6
"""A model with more activations is examined on a few seeds only."""


def resolve_models(
    models: Sequence[Loaded],
    space: Space,
    sample: Array,
    notes: list[str],
    *,
    size: Size = None,
    known: str | None = None,
    task: Callable[[OutputSample], str | None] = lambda output: None,
    copies: bool = False,
    by_place: bool = False,
    strict: bool = True,
) -> list[Model]:
    """Examine each model on the sample, and all against each other.

    Args:
        notes: Gets what the user should know.
        size: Allows images to be resized: to a model's size if it has one, else to this.
        known: What such models are known to give, as `--output` says it.
        task: What the request implies of the task, for outputs that are in doubt.
        copies: Whether the later models are copies of the first, which then decides.
        by_place: Whether classes correspond by their places, whatever the models call them.
        strict: Whether to refuse what the user said if the seeds or outputs contradict it.
    """
    models = fitted(models, space, Examining(sample, notes, size, copies))
    sample = examined(sample, space)
    for model in models if strict else ():
        check_units(model, space)
    runners = [resolve_feeds(model, space, sample, size) for model in models]
    if max(runner.values for runner in runners) > _LARGE_VALUES:
        said = [model.output or model.adapter.output for model in models[: 1 if copies else None]]
        sample = sample[:: -(-len(sample) // (2 if all(said) else 8))]
    outputs = [_sample_outputs(*pair, sample, known) for pair in zip(models, runners, strict=True)]
    meanings, heads = [], []
    columns = [*zip(*pair_outputs(outputs, notes), strict=True)]
    for paired in columns:
        guesses = [
            _meaning(model, output, len(columns) > 1, strict and not copies)
            for model, output in zip(models, paired, strict=True)
        ]
        kind = named_kinds(known).get(paired[0].name) if named_kinds(known) else known
        if copies:  # Values can be compared, whatever they mean.
            is_open = guesses[0].doubt or hidden_by_logits(paired, guesses)
            kind = "regression" if is_open else guesses[0].kind
        meanings.append(reconcile(paired, guesses, kind, task(paired[0])))
        column = [
            output.head(meaning) for output, meaning in zip(paired, meanings[-1], strict=True)
        ]
        if len(columns) == 1 and not by_place:
            column = align_classes(models, column, notes)
        heads.append(comparable_heads(paired, column))

    built: list[Model] = []
    for at, (model, runner) in enumerate(zip(models, runners, strict=True)):
        sources = [row[at].source for row in meanings]
        source: Source = "tested" if "tested" in sources else sources[0]
        spec = _spec(model, runner, [row[at] for row in heads], len(outputs[at]) > 1, source)
        notes += [*runner.adapter.notes, *feed_notes(runner)]
        if not (model.output or model.adapter.output):
            kinds = " and ".join(OUTPUTS[head.kind] for head in spec.heads)
            note = f"{model.name} gives {kinds} (inferred; --output overrules)."
            # Rows that add up to one leave no other reading.
            notes.append(CONFIRMED * all(x.kind == "softmax" for x in spec.heads) + note)
        if not is_batch_independent(BuiltModel(model, spec, space, sample), at, sample[:4], notes):
            spec = msgspec.structs.replace(spec, batch_independent=False)
        built.append(BuiltModel(model, spec, space, sample))
    return built


def rebuild_models(
    models: Sequence[Loaded], specs: Sequence[ModelSpec], space: Space, sample: Array, size: Size
) -> list[Model]:
    """As a run resolved them. What an older run did not store is found with what it did."""
    models = [replace(m, boxes=spec.boxes) for m, spec in zip(models, specs, strict=True)]
    pairs, sample = [*zip(fitted(models, space), specs, strict=True)], examined(sample, space)
    if all(spec.feeds and spec.heads for spec in specs):
        return [
            BuiltModel(
                model,
                msgspec.structs.replace(spec, hash=model.adapter.fingerprint()),
                space,
                sample,
            )
            for model, spec in pairs
        ]
    pinned = []
    for model, spec in pairs:
        first = (spec.preprocessing or {}).get("channels_first")
        layout = model.layout or ("first" if first else "last")
        pinned.append(replace(model, output=model.output or spec.output, layout=layout))
    return resolve_models(pinned, space, sample, [], size=size, by_place=True, strict=False)


def _sample_outputs(
    model: Loaded, runner: Runner, sample: Array, known: str | None
) -> list[OutputSample]:
    """The outputs that are named, or else all."""
    is_known = runner.adapter.space_kind and np.array_equal(sample, runner.sample)
    rows, values = (sample, runner.sample_outputs) if is_known else runner.try_sample(sample)
    names = named_kinds(model.output or model.adapter.output).keys()
    if missing := [name for name in names if name not in values]:
        raise InputError(
            f"Model {model.name} has no output {missing[0]!r}. It has "
            f"{', '.join(map(repr, values))}."
        )
    if not names and named_kinds(known).keys() <= values.keys():
        names = named_kinds(known).keys()
    purpose, first = runner.adapter.loss, runner.channels_first
    outputs = [
        OutputSample(
            model.name,
            name,
            values[name],
            rows,
            runner.activations[name],
            purpose,
            first,
            name in runner.discrete,
        )
        for name in names or values
    ]
    return outputs if names else [one for one in outputs if not _follows(one, outputs)]


def _follows(output: OutputSample, others: Sequence[OutputSample]) -> bool:
    """Whether it is just the top class of another output. The backstop still compares it."""
    scores = (flat(other.values) for other in others if not other.discrete)
    labels = output.values.ravel()
    return output.discrete and any(
        np.array_equal(labels, rows.argmax(axis=1)) and rows.shape[1] > 1 for rows in scores
    )


def _meaning(model: Loaded, output: OutputSample, beside_scores: bool, strict: bool) -> Meaning:
    if not (said := model.output or model.adapter.output):
        return infer(output)
    kind = named_kinds(said).get(output.name, said)
    if output.discrete and beside_scores and not named_kinds(said):
        return Meaning("exact", "declared")
    if strict and model.output:
        check_given(output, kind)
    return Meaning(kind, "given" if model.output else "declared")


def _spec(
    model: Loaded, runner: Runner, heads: Sequence[Head], chosen: bool, output_source: Source
) -> ModelSpec:
    adapter, feeds = runner.adapter, runner.feeds
    named = chosen or named_kinds(model.output or adapter.output)
    steps = feeds[0].preprocessing if len(feeds) == 1 and not model.boxes else model.preprocessing
    declared = model.input_shape and any(model.input_shape)
    sources: dict[str, Source] = {
        "output": output_source,
        "preprocess": "given"
        if model.preprocess
        else "declared"
        if adapter.preprocessing
        else "default",
        "layout": "declared" if declared else "given" if model.layout else "tested",
        "dtype": "declared" if adapter.inputs else "tested",
    }
    return ModelSpec(
        name=model.name,
        hash=model.adapter.fingerprint(),
        path=model.path,
        preprocess=model.preprocess_name,
        output=output_text({head.name: head.kind for head in heads}) if named else heads[0].kind,
        preprocessing=steps.to_config() if steps else None,
        boxes=model.boxes,
        opaque=adapter.opaque,
        feeds=tuple(feed.spec for feed in feeds),
        heads=tuple(heads),
        batch_independent=adapter.batch_independent,
        sources=sources,
    )
