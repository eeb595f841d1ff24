"""Gathers the evidence on a copy, from the seeds, the search's probes and the layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...judging.backstop import unseen_differences
from ...judging.batch import Outcome, join
from ...judging.gate import plain
from ...judging.truth import interval
from ...methods.stress import TONES
from ...models.base import Model
from ...spaces import Space
from ...spec import Setup
from .inside import look_inside
from .outputs import Compared, batch_dependence, compare
from .record import CheckRecord, Shown, save_evidence
from .suspects import explain
from .verdict import BROKEN, ROUNDING, SAME, UNPROVEN, Evidence, weigh


class Effort(NamedTuple):
    probes: int
    steps: int
    dissected_seeds: int


# For models with up to this many activations per input.
_EFFORTS = {
    3e5: Effort(144, 6, 32),
    2e6: Effort(48, 6, 16),
    1.5e7: Effort(24, 6, 8),
    np.inf: Effort(24, 2, 4),
}
_SHOWN = 5


def effort_for(source: Model, space: Space) -> Effort:
    values = sum(source.neurons.layers("position").values()) or 50 * space.size
    return next(effort for most, effort in _EFFORTS.items() if values <= most)


class Tried(NamedTuple):
    """An input, its seed's name, and what was done to that."""

    values: Array
    seed: Any
    probe: str


def judge(
    setup: Setup,
    folder: Path,
    outcomes: Sequence[Outcome],
    stopped: str | None,
    min_agreement: float | None,
) -> CheckRecord:
    models, oracle, size = setup.problem.models, setup.problem.oracle, setup.problem.batch_size
    source, copy = models
    # One may give logits and the other probabilities, which is a fault unless it was announced.
    same_kind = len({tuple(head.probabilities for head in m.spec.heads) for m in models}) == 1
    announced = bool(copy.loaded.output or copy.loaded.adapter.output)
    seeds, unreadable = setup.schedule.seeds.readable()
    # A probe that changed no output counts too, since a layer may still have gone wrong on it.
    probes = [
        Tried(outcome.proposal, setup.schedule.name(outcome.task), outcome.facts["probe"])
        for outcome in outcomes
        if outcome.proposal is not None
    ]
    on_seeds = compare(models, oracle, seeds.batches(size))
    probed = [
        np.stack([probe.values for probe in probes[at : at + size]])
        for at in range(0, len(probes), size)
    ]
    on_probes = compare(models, oracle, probed) if probes else on_seeds[np.arange(0)]

    # The layers are compared on the worst seeds, and on others from all over the set.
    count = effort_for(source, seeds.space).dissected_seeds
    spread = np.linspace(0, len(seeds) - 1, count).round().astype(int)
    chosen = list(dict.fromkeys([*spread[:1], *_worst(on_seeds)[: count // 4], *spread]))[:count]
    tried = [Tried(seeds.load([at])[0], seeds.names[at], "") for at in chosen] + probes
    inputs, is_seed = (
        np.stack([attempt.values for attempt in tried]),
        np.arange(len(tried)) < len(chosen),
    )
    natural = np.array([attempt.probe in TONES for attempt in tried])
    inside = look_inside(models, inputs, is_seed, natural, same_kind=same_kind)

    dependence = [batch_dependence(model, oracle.link, inputs[is_seed]) for model in models]
    unfinished = stopped and f"The search did not finish: {stopped}."
    verdict, cause = weigh(
        Evidence(
            on_seeds,
            on_probes,
            inside.precision,
            bool(inside.layers),
            inside.fault,
            inside.output_excess,
            (dependence[0], dependence[1]),
            not same_kind and not announced,
            unfinished or ("" if probes else "The search found no input that it may try."),
        )
    )
    if verdict in (SAME, ROUNDING) and (unseen := unseen_differences(models, oracle, seeds, size)):
        verdict, cause = BROKEN if verdict == SAME else UNPROVEN, str(unseen[0])
    layer = inside.fault.layer if inside.fault else None
    if verdict == BROKEN and not same_kind:
        layer = layer or inside.last_layer
    seeds_show_it = verdict not in (SAME, ROUNDING) and not (inside.fault and inside.fault.dormant)
    sample = seeds.space, seeds.spread(32), setup.class_names
    if seeds_show_it and (slip := explain(source, copy, *sample)):
        verdict, cause = BROKEN, f"{slip}. Allowing for that makes the two agree."

    equal = int(on_seeds.equal.sum())
    rows = [
        *(inside.fault.rows if inside.fault else ()),
        *_worst(join([on_seeds[np.array(chosen)], on_probes])),
    ]
    notes = [inside.note, *(f"Left out: {message}" for message in unreadable[:3])]
    return CheckRecord(
        verdict=verdict,
        passed=verdict in (SAME, ROUNDING) and equal / len(seeds) >= (min_agreement or 0),
        layer=layer,
        cause=cause,
        agreement=equal / len(seeds),
        interval=interval(equal, len(seeds)),
        min_agreement=min_agreement,
        seeds=len(seeds),
        probes=len(probes),
        precision=inside.precision,
        error=on_seeds.relative_error,
        largest_gap=float(on_seeds.gap.max()),
        largest_gap_found=float(on_probes.gap.max(initial=0)),
        failures=int(on_seeds.failed[:, 1].sum()),
        ties=int(on_seeds.tied.sum()),
        batch_dependence=dependence[1],
        layers=inside.layers,
        evidence=_save(folder, setup, [tried[row] for row in [*dict.fromkeys(rows)][:_SHOWN]]),
        notes=[note for note in notes if note],
    )


def _worst(compared: Compared) -> list[int]:
    """Where only the copy fails, then where the answers differ, then by the gap."""
    fails = compared.failed[:, 1] & ~compared.failed[:, 0]
    return np.lexsort((-compared.difference, -compared.gap, compared.equal, ~fails)).tolist()


def _save(folder: Path, setup: Setup, tried: list[Tried]) -> list[Shown]:
    oracle, inputs = setup.problem.oracle, np.stack([attempt.values for attempt in tried])
    scores = np.stack([model.scores(inputs, alone=True) for model in setup.problem.models])
    with np.errstate(all="ignore"):
        answers, gaps = oracle.answers(scores).swapaxes(0, 1), plain(oracle.gap(scores))
    shown = []
    for row, attempt in enumerate(tried):
        parts = oracle.split(plain(answers[row]), setup.class_names).values()
        texts = ["; ".join(each) for each in zip(*(part.texts for part in parts), strict=True)]
        texts = [
            t if np.isfinite(s).all() else "NaN" for t, s in zip(texts, scores[:, row], strict=True)
        ]
        file = save_evidence(folder, setup.schedule.seeds.space, row, attempt.values)
        shown.append(Shown(file, attempt.seed, attempt.probe, texts, gaps[row]))
    return shown
