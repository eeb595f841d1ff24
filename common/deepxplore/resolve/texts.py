"""Whether the seeds are texts, and the models that then take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.text import plural
from ..models.adapters.function import Function
from ..models.adapters.text.base import TextModel
from ..models.adapters.text.onnx import TextOnnx
from ..models.loading import Loaded
from ..readers.seeds import Seeds
from ..readers.texts import BUILT_IN, holds_texts, read_texts
from ..spaces.text import TextForm, as_text
from .reading import Examining, Reading


def _takes_ids(model: Any) -> bool:
    return TextOnnx.recognises(model.adapter) and "input_ids" in model.adapter.inputs


def open_texts(source: Any, models: Sequence[Any], reading: Reading) -> Seeds | None:
    """None if they are no texts. An export may also get token ids, as arrays."""
    is_named = isinstance(source, str) and source == BUILT_IN
    is_plain = is_named or str(source).lower().endswith((".txt", ".json"))
    models = [model for model in models if isinstance(model, Loaded)]
    readers: list[Any] = [model for model in models if isinstance(model.adapter, TextModel)]
    is_said = holds_texts(source) or reading.constraint_name == TextForm.constraint
    if not (readers or is_said or (is_plain and any(map(_takes_ids, models)))):
        if is_named:
            raise InputError("Only models that take text have seeds built in. Give --seeds.")
        return None
    seeds = read_texts(source, labels=reading.label_column)
    notes = []
    for model in readers:  # No tokenizer makes more tokens than a text has bytes, and a few more.
        tokenizer, most = model.adapter.tokenizer, model.adapter.context
        texts = (as_text(seeds.read(at)) for at in range(len(seeds)))
        if count := sum(len(tokenizer.ids(x)) > most for x in texts if len(x.encode()) > most - 64):
            notes.append(
                f"Model {model.name} takes {most:,} tokens, so it cuts {plural(count, 'text')}."
            )
    return replace(seeds, notes=tuple(notes))


def for_texts(models: Sequence[Loaded], examining: Examining | None) -> list[Loaded]:
    """Each gets from the first what its own files leave open."""
    adapters = [
        TextOnnx(adapter, adapter.loading) if TextOnnx.recognises(adapter) else adapter  # type: ignore[arg-type]
        for adapter in (model.adapter for model in models)
    ]
    first = next((x for x in adapters if isinstance(x, TextModel) and not x.borrows), None)
    for model, adapter in zip(models, adapters, strict=True):
        if not isinstance(adapter, TextModel | Function) or model.preprocess:
            raise InputError(
                f"Model {model.name} takes no texts, or has a --preprocess. Give hf:NAME, a .gguf "
                "or .onnx file, or a function of a list of texts."
            )
        if isinstance(adapter, TextModel) and adapter is not first:
            if first is None:
                raise InputError(
                    f"Model {model.name} has no tokenizer.json beside it. Put it there."
                )
            adapter.take_after(first)
    return [
        replace(
            model, adapter=adapter, class_names=model.class_names or adapter.class_names, runners=[]
        )
        for model, adapter in zip(models, adapters, strict=True)
    ]
