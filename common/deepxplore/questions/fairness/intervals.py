"""Intervals for the rates or means of groups, and for the ratios of rates."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array


class Estimates(NamedTuple):
    value: Array
    low: Array
    high: Array

    def at(self, *index: object) -> "Estimates":
        return Estimates(*(array[index] for array in self))  # type: ignore[index]


def estimate(decided: list[Array], *, are_values: bool, comparisons: int = 1) -> Estimates:
    """[groups, decisions], by Student for values and by Wilson for rates.

    With Bonferroni's correction, so many comparisons hold together at 95%.
    """
    from scipy.special import ndtri, stdtrit

    tail, count = 0.025 / comparisons, np.array([[len(rows)] for rows in decided])
    mean = np.array([rows.mean(axis=0) for rows in decided])
    if are_values:
        freedom = np.maximum(count - 1, 1)
        spread = np.array([rows.std(axis=0) for rows in decided])
        reach = np.where(count > 1, -stdtrit(freedom, tail) * spread / np.sqrt(freedom), np.inf)
        return Estimates(mean, mean - reach, mean + reach)
    weight = ndtri(tail) ** 2 / count
    centre = (mean + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return Estimates(mean, (centre - reach).clip(0, mean), (centre + reach).clip(mean, 1))


def highest_ratio(top: Estimates, bottom: Estimates) -> Array:
    """The upper limit of a ratio of rates, by Donner and Zou's MOVER, which allows a rate of 0."""
    both = top.value * bottom.value
    above = top.high * (2 * top.value - top.high)
    below = bottom.low * (2 * bottom.value - bottom.low)
    with np.errstate(all="ignore"):
        limit = (both + np.sqrt(np.maximum(both**2 - above * below, 0))) / below
    return np.where(below > 0, limit, np.inf)


def ratio_interval(top: Estimates, bottom: Estimates) -> tuple[float, float]:
    return float(1 / highest_ratio(bottom, top)), float(highest_ratio(top, bottom))
