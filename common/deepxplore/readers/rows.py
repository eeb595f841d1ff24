"""Seeds from a table, with each column's name and type."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.text import loose, plural, some_of
from ..spaces.columns import Column
from .arrays import array_seeds, infer_space
from .choosing import Wanted, column_names, fitting, match, named_columns, unnamed_choices
from .encoding import Encoder, UnreadableCellError
from .seeds import Seeds
from .sheets import Sheet
from .tables import complaint

_SAMPLE = 200


def sheet_seeds(sheet: Sheet, wanted: Wanted) -> Seeds:
    header, notes = column_names(sheet, wanted)
    sheet = replace(sheet, first=sheet.first.set_axis(header, axis=1))
    [label] = match([wanted.labels], header) if wanted.labels else [None]
    inputs = _input_encoders(
        sheet, replace(wanted, ignore=[*wanted.ignore, *filter(None, [label])])
    )
    encoders = [*inputs.items()]
    if label:
        encoders.append((label, _encoder(sheet, label, keeps_words=True)))
    values = _read(sheet, encoders, wanted.refuses_missing, len(inputs))
    types = [encoder.finish(own) for (_, encoder), own in zip(encoders, values.T, strict=True)]
    rows, names = values[:, : len(inputs)], [*inputs]
    space = infer_space(rows, sheet.source, names, allow_missing=True)
    seeds = array_seeds(rows, sheet.source, replace(space, types=tuple(types[: len(inputs)])))
    left_out = [name for name in header if name not in inputs]
    notes += [f"Columns that are not inputs: {some_of(left_out, 30)}."] * bool(left_out)
    notes += _unknown_categories(dict(zip(names, types, strict=False)), wanted)
    seeds = replace(seeds, notes=tuple(notes))
    return _with_labels(seeds, label, types[-1], values[:, -1]) if label else seeds


def _encoder(sheet: Sheet, name: str, **options: object) -> Encoder:
    return Encoder(sheet.first[name], from_text=sheet.from_text, decimal=sheet.decimal, **options)  # type: ignore[arg-type]


def _input_encoders(sheet: Sheet, wanted: Wanted) -> dict[str, Encoder]:
    header, known = [*sheet.first.columns], {loose(n): own for n, own in wanted.categories.items()}

    def with_text(names: Sequence[str]) -> dict[str, Encoder]:
        # A model that is known to have no categories has had numbers for yes and no.
        words = bool(known) or not wanted.named
        return {
            n: _encoder(sheet, n, known=known.get(loose(n), ()), keeps_words=words) for n in names
        }

    if wanted.named:
        return with_text(named_columns(header, wanted, sheet.source))
    plain = {name: _encoder(sheet, name) for name in header}
    text = {name for name, own in plain.items() if own.kind in ("category", "date")}
    sample = sheet.first.head(_SAMPLE)
    binary = {
        name
        for name in header[-1:] + match(["y"], header)
        if name and sample[name].nunique() <= 2 < len(sample)
    }
    choose = partial(unnamed_choices, header, binary=binary, wanted=wanted, sheet=sheet)
    numeric, every = choose(text=text), choose(text=set())
    fits = next((own for own in numeric if wanted.width in (None, len(own))), numeric[0])
    few = replace(sheet, first=sample, rest=lambda numeric: iter(()))
    if wanted.takes_text(_read(few, [(n, plain[n]) for n in fits], "", len(fits))):
        return with_text(fitting(every, wanted.width, sheet.source, header))
    return {name: plain[name] for name in fitting(numeric, wanted.width, sheet.source, header)}


def _read(
    sheet: Sheet, encoders: Sequence[tuple[str, Encoder]], refuses_missing: str, inputs: int
) -> Array:
    positions = {name: at for at, name in enumerate(sheet.first.columns)}
    numeric = {positions[name] for name, own in encoders if own.kind == "number"}
    pieces = []
    for piece in chain([sheet.first], sheet.rest(numeric)):
        columns = [cells for _, cells in piece.items()]
        pieces.append(values := np.empty((len(piece), len(encoders))))
        for at, (name, encoder) in enumerate(encoders):
            cells, remedy = columns[positions[name]], ""
            try:
                values[:, at] = encoder.encode(cells)
                if refuses_missing and at < inputs and (missing := np.isnan(values[:, at])).any():
                    remedy = f" Model {refuses_missing} takes no missing values."
                    raise UnreadableCellError(int(missing.argmax()))
            except UnreadableCellError as error:
                cause = complaint(str(cells.iloc[error.row]).strip(), encoder.kind)
                raise InputError(
                    f"{sheet.source}: row {piece.index[error.row]}, column {name!r} {cause}{remedy}"
                ) from None
    whole, start = np.empty((sum(map(len, pieces)), len(encoders))), 0
    while pieces:  # Each is freed as it is copied.
        whole[start : start + len(pieces[0])] = pieces[0]
        start += len(pieces.pop(0))
    return whole


def _unknown_categories(types: Mapping[str, Column], wanted: Wanted) -> list[str]:
    """An encoder that ignores unknown categories would hide a misread column."""
    notes, known = [], {loose(name): {*own} for name, own in wanted.categories.items() if own}
    for name, column in types.items():
        unknown = [own for own in column.categories if own not in known.get(loose(name), {own})]
        if 2 * len(unknown) > len(column.categories):
            notes.append(
                f"Warning: the models were not fitted on {plural(len(unknown), 'value')} of column "
                f"{name}, such as {unknown[0]!r}. Check that it is the right column."
            )
    return notes


def _with_labels(seeds: Seeds, name: str, column: Column, values: Array) -> Seeds:
    names = [str(own).strip() for own in column.categories]
    return replace(seeds, labels=values, label_column=name, class_names=names)
