"""A table's header, which of its columns are inputs, and what they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from ..constraints import Constraint, Features
from ..core.errors import InputError
from ..core.text import loose, plural, some_of
from ..readers.choosing import match
from ..readers.encoding import Encoder
from ..readers.files import Entry
from ..readers.rows import read_columns, sheet_seeds
from ..readers.seeds import Seeds
from ..readers.sheets import Sheet, open_sheet
from ..readers.spec import SeedsSpec, Source
from ..readers.tables import UnclearHeaderError
from .columns import SAMPLE_ROWS, column_names, fitting, named_columns, unnamed_choices
from .reading import Consumer, Reading


def resolve_table(
    table: Entry | Sheet, models: Sequence[Consumer], reading: Reading, stored: SeedsSpec | None
) -> tuple[Seeds, SeedsSpec]:
    rows = stored.header_rows if stored else reading.header_rows
    sheet, header_source = _open(table, rows, models, reading)
    columns = stored.columns if stored else column_names(sheet, models, reading)
    if columns:
        sheet = replace(sheet, first=sheet.first.set_axis(columns, axis=1))
    spec = stored or _choose_inputs(sheet, models, reading)
    if lost := {*spec.inputs, *filter(None, [spec.label_column])} - {*sheet.names}:
        raise InputError(f"{sheet.source} no longer has {some_of(sorted(lost), 6)}. Restore it.")
    known = {loose(n): values for m in models[::-1] for n, values in m.categories.items()}
    # A model that is known to have no categories has had numbers for yes and no.
    words = spec.takes_text and (bool(known) or not any(model.columns for model in models))
    inputs = {
        name: Encoder(
            sheet,
            name,
            known=known.get(loose(name), ()) if spec.takes_text else (),
            keeps_words=words,
            dates=spec.dates.get(name, reading.dates),
        )
        for name in spec.inputs or sheet.names
    }
    label = Encoder(sheet, spec.label_column, keeps_words=True) if spec.label_column else None
    strict = next((model.name for model in models if not model.takes_missing), "")
    seeds = sheet_seeds(sheet, [*inputs.values()], label, strict)
    if not stored:
        dates = {
            name: column.date_orders[0] for name, column in inputs.items() if column.date_orders
        }
        sources = spec.sources | {"header_rows": header_source}
        if columns:
            sources["columns"] = "given" if reading.columns else "declared"
        if dates:
            sources["dates"] = "given" if reading.dates else "tested"
        spec = structs.replace(
            spec, header_rows=sheet.header_rows, columns=columns, dates=dates, sources=sources
        )
    return replace(seeds, notes=_notes(sheet, spec, seeds, known)), spec


def _open(
    table: Entry | Sheet, header_rows: int | None, models: Sequence[Consumer], reading: Reading
) -> tuple[Sheet, Source]:
    if isinstance(table, Sheet):
        return table, "declared"
    try:
        return open_sheet(table, header_rows), "tested" if header_rows is None else "given"
    except UnclearHeaderError as error:
        if reading.columns:
            return open_sheet(table, 0), "given"
        if any(m.columns and None not in match(m.columns, error.row) for m in models):
            return open_sheet(table, 1), "declared"
        raise


def _choose_inputs(sheet: Sheet, models: Sequence[Consumer], reading: Reading) -> SeedsSpec:
    [label] = match([reading.label_column], sheet.names) if reading.label_column else [None]
    sources: dict[str, Source] = {"label_column": "given"} if label else {}
    if any(model.columns for model in models):
        inputs, takes_text = named_columns(sheet, models, reading.keep_columns), True
        sources |= {"inputs": "declared", "takes_text": "declared"}
    else:
        widths = (m.input_shape[0] for m in models if m.input_shape and len(m.input_shape) == 1)
        width, ignore = next(widths, None), [*reading.ignore_columns, *filter(None, [label])]
        plain = {name: Encoder(sheet, name, dates=reading.dates) for name in sheet.names}
        text = {name for name, column in plain.items() if column.kind in ("category", "date")}
        choices = unnamed_choices(sheet, text, ignore, reading.keep_columns)
        numeric = next((names for names in choices if width in (None, len(names))), choices[0])
        few = replace(sheet, first=sheet.first.head(SAMPLE_ROWS), rest=lambda numeric: iter(()))
        numbers = read_columns(few, [plain[name] for name in numeric])
        if takes_text := any(model.needs_text(numbers) for model in models):
            choices = unnamed_choices(sheet, set(), ignore, reading.keep_columns)
        inputs, given = (
            fitting(choices, width, sheet),
            reading.ignore_columns or reading.keep_columns,
        )
        sources["inputs"] = "given" if given else "declared" if width else "default"
        sources["takes_text"] = "tested" if models else "default"
    chosen = () if inputs == sheet.names else tuple(inputs)
    return SeedsSpec(inputs=chosen, label_column=label, takes_text=takes_text, sources=sources)


def _notes(
    sheet: Sheet, spec: SeedsSpec, seeds: Seeds, known: Mapping[str, Sequence[Any]]
) -> tuple[str, ...]:
    notes, space = [], seeds.space
    if spec.sources.get("columns") == "declared":
        notes.append(
            f"{sheet.source} has no header, so its columns are taken to be "
            f"{some_of(spec.columns, 30)}. --columns names them otherwise."
        )
    if left_out := [name for name in sheet.names if name not in space.columns]:
        notes.append(f"Columns that are not inputs: {some_of(left_out, 30)}.")
    for name, column in zip(space.names, space.types, strict=True):
        # An encoder that ignores unknown categories would hide a misread column.
        fitted = {*(known.get(loose(name)) or column.categories)}
        unknown = [category for category in column.categories if category not in fitted]
        if 2 * len(unknown) > len(column.categories):
            notes.append(
                f"Warning: the models were not fitted on {plural(len(unknown), 'value')} of column "
                f"{name}, such as {unknown[0]!r}. Check that it is the right column."
            )
    return tuple(notes)


def in_declared_order(
    seeds: Seeds, constraint: Constraint | None, models: Sequence[Consumer]
) -> Seeds:
    """Where no model names its columns, a features file that lists them all gives their order."""
    space = seeds.space
    if (
        not isinstance(constraint, Features)
        or not constraint.from_file
        or any(m.columns for m in models)
    ):
        return seeds
    listed = [name for name in match([*constraint.declared], space.names) if name]
    if sorted(listed) != sorted(space.names) or listed == [*space.names]:
        return seeds
    order = [space.columns[name] for name in listed]
    numbers = {name: getattr(space, name)[order] for name in ("low", "high", "grid", "scale")}
    types = tuple(space.column_types[at] for at in order)
    note = f"The models get the columns in the features file's order: {some_of(listed, 12)}."
    return replace(
        seeds,
        space=replace(space, names=tuple(listed), types=types, **numbers),
        read=lambda position: seeds.read(position)[order],
        notes=(*seeds.notes, note),
    )
