"""Guided, the paper's method and the random control under the three image constraints."""

from typing import Any

import numpy as np

import deepxplore as dx

from .common import Row, Setup, scratch_run, share_found


def least_offsets(setup: Setup, seeds: dx.Array) -> dx.Array:
    """The least brightness offset that gives a finding, by trying every one; 256 if none does."""
    least, oracle, space = np.full(len(seeds), 256), dx.Labels(), setup.seeds.space
    for offset in sorted(range(-255, 256), key=abs)[1:]:
        images = np.clip(seeds + offset, 0, 255)
        rows = np.flatnonzero((least == 256) & ~space.washed_out(seeds, images))
        if len(rows):
            scores = np.stack([model.scores(images[rows]) for model in setup.models])
            least[rows[oracle.margin(scores) > oracle.safety]] = abs(offset)
    return least


def run(setup: Setup) -> list[Row]:
    rows = []
    for constraint in ("lighting", "occlusion", "blackout"):
        sizes: dict[str, dict[Any, float]] = {}
        for method in ("deepxplore", "guided", "random"):
            shrink = method == "guided"
            with scratch_run(
                setup.models, setup.seeds, constraint=constraint, method=method, shrink=shrink
            ) as result:
                own = sizes[method] = {finding.seed: finding.distance["l1"] for finding in result}
                both = own.keys() & sizes["deepxplore"].keys()
                ours, papers = (
                    [found[seed] for seed in both] or [1] for found in (own, sizes["deepxplore"])
                )
                row = {
                    "constraint": constraint,
                    "method": method + ", shrunk" * shrink,
                    "found %": share_found(result),
                    "findings/s": len(own) / result.info["seconds"]["search"],
                    "median L1, of the paper method's": float(np.median(ours) / np.median(papers)),
                }
                if shrink and constraint == "lighting":
                    offsets = np.array([finding.distance["linf"] for finding in result])
                    near = offsets <= least_offsets(setup, result.seeds()) + 2
                    row["% within 2 of the least offset"] = 100 * float(near.mean())
                rows.append(row)
    return rows
