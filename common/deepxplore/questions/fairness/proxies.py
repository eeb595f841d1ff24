"""The columns that carry the gap between two groups, each tested by shuffling it."""

from collections.abc import Callable

import numpy as np

from ...constraints.records.attributes import one_hot_groups
from ...constraints.records.twins import Twins
from ...core.arrays import Array
from ..differ.census import Census
from .groups import Proxy

_DRAWS, _MOST_TESTED = 5000, 20
_LEAST_SHARE, _STANDARD_ERRORS = 0.1, 3


def find_proxies(
    census: Census,
    twins: Twins,
    decide: Callable[[Array], Array],
    members: tuple[Array, Array],
    gap: float,
) -> list[Proxy]:
    """`members` are the row numbers of the lower and the higher group, which are `gap` apart.

    Any shuffle makes odd rows, which may close a gap by themselves. So a proxy must close more of
    it when shuffled across the groups than within each.
    """
    rng, rows, pooled = np.random.default_rng(0), census.rows, np.concatenate(members)

    def draw(lower: Array, higher: Array) -> Array:
        return rows[np.concatenate([rng.choice(lower, _DRAWS), rng.choice(higher, _DRAWS)])]

    sample, within, across = draw(*members), draw(*members), draw(pooled, pooled)
    counts = np.minimum([len(group) for group in members], _DRAWS)

    def shuffled(columns: list[int], donors: Array) -> Array:
        changed = sample.copy()
        changed[:, columns] = donors[:, columns]
        return np.ma.masked_invalid(decide(changed).reshape(2, _DRAWS))

    proxies = []
    for columns in _suspects(census, twins, sample):
        mixed = shuffled(columns, across)
        effect = shuffled(columns, within) - mixed
        closed = effect[1].mean() - effect[0].mean()
        error = np.sqrt((effect.var(axis=1) / counts).sum())
        share = 1 - (mixed[1].mean() - mixed[0].mean()) / gap
        if closed > _STANDARD_ERRORS * error and min(share, closed / gap) >= _LEAST_SHARE:
            names = [census.space.feature_names[at] for at in columns]
            proxies.append(Proxy(names, float(share)))
    return sorted(proxies, key=lambda proxy: -proxy.share)


def _suspects(census: Census, twins: Twins, sample: Array) -> list[list[int]]:
    """The columns in which the two halves of the sample differ most. Tied ones go together."""
    bins, unit = twins.relations.bins, np.arange(census.space.size)
    ties = [tied for tied, _ in twins.relations.ties]
    for columns in map(np.asarray, (*ties, *one_hot_groups(census.space, sample).values())):
        unit[np.isin(unit, unit[columns])] = unit[columns].min()
    unit[twins.columns] = -1
    lower, higher = (
        np.bincount(bins(half).ravel(), minlength=bins.total) for half in np.split(sample, 2)
    )
    apart = np.add.reduceat(np.abs(lower - higher), bins.starts[:-1])
    ranked = [number for number in dict.fromkeys(unit[np.argsort(-apart)]) if number >= 0]
    return [np.flatnonzero(unit == number).tolist() for number in ranked[:_MOST_TESTED]]
