"""The real rows of each protected group."""

from typing import Any

import msgspec
from msgspec import Struct

from ...constraints.records.twins import Twins
from ...core.errors import reading
from ...runs import layout
from ...runs.run import Run
from ..differ.census import Census, Direction


class Group(Struct, frozen=True):
    """The rows with one value of a protected column."""

    column: str
    value: str
    rows: int
    differing: int
    directions: list[Direction]


class Groups(Struct, frozen=True):
    """`tied` has, for each protected column, those that are tied to it."""

    groups: list[Group]
    tied: dict[str, list[str]]


def protected_groups(census: Census, twins: Twins) -> dict[str, Any]:
    groups, names, types = [], census.space.feature_names, census.space.column_types
    for column, values in zip(twins.columns, twins.values, strict=True):
        for value in values:
            members = census.rows[:, column] == value
            counts = int(members.sum()), int(census.differing[members].sum())
            text, directions = types[column].text(value), census.directions(members)
            groups.append(Group(names[column], text, *counts, directions))
    tied = {
        names[column]: [names[other] for other in twins.relations.tied_to(column, census.rows)]
        for column in twins.columns
    }
    return msgspec.to_builtins(Groups(groups, tied))


def read_groups(run: Run) -> Groups:
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        return msgspec.convert(run.info["real_rows"], Groups)
