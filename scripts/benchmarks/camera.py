"""`camera` on ResNet-18, beside an exhaustive grid and a random search."""

from itertools import combinations, product
from typing import Any

import numpy as np

import deepxplore as dx

from .common import Row, Setup, scratch_run

_SINGLE, _PAIRED = np.arange(8, 0, -1) / 8, (1, 0.5)


def exhaustive_grid(transforms: Any) -> dx.Array:
    """Strengths: eight for each side alone, and two by two for every pair. The strongest first."""
    sides = np.eye(len(transforms.sides))
    singles = [strength * side for strength in _SINGLE for side in sides]
    pairs = [
        a * sides[first] + b * sides[second]
        for a, b in product(_PAIRED, repeat=2)
        for first, second in combinations(range(len(sides)), 2)
        if transforms.sides[first].column != transforms.sides[second].column
    ]
    return np.array(singles + pairs)


def first_break(model: dx.Model, space: dx.Space, seed: dx.Array, tries: dx.Array) -> float:
    """The strength of the first try that changes the answer, or infinity."""
    transforms, answer = _transforms(space), model.scores(seed[None]).argmax()
    for strengths in np.array_split(tries, -(-len(tries) // 8)):
        seeds = np.repeat(seed[None], len(strengths), axis=0)
        inputs = transforms.apply(seeds, transforms.amounts(strengths))
        broken = (model.scores(inputs).argmax(axis=1) != answer) & ~space.washed_out(seeds, inputs)
        if broken.any():
            return float(strengths[broken.argmax()].sum())
    return np.inf


def _transforms(space: dx.Space) -> Any:
    return dx.Camera().bind(space).transforms()


def _strength(transforms: Any, transform: dict[str, float]) -> float:
    amounts = transforms.listed(transform)
    return sum(max(0, (amounts[s.column] - s.near) / (s.far - s.near)) for s in transforms.sides)


def run(setup: Setup) -> list[Row]:
    model = dx.load_model("timm:resnet18.a1_in1k")
    seeds = setup.photographs(model, setup.size(100))
    transforms, rng = _transforms(seeds.space), np.random.default_rng(0)
    with scratch_run([model], seeds, constraint="camera", criterion=None) as result:
        found = {own.seed: _strength(transforms, own.transform or {}) for own in result}
        budget = result.info["model_calls"] / len(seeds)
    grid, shape = exhaustive_grid(transforms), (round(budget), len(transforms.sides))
    ours, by_grid, by_chance = np.array([found.get(name, np.inf) for name in seeds.names]), [], []
    for [seed] in seeds.batches(1):
        by_grid.append(first_break(model, seeds.space, seed, grid) < np.inf)
        chosen = rng.random(shape).argsort(axis=1) < rng.integers(1, 3, (shape[0], 1))
        draws = chosen * rng.random(shape)
        by_chance.append(first_break(model, seeds.space, seed, draws[draws.sum(axis=1).argsort()]))
    broken, random = np.array(by_grid), np.array(by_chance)
    both = np.isfinite(ours) & np.isfinite(random)
    rows: list[Row] = [{"search": "grid", "calls a seed": len(grid), "broken": int(broken.sum())}]
    for name, own, other in (("camera", ours, random), ("random, its mildest", random, ours)):
        rows.append(
            {
                "search": name,
                "calls a seed": budget,
                "broken": int(np.isfinite(own).sum()),
                "% of the grid's": 100 * float(np.isfinite(own[broken]).mean()),
                "median strength": float(np.median(own[both])),
                "milder on": int((own < other)[both].sum()),
            }
        )
    return rows
