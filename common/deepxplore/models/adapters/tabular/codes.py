"""The numbers by which XGBoost and LightGBM know the categories that they were fitted on.

Boosters get these codes, and no pandas categories, which they would number by what a batch holds.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError
from ....core.text import some_of
from ....spaces.columns import Column

Lists = dict[int, Sequence[Any]]
"""Categories in the order of their codes, by the position of their column."""
_WORDS = {"yes": 1.0, "no": 0.0}


class Codes(ABC):
    """Attributes:
    stored: What the booster itself tells.
    unplaced: Lists of categories whose columns only the table can tell.
    """

    stored: Lists
    unplaced: Sequence[Sequence[Any]] = ()

    @abstractmethod
    def complete(self, model: str, names: Sequence[str], columns: Sequence[Column]) -> Lists:
        """Those of all its columns of categories, for a table with these columns."""


class XGBoostCodes(Codes):
    def __init__(self, booster: Any) -> None:
        kinds = booster.feature_types or ()
        self._categorical = [at for at, kind in enumerate(kinds) if kind == "c"]
        self._booster, self.stored, self._cut = booster, {}, {}
        if not self._categorical:
            return
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        lists = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc", ())
        for at, entry in enumerate(lists):
            values, offsets = entry["values"], entry.get("offsets")
            if values and not offsets:
                self.stored[at] = values
            elif values and (text := bytes(value % 256 for value in values)).isascii():
                self.stored[at] = [text[start:end].decode() for start, end in pairwise(offsets)]
            elif values:  # XGBoost counts characters as bytes, and so loses the end of the text.
                self._cut[at] = text, len(offsets) - 1

    def complete(self, model: str, names: Sequence[str], columns: Sequence[Column]) -> Lists:
        lists, fitted_names = dict(self.stored), self._booster.feature_names
        for at in (at for at in self._categorical if at not in lists):
            column = columns[at]
            if column.kind != "category" and not fitted_names:
                continue  # It was fitted on an array of codes, as it gets now.
            if at in self._cut:
                text, count = self._cut[at]
                joined = "".join(map(str, column.categories)).encode()
                is_known = len(column.categories) == count and joined.startswith(text)
            else:
                is_known = column.dtype in ("category", "ordered")
            name = fitted_names[at] if fitted_names else f"f{at}"
            if not is_known and name in self._booster.get_score():
                raise InputError(
                    f"Model {model} does not store the categories of column {names[at]!r} in full, "
                    "and a wrong order would give wrong answers. Give --seeds a Parquet file or a "
                    "DataFrame in which the column has the categorical type that it had in "
                    "training, or an array of the codes."
                )
            lists[at] = column.categories
        return lists


class LightGBMCodes(Codes):
    """It stores lists of categories without their columns, and ordered ones count as numbers."""

    def __init__(self, booster: Any) -> None:
        self._lists = booster.pandas_categorical or []
        text = booster.model_to_string(num_iteration=1)
        found = re.search(r"^\[categorical_feature: ([\d,]+)\]", text, re.MULTILINE)
        self._unordered = sorted(map(int, found[1].split(","))) if found else []
        is_plain = len(self._unordered) == len(self._lists)
        self.stored = dict(zip(self._unordered, self._lists, strict=True)) if is_plain else {}
        self.unplaced = () if is_plain else self._lists

    def complete(self, model: str, names: Sequence[str], columns: Sequence[Column]) -> Lists:
        if not self.unplaced:
            return self.stored
        texts = {at for at, column in enumerate(columns) if column.kind == "category"}
        flags = {at for at, column in enumerate(columns) if column.kind == "boolean"}
        for positions in (texts | {*self._unordered}, texts, texts | flags):
            if len(positions) == len(self._lists):
                return dict(zip(sorted(positions), self._lists, strict=True))
        raise InputError(
            f"Model {model} does not store which of its columns are categories. Give --seeds a "
            "Parquet file or a DataFrame with the types that they had in training."
        )


def codes_of(model: Any) -> Codes | None:
    """For a booster, or its estimator."""
    library = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "xgboost" in library:
        return XGBoostCodes(model.get_booster() if hasattr(model, "get_booster") else model)
    return LightGBMCodes(getattr(model, "booster_", model)) if "lightgbm" in library else None


class Recoder:
    """From a column's values to a booster's codes. What it does not know is missing."""

    def __init__(self, model: str, name: str, column: Column, fitted: Sequence[Any]) -> None:
        self._codes = {_key(category): code for code, category in enumerate(fitted)}
        self._by_place: Array | None = None
        if column.kind != "category":
            return
        exact = {category: code for code, category in enumerate(fitted)}
        codes = [exact.get(one, self._codes.get(_key(one), np.nan)) for one in column.categories]
        if codes and np.isnan(codes).all():
            raise InputError(
                f"Model {model} knows {some_of([*map(str, fitted)], 4)} in column {name!r}, but "
                f"the seeds have {some_of([*map(str, column.categories)], 4)}. Give --seeds with "
                "the categories that it was fitted on."
            )
        self._by_place = np.array([*codes, np.nan])

    @classmethod
    def of_numbers(cls, model: str, name: str, column: Column) -> "Recoder":
        """For a column that the booster takes as numbers, and that the table has as categories."""
        keys = [_WORDS.get(str(one).lower(), _key(one)) for one in column.categories]
        if column.kind == "date" or any(isinstance(key, str) for key in keys):
            raise InputError(
                f"Model {model} was fitted on numbers in column {name!r}, but the seeds have text "
                "there. Give --seeds with the numbers that it got in training."
            )
        recoder = cls(model, name, column, column.categories)
        recoder._by_place = np.array([*keys, np.nan])
        return recoder

    def __call__(self, values: Array) -> Array:
        if self._by_place is not None:
            return self._by_place[np.nan_to_num(values, nan=-1).astype(int)]
        distinct, places = np.unique(values, return_inverse=True)
        return np.array([self._codes.get(value, np.nan) for value in distinct.tolist()])[places]


def _key(category: Any) -> str | float:
    """What is left of a category once it is written to a text file and read again."""
    text = str(category).strip()
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    return text
