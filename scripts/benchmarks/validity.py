"""What the outside-the-data mark flags, and whether findings on photographs are still pictures."""

from collections.abc import Callable
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore.constraints.conditions import effects
from deepxplore.questions.differ.realism import spoilt

from .common import Row, Setup, scratch_run

Change = Callable[[dx.Array, np.random.Generator], Any]


def _signs(levels: int) -> Change:
    return lambda seed, rng: seed + rng.choice([-levels, levels], seed.shape)


def _effect(effect: Callable[[dx.Array, float, int], dx.Array], amount: float) -> Change:
    return lambda seed, rng: effect(seed, amount, int(rng.integers(2**31)))


def _flip_five_pixels(seed: dx.Array, rng: np.random.Generator) -> dx.Array:
    places, changed = tuple(rng.integers(side, size=5) for side in seed.shape[:2]), seed.copy()
    changed[places] = 255 * (seed[places] < 128)
    return changed


MILD: dict[str, Change] = {
    "8 levels brighter or darker": lambda seed, rng: seed + rng.choice([-8, 8]),
    "every value off by 2": _signs(2),
    "every value off by 8": _signs(8),
    "noise of 5 levels": _effect(effects.noise, 5),
    "blur of 0.7 pixels": _effect(effects.blur, 0.7),
    "JPEG quality 60": _effect(effects.jpeg, 60),
    "shift of 1 pixel": _effect(effects.shift_x, 1),
    "rotation of 5 degrees": _effect(effects.rotation, 5),
    "5 pixels flipped": _flip_five_pixels,
}
RUINOUS: dict[str, Change] = {
    "blank": lambda seed, rng: np.full(seed.shape, rng.integers(256)),
    "uniform noise alone": lambda seed, rng: rng.integers(256, size=seed.shape),
    "noise of 5 to 60 levels alone": lambda seed, rng: rng.normal(
        rng.uniform(30, 220), rng.uniform(5, 60), seed.shape
    ),
    "30% of the contrast": _effect(effects.contrast, 0.3),
    "fog of 80%": _effect(effects.fog, 80),
    "180 levels brighter or darker": lambda seed, rng: seed + rng.choice([-180, 180]),
}


def share_marked(seeds: dx.Array, change: Change) -> float:
    """A percentage of these 8-bit pictures."""
    rng = np.random.default_rng(0)
    changed = np.stack([change(seed, rng) for seed in seeds]).clip(0, 255).round()
    return 100 * float(spoilt(dx.Space.image(*seeds.shape[1:]), seeds, changed).mean())


def _findings(what: str, models: list[dx.Model], seeds: dx.Seeds, **options: Any) -> Row:
    with scratch_run(models, seeds, criterion=None, **options) as found:
        before, after = found.seeds(), found.inputs()
        unmarked = sum(not finding.outside_data for finding in found)
    contrast = after.std(axis=(1, 2, 3)) / before.std(axis=(1, 2, 3))
    clipped = (np.isin(after, (0, 255)) & (after != before)).mean(axis=(1, 2, 3))
    return {
        "what": what,
        "findings": len(after),
        "unmarked": unmarked,
        "least contrast kept": float(contrast.min(initial=1)),
        "most newly clipped": float(clipped.max(initial=0)),
    }


def mark_rates(setup: Setup) -> list[Row]:
    sets = {"digits": setup.seeds}
    if setup.photos:
        sets["photographs"] = dx.load_seeds(setup.photos, input_size=(224, 224))
    pictures = {name: seeds.load(range(len(seeds))[:200]) for name, seeds in sets.items()}
    return [
        {"what": what}
        | {f"% of {name} marked": share_marked(seeds, change) for name, seeds in pictures.items()}
        for what, change in (MILD | RUINOUS).items()
    ]


def run(setup: Setup) -> list[Row]:
    rows = mark_rates(setup)
    rows.append(_findings("LeNets, lighting", setup.models, setup.seeds, max_seeds=setup.size(200)))
    if setup.photos:
        model = dx.load_model("timm:resnet18.a1_in1k")
        seeds = setup.photographs(model, setup.size(50))
        for name in ("lighting", "occlusion", "blackout", "linf", "exposure", "contrast", "fog"):
            rows.append(
                _findings(f"ResNet-18, {name}", [model], seeds, constraint=name, shrink=False)
            )
    return rows
