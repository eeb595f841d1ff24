"""A table's header, which of its columns are inputs, and what they hold."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from ..constraints import Constraint, Features
from ..core.errors import InputError
from ..core.text import loose, plural, some_of
from ..readers.choosing import match
from ..readers.encoding import BlankEncoder, Encoder
from ..readers.files import Entry
from ..readers.rows import read_columns, sheet_seeds
from ..readers.seeds import Seeds
from ..readers.sheets import Sheet, open_sheet
from ..readers.spec import SeedsSpec, Source
from ..readers.tables import UnclearHeaderError
from ..spec import Request
from .columns import (
    SAMPLE_ROWS,
    column_names,
    existing,
    exported_codes,
    fitting,
    named_columns,
    unnamed_choices,
)
from .reading import Consumer, Reading
from .unread import answers, functions_among, padded_columns, unread_columns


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
    inputs = _encoders(sheet, spec, models, reading)
    label = Encoder(sheet, spec.label_column, keeps_words=True) if spec.label_column else None
    strict = next((model.name for model in models if not model.takes_missing), "")
    seeds = sheet_seeds(sheet, [*inputs.values()], label, strict, spec.withheld)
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
    return replace(seeds, notes=_notes(sheet, spec, seeds, _known_categories(models))), spec


def _known_categories(models: Sequence[Consumer]) -> dict[str, list[Any]]:
    known: dict[str, list[Any]] = {}
    for model in models:
        for name, categories in model.categories.items():
            known.setdefault(loose(name), []).extend(categories)
    return known


def _encoders(
    sheet: Sheet, spec: SeedsSpec, models: Sequence[Consumer], reading: Reading
) -> dict[str, Encoder]:
    known = _known_categories(models) if spec.takes_text else {}
    codes = exported_codes(models)
    # A model that is known to have no categories has had numbers for yes and no.
    words = spec.takes_text and not any(model.columns for model in models)
    return {
        name: (BlankEncoder if name in spec.blank else Encoder)(
            sheet,
            name,
            known=known.get(loose(name), ()),
            keeps_words=words or bool(known) or name in spec.withheld,
            codes=codes.get(loose(name), ()),
            dates=spec.dates.get(name, reading.dates),
            padded=name in spec.padded,
        )
        for name in spec.inputs or sheet.names
    }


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
    wanted = existing(reading.keep_columns, sheet, "keep") - {label}
    kept = [name for name in sheet.names if name in wanted]
    if is_named := any(model.columns for model in models):
        inputs, takes_text = named_columns(sheet, models), True
        sources |= {"inputs": "declared", "takes_text": "declared"}
    else:
        widths = (m.input_shape[0] for m in models if m.input_shape and len(m.input_shape) == 1)
        width, ignore = next(widths, None), [*reading.ignore_columns, *filter(None, [label])]
        inputs, takes_text = _unnamed_inputs(sheet, models, reading, width, ignore, kept)
        given = reading.ignore_columns or reading.keep_columns
        sources["inputs"] = "given" if given else "declared" if width else "default"
        sources["takes_text"] = "tested" if models else "default"
    withheld = [name for name in kept if name not in inputs]
    spec = SeedsSpec(
        inputs=(*inputs, *withheld),
        withheld=tuple(withheld),
        label_column=label,
        takes_text=takes_text,
        sources=sources,
    )
    if takes_text and functions_among(models) and (kept or not is_named):
        spec = _for_functions(sheet, spec, models, reading, kept)
    return structs.replace(spec, inputs=()) if [*spec.inputs] == sheet.names else spec


def _unnamed_inputs(
    sheet: Sheet,
    models: Sequence[Consumer],
    reading: Reading,
    width: int | None,
    ignore: Sequence[str],
    kept: Sequence[str],
) -> tuple[list[str], bool]:
    """The columns for models that name none, and whether those need text."""
    plain = {name: Encoder(sheet, name, dates=reading.dates) for name in sheet.names}
    text = {name for name, column in plain.items() if column.kind in ("category", "date")}
    choices = unnamed_choices(sheet, text if models else text - {*kept}, ignore, kept)
    numeric = next((names for names in choices if width in (None, len(names))), choices[0])
    few = replace(sheet, first=sheet.first.head(SAMPLE_ROWS), rest=lambda numeric: iter(()))

    def suffice(names: Sequence[str]) -> bool:
        numbers = read_columns(few, [plain[name] for name in names])
        return not any(model.needs_text(numbers) for model in models)

    if suffice(numeric):
        return fitting(choices, width, sheet), False
    others = [name for name in numeric if name not in kept]
    if width is None and others and others != numeric and suffice(others):
        return others, False
    return fitting(unnamed_choices(sheet, set(), ignore, kept), width, sheet), True


def _for_functions(
    sheet: Sheet, spec: SeedsSpec, models: Sequence[Consumer], reading: Reading, kept: Sequence[str]
) -> SeedsSpec:
    """Functions of a DataFrame get the kept columns if they can, and none that they do not read."""
    functions, first = functions_among(models), replace(sheet, rest=lambda numeric: iter(()))
    seeds = sheet_seeds(first, [*_encoders(sheet, spec, models, reading).values()])
    frame = seeds.space.frame(seeds.load(range(len(seeds))))
    ignored = existing(reading.ignore_columns, sheet, "ignore") & {*spec.withheld}
    for withheld in (sorted(ignored), spec.withheld, kept):
        if answers(functions, frame.drop(columns=[*withheld]).head(SAMPLE_ROWS)) is not None:
            spec = structs.replace(spec, withheld=tuple(withheld))
            break
    if sheet.padded:
        padded = padded_columns(functions, frame.drop(columns=[*spec.withheld]))
        spec = structs.replace(spec, padded=tuple(padded))
        frame = frame.assign(**{name: " " + frame[name] for name in padded})
    if len(functions) < len(models):
        return spec
    rules = "".join(map(_words, reading.rules))
    ruled = (name for name in frame if _words(name) in rules)
    absent, blank = unread_columns(functions, frame.drop(columns=[*spec.withheld]), {*kept, *ruled})
    inputs = tuple(name for name in spec.inputs if name not in absent)
    sources = spec.sources | {"inputs": "tested"} if absent or blank else spec.sources
    return structs.replace(spec, inputs=inputs, blank=tuple(blank), sources=sources)


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", f" {text.casefold()} ")


def rule_texts(request: Request, constraint: Constraint | None) -> list[str]:
    """Whatever the user wrote that may name a column."""
    required = request.settings.get("require", ""), getattr(constraint, "require", "")
    return [*request.fixed, *getattr(constraint, "declared", ()), *map(str, required)]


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
    if spec.withheld:
        notes.append(
            f"Columns that are kept, but that no model gets: {some_of(spec.withheld, 30)}."
        )
    if spec.blank:
        notes.append(f"Columns that no model reads are left empty: {some_of(spec.blank, 30)}.")
    for name, column in zip(space.names, space.types, strict=True):
        # An encoder that ignores unknown categories would hide a misread column.
        fitted = {*map(str, known.get(loose(name)) or column.categories)}
        unknown = [category for category in column.categories if str(category) not in fitted]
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
    listed += [name for name in space.names if name not in {*listed, *space.fed[1].names}]
    if sorted(listed) != sorted(space.names) or listed == [*space.names]:
        return seeds
    order = [space.columns[name] for name in listed]
    note = f"The models get the columns in the features file's order: {some_of(listed, 12)}."
    return replace(
        seeds,
        space=space.with_columns(order),
        read=lambda position: seeds.read(position)[order],
        notes=(*seeds.notes, note),
    )
