"""Compares the protected groups on the real rows: their rates, their errors and the widest gap."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from ...constraints import TwinRecords
from ...constraints.records.attributes import Attribute
from ...constraints.records.twins import Twins, positions
from ...core.arrays import Array
from ...spec import Setup
from ..differ.census import Census
from .columns import are_withheld, ignores
from .decisions import Decisions
from .groups import MEAN, Gap, Group, Groups
from .intervals import Estimates, estimate, highest_ratio, ratio_interval
from .proxies import find_proxies

FOUR_FIFTHS = 0.8
_LEAST_REFERENCE_ROWS = 30


def weigh_groups(setup: Setup, census: Census, given: str | None, follow: Sequence[str]) -> Groups:
    """`given` is the favourable decision, if the user named it."""
    problem, space = setup.problem, census.space
    assert isinstance(problem.constraint, TwinRecords)
    twins, [model] = problem.constraint.twins, problem.models
    decisions = Decisions.of(model, problem.oracle, setup.class_names)
    favourable = decisions.favourable(given)
    decided = decisions(census.rows) if decisions.names else np.full((len(census.rows), 1), np.nan)
    answered = ~np.isnan(decided[:, 0])

    groups, gaps, tied = [], [], {}
    for attribute in twins.attributes(space.feature_names):
        tied[attribute.name] = _tied(census, twins, attribute)
        rated, members = [], []
        for group, is_member in _groups(census, attribute):
            if len(numbers := np.flatnonzero(is_member & answered)):
                labels = setup.labels
                errors = (
                    None if labels is None else decisions.errors(decided[numbers], labels[numbers])
                )
                rated.append(replace(group, errors=errors))
                members.append(numbers)
            else:
                groups.append(group)
        if not rated:
            continue
        by_group = [decided[numbers] for numbers in members]
        groups += _with_rates(rated, by_group, decisions)
        if len(rated) > 1:
            gaps.append(_gap(census, twins, decisions, rated, members, by_group, favourable))
    moved = [*twins.columns, *positions(follow, space)]
    withheld, alike = are_withheld(space, moved), not (census.differing | census.failed).any()
    ignored = withheld or (alike and ignores(model, census.rows, moved))
    by_name = bool(favourable) and given is None
    return Groups(groups, tied, gaps, favourable, by_name, withheld, ignored)


def _tied(census: Census, twins: Twins, attribute: Attribute) -> list[str]:
    tied = {
        at for column in attribute.columns for at in twins.relations.tied_to(column, census.rows)
    }
    return [census.space.feature_names[at] for at in sorted(tied - {*attribute.columns})]


def _groups(census: Census, attribute: Attribute) -> Iterator[tuple[Group, Array]]:
    codes = attribute.codes(census.rows)
    for code, value in enumerate([*attribute.level_names(census.space), "(missing)"]):
        if (members := codes == code).any():
            counts = int(members.sum()), int(census.differing[members].sum())
            yield Group(attribute.name, value, *counts, census.directions(members)), members


def _with_rates(groups: list[Group], decided: list[Array], decisions: Decisions) -> Iterator[Group]:
    found = estimate(decided, are_values=decisions.are_values)
    # A handful of rows easily has the highest rate, and is a poor yardstick.
    large = np.array([[len(rows) >= _LEAST_REFERENCE_ROWS] for rows in decided])
    references = (found.value + (large & (found.value > 0))).argmax(axis=0)
    for number, group in enumerate(groups):
        rate, interval, ratio, ratio_limits = {}, {}, {}, {}
        for at, name in enumerate(decisions.names):
            ours, theirs = found.at(number, at), found.at(references[at], at)
            rate[name] = float(ours.value)
            if np.isfinite(ours.low):
                interval[name] = float(ours.low), float(ours.high)
            if theirs.value > 0 and not decisions.are_values:
                ratio[name] = float(ours.value / theirs.value)
                if number != references[at]:
                    ratio_limits[name] = ratio_interval(ours, theirs)
        if decisions.are_values:
            yield replace(group, mean=rate[MEAN], interval=interval)
        else:
            yield replace(
                group, rate=rate, interval=interval, ratio=ratio, ratio_interval=ratio_limits
            )


def _gap(
    census: Census,
    twins: Twins,
    decisions: Decisions,
    groups: list[Group],
    members: list[Array],
    decided: list[Array],
    favourable: str | None,
) -> Gap:
    """Where the favourable decision is not known, it could be any, so each is tried."""
    names, are_values = decisions.names, decisions.are_values
    tried = [names.index(favourable)] if favourable in names else range(len(names))
    comparisons = math.comb(len(groups), 2) * max(len(tried) - 1, 1)
    strict = estimate(decided, are_values=are_values, comparisons=comparisons)
    nearness, low, high, at = min(_furthest_pair(strict, at, are_values) for at in tried)
    plain = estimate(decided, are_values=are_values)
    lower, higher = plain.at(low, at), plain.at(high, at)
    if are_values:
        nearest = np.array([strict.high[low, at], strict.low[high, at]]).reshape(2, 1, 1)
        significant = nearness < 0
        clear = significant and bool(decisions.oracle.margin(nearest)[0] > 0)
    else:
        significant, clear = nearness < 1, nearness < FOUR_FIFTHS

    def decide(rows: Array) -> Array:
        return decisions(rows)[:, at]

    pair, width = (members[low], members[high]), float(higher.value - lower.value)
    return Gap(
        column=groups[0].column,
        decision=names[at],
        group=groups[low].value,
        reference=groups[high].value,
        lower=float(lower.value),
        higher=float(higher.value),
        interval=None if are_values or not higher.value else ratio_interval(lower, higher),
        significant=significant,
        clear=clear,
        proxies=find_proxies(census, twins, decide, pair, width) if significant else [],
    )


def _furthest_pair(found: Estimates, at: int, are_values: bool) -> tuple[float, int, int, int]:
    """The upper limit of their ratio or difference, the lower group, the higher, and `at`."""
    order = np.argsort(found.value[:, at], kind="stable")
    low, high = (order[side] for side in np.triu_indices(len(order), 1))
    lower, higher = found.at(low, at), found.at(high, at)
    nearness = lower.high - higher.low if are_values else highest_ratio(lower, higher)
    pair = nearness.argmin()
    return float(nearness[pair]), int(low[pair]), int(high[pair]), at
