"""Seeds from a table, with each column's name and type."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from .arrays import array_seeds
from .encoding import Encoder, UnreadableCellError
from .ranges import Values
from .seeds import Seeds
from .sheets import Sheet
from .tables import complaint


def sheet_seeds(
    sheet: Sheet,
    inputs: Sequence[Encoder],
    label: Encoder | None = None,
    strict_model: str = "",
    withheld: Collection[str] = (),
) -> Seeds:
    """`strict_model` names a model that cannot take a missing value, if there is one."""
    encoders, width = [*inputs, label] if label else inputs, len(inputs)
    fed = [at for at, encoder in enumerate(inputs) if encoder.name not in withheld]
    lines: list[Array] = []
    values = read_columns(sheet, encoders, strict_model, {*fed} if strict_model else (), lines)
    types = [
        replace(encoder.finish(column), withheld=encoder.name in withheld)
        for encoder, column in zip(encoders, values.T, strict=True)
    ]
    rows, names = values[:, :width], tuple(encoder.name for encoder in inputs)
    space = Values(rows, sheet.source, allow_missing=True).space("numbers")
    space = replace(space, kind="table", names=names, types=tuple(types[:width]))
    seeds = array_seeds(rows, sheet.source, space)
    seeds = replace(seeds, lines=np.concatenate(lines) if sheet.from_text else None)
    if label is None:
        return seeds
    classes = [str(category).strip() for category in types[-1].categories]
    return replace(seeds, labels=values[:, -1], label_column=label.name, class_names=classes)


def read_columns(
    sheet: Sheet,
    encoders: Sequence[Encoder],
    model: str = "",
    complete: Collection[int] = (),
    lines: list[Array] | None = None,
) -> Array:
    """The `model` needs the columns of the encoders at the places in `complete` without gaps.

    `lines` gets what each piece calls its rows.
    """
    positions = {name: at for at, name in enumerate(sheet.names)}
    numeric = {positions[encoder.name] for encoder in encoders if encoder.kind == "number"}
    pieces = []
    for piece in chain([sheet.first], sheet.rest(numeric)):
        if lines is not None:
            lines.append(piece.index.to_numpy())
        columns = [cells for _, cells in piece.items()]
        pieces.append(values := np.empty((len(piece), len(encoders))))
        for at, encoder in enumerate(encoders):
            cells, remedy = columns[positions[encoder.name]], ""
            try:
                values[:, at] = encoder.encode(cells)
                if at in complete and (missing := np.isnan(values[:, at])).any():
                    remedy = f" Model {model} takes no missing values."
                    raise UnreadableCellError(int(missing.argmax()))
            except UnreadableCellError as error:
                place = f"{sheet.source}: row {piece.index[error.row]}, column {encoder.name!r}"
                cause = complaint(str(cells.iloc[error.row]).strip(), encoder.kind)
                raise InputError(f"{place} {cause}{remedy}") from None
    whole, start = np.empty((sum(map(len, pieces)), len(encoders))), 0
    while pieces:  # Each is freed as it is copied.
        whole[start : start + len(pieces[0])] = pieces[0]
        start += len(pieces.pop(0))
    return whole
