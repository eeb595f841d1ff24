"""Protected attributes. Each is a column, or the one-hot columns of one category."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from ...core.arrays import Array
from ...core.text import loose
from ...readers.choosing import match
from ...spaces import Space

_NO_CATEGORY = ("is", "has")


class Attribute(Struct, frozen=True):
    """Each of the `levels` has a value for each of the `columns`."""

    name: str
    columns: list[int]
    levels: list[list[float]]

    def codes(self, rows: Array) -> Array:
        """Each row's level, or the number of levels if it has none."""
        cells, codes = rows[:, self.columns], np.full(len(rows), len(self.levels))
        for code, level in enumerate(self.levels):
            codes[(cells == level).all(axis=1)] = code
        return codes

    def level_names(self, space: Space) -> list[str]:
        if len(self.columns) == 1:
            return [space.column_types[self.columns[0]].text(value) for [value] in self.levels]
        prefix = re.compile(rf"^{re.escape(self.name)}[\W_](?=.)")
        names = [prefix.sub("", space.feature_names[at]) for at in self.columns]
        return [names[level.index(1)] if any(level) else "(other)" for level in self.levels]


def columns_called(name: str, header: Sequence[str]) -> list[str]:
    """The column of this name, or else those that look like its one-hot columns."""
    if exact := match([name], header)[0]:
        return [exact]
    return [column for column in header if loose(column).startswith(f"{loose(name)}_")]


def flag_columns(space: Space, rows: Array) -> list[int]:
    is_flag = np.asarray(((rows == 0) | (rows == 1) | np.isnan(rows)).all(axis=0))
    types = space.column_types
    return [at for at in np.flatnonzero(is_flag).tolist() if types[at].kind != "category"]


def one_hot_groups(space: Space, rows: Array, related: Sequence[int] = ()) -> dict[str, list[int]]:
    """Flags of which no row has two, by the start that their names share.

    The `related` columns need not share one.
    """
    flags, names = flag_columns(space, rows), space.feature_names

    def exclusive(columns: list[int]) -> bool:
        return len(columns) > 1 and bool((np.nansum(rows[:, columns], axis=1) <= 1).all())

    by_stem = defaultdict(list)
    for at in flags:
        for separator in re.finditer(r"(?<=[^\W_])[\W_]", names[at]):
            by_stem[names[at][: separator.start()]].append(at)
    groups, taken = {}, set[int]()
    for stem in sorted(by_stem, key=len):
        columns = by_stem[stem]
        if stem.lower() not in _NO_CATEGORY and taken.isdisjoint(columns) and exclusive(columns):
            groups[stem] = columns
            taken.update(columns)

    unnamed: list[list[int]] = []
    for at in related:
        if at in flags and at not in taken:
            if group := next((group for group in unnamed if exclusive([*group, at])), None):
                group.append(at)
            else:
                unnamed.append([at])
    return groups | {"/".join(names[at] for at in group): group for group in unnamed if group[1:]}


def one_hot_levels(cells: Array) -> list[list[float]]:
    """Those that occur. No flag at all is a level where the encoder dropped one column."""
    count = cells.sum(axis=1)
    levels = np.eye(cells.shape[1])[cells[count == 1].any(axis=0)].tolist()
    return [*levels, [0.0] * cells.shape[1]] if (count == 0).any() else levels
