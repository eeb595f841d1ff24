"""Short rules for the rows in which something happens most, checked on rows that did not suggest
them.

One half of the distinct rows grows a rule by beam search on a likelihood ratio, less a price for
each condition. The other half must bear it out. Its rows are then set aside, and the next rule is
sought.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ...core.arrays import Array
from ...spaces import Space
from ...spaces.binning import Bins

_MOST_RULES, _MOST_COLUMNS, _MOST_CONDITIONS, _BEAM, _MOST_LISTED = 4, 3, 4, 5, 4
_MOST_CELLS = 2_000_000
_SIGNIFICANCE = 1e-3
_LEAST_LIFT = 1.5
_PRICE = 4.0


class Segment(Struct, frozen=True):
    """`share` and `rate` are of all rows, and `held_out_rate` of those that did not suggest it.

    `example` is a row that it covers, as `Census.example` gives it.
    """

    rule: str
    columns: list[str]
    rows: int
    share: float
    rate: float
    held_out_rate: float
    example: dict[str, Any] | None = None


class _Condition(NamedTuple):
    """`side` tells a column's lower bound from its upper one. `inside` marks its bins."""

    column: int
    side: str
    inside: Array

    @property
    def price(self) -> float:
        listed = min(self.inside.sum(), (~self.inside).sum()) if self.side == "among" else 1
        return _PRICE + 2 * listed


Rule = tuple[_Condition, ...]


def _likelihood(hits: Array, rows: Array, all_hits: float, all_rows: float) -> Array:
    """The gain from one rate inside and another outside, or 0 if the inside is the lower."""
    from scipy.special import xlogy

    def fit(hit: Array, count: Array) -> Array:
        return xlogy(hit, hit) + xlogy(count - hit, count - hit) - xlogy(count, count)

    gain = (
        fit(hits, rows)
        + fit(all_hits - hits, all_rows - rows)
        - fit(*np.array([all_hits, all_rows]))
    )
    return np.where(hits * all_rows > all_hits * rows, gain, 0)


def _covers(rule: Rule, bins: Array) -> Array:
    covered = np.ones(bins.shape[1], bool)
    for condition in rule:
        covered &= condition.inside[bins[condition.column]]
    return covered


class _Grower:
    """`bins` is [columns, rows], numbered within each column."""

    def __init__(
        self, ordered: Sequence[bool], sizes: Sequence[int], bins: Array, hit: Array
    ) -> None:
        self._ordered, self._sizes, self._bins, self._hit = ordered, sizes, bins, hit

    def _best_conditions(self, rule: Rule, columns: Sequence[int]) -> Iterator[tuple[float, Rule]]:
        covered = np.flatnonzero(_covers(rule, self._bins))
        hit, price = self._hit[covered], sum(condition.price for condition in rule)
        for column in columns:
            bins, size = self._bins[column, covered], self._sizes[column]
            rows, hits = np.bincount(bins, minlength=size), np.bincount(bins[hit], minlength=size)
            for side, choices in self._choices(column, rows, hits).items():
                gains = _likelihood(choices @ hits, choices @ rows, self._hit.sum(), len(self._hit))
                listed = np.minimum(choices.sum(axis=1), (~choices).sum(axis=1)) * (side == "among")
                new = _Condition(column, side, choices[best := (gains - 2 * listed).argmax()])
                if all(condition[:2] != new[:2] for condition in rule):
                    yield float(gains[best]) - price - new.price, (*rule, new)

    def _choices(self, column: int, rows: Array, hits: Array) -> dict[str, Array]:
        places = np.arange(size := len(rows))
        if self._ordered[column]:
            below, known = places < places[1:-1, None], places < size - 1
            ranges = {"under": below, "from": ~below & known} if size > 2 else {}
            return ranges | ({"among": np.stack([known, ~known])} if rows[-1] else {})
        rank = np.argsort(-(hits + hits.sum() / max(rows.sum(), 1)) / (rows + 1)).argsort()
        ranked = np.sort(rank[rows > 0])
        tops = [(rank <= place) & (rows > 0) for place in ranked[:_MOST_LISTED]]
        all_but = [(rank < place) | (rows == 0) for place in ranked[-_MOST_LISTED:]]
        return {"among": np.stack(tops + all_but)} if tops else {}

    def grow(self) -> Rule:
        everywhere = range(len(self._bins))
        beam: list[Rule] = [()]
        best: tuple[float, Rule] = (0.0, ())
        for _ in range(_MOST_CONDITIONS):
            grown = {}
            for rule in beam:
                used = {condition.column for condition in rule}
                for score, new in self._best_conditions(
                    rule, [*used] if len(used) >= _MOST_COLUMNS else everywhere
                ):
                    grown[frozenset(condition[:2] for condition in new)] = score, new
            ranked = [
                self._polished(*pair)
                for pair in sorted(grown.values(), key=lambda pair: -pair[0])[:_BEAM]
            ]
            # A longer rule is harder to read, so it must be clearly better.
            if ranked and (top := max(ranked, key=lambda pair: pair[0]))[0] > 1.05 * best[0]:
                best = top
            beam = [rule for _, rule in ranked]
        return best[1]

    def _polished(self, score: float, rule: Rule) -> tuple[float, Rule]:
        """Each condition is set anew beside the others."""
        for _ in range(len(rule) * (len(rule) > 1)):
            first, rule = rule[0], (*rule[1:], rule[0])
            for new_score, new in self._best_conditions(rule[:-1], [first.column]):
                if new_score > score:
                    score, rule = new_score, new
        return score, rule


def _halves(rows: Array, most: int) -> list[Array]:
    """Of the distinct rows, since a row's copy in the other half would confirm anything."""
    from pandas import DataFrame
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(DataFrame(rows, copy=False), index=False).to_numpy()
    distinct = np.random.default_rng(0).permutation(np.unique(hashes, return_index=True)[1])
    return [distinct[0::2][:most], distinct[1::2][:most]]


def find_segments(
    space: Space, rows: Array, hit: Array, example: Callable[[int], Any] = lambda at: None
) -> list[Segment]:
    from scipy.stats import hypergeom

    growing, checking = _halves(rows, max(2000, _MOST_CELLS // space.size))
    binning = Bins.of(space, rows[growing], 128, most_categories=10**6)
    bins = np.stack(
        [binning.in_column(at, values).astype(np.int32) for at, values in enumerate(rows.T)]
    )
    ordered = [column.kind not in ("category", "boolean") for column in space.column_types]
    segments, sizes = [], np.diff(binning.starts).tolist()
    for _ in range(_MOST_RULES):
        if not hit[growing].any() or not len(checking):
            break
        rule = _Grower(ordered, sizes, bins[:, growing], hit[growing]).grow()
        covered = _covers(rule, bins)
        inside = hit[checking][covered[checking]]
        chance = hypergeom.sf(inside.sum() - 1, len(checking), hit[checking].sum(), len(inside))
        least = min(_LEAST_LIFT * hit.mean(), (1 + hit.mean()) / 2)
        stands_out = len(inside) and min(inside.mean(), hit[covered].mean()) >= least
        if not rule or not stands_out or not chance < _SIGNIFICANCE:
            break
        rule = tuple(sorted(rule, key=lambda condition: condition[:2]))
        segments.append(
            Segment(
                " and ".join(
                    _text(space, binning, condition, rows[:, condition.column])
                    for condition in rule
                ),
                [*dict.fromkeys(space.feature_names[condition.column] for condition in rule)],
                int(covered.sum()),
                float(covered.mean()),
                float(hit[covered].mean()),
                float(inside.mean()),
                example(int(checking[covered[checking] & hit[checking]].min())),
            )
        )
        growing, checking = growing[~covered[growing]], checking[~covered[checking]]
    return segments


def _text(space: Space, binning: Bins, condition: _Condition, values: Array) -> str:
    name, column = space.feature_names[condition.column], space.column_types[condition.column]
    edges, inside = np.append(binning.edges[condition.column], np.nan), condition.inside
    if condition.side == "among":
        negated = inside.sum() > (~inside).sum() or (inside[:-1].all() and not inside[-1])
        return (
            f"{name} is "
            f"{'not ' * int(negated)}{' or '.join(map(column.text, edges[inside != negated]))}"
        )
    edge = edges[inside.sum() if condition.side == "under" else inside.argmax()]
    kept = values[values < edge if condition.side == "under" else values >= edge]
    if kept.min() == kept.max():
        return f"{name} is {column.text(kept[0])}"
    return f"{name} {'under' if condition.side == 'under' else 'at least'} {column.text(edge)}"
