"""Gathers the evidence on a copy, from the seeds, the search's probes and the layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import brief
from ...core.tolerances import CLEAR_DIFFERENCE
from ...judging.backstop import unseen_differences
from ...judging.batch import join
from ...judging.gate import plain
from ...judging.truth import interval
from ...methods.stress import TONES
from ...models.base import Model
from ...readers.seeds import Seeds
from ...spaces import Space
from ...spec import Setup
from ..base import Search
from .cost import Cost, accuracies, counts_signal, weigh_cost
from .inside import Inside, look_inside, with_probes
from .outputs import Compared, Signal, batch_dependence, compare, on_an_edge
from .record import CheckRecord, Shown, save_evidence
from .suspects import explain
from .verdict import BROKEN, LOSSY, ROUNDING, SAME, UNPROVEN, Evidence, weigh


class Effort(NamedTuple):
    probes: int
    steps: int
    dissected_seeds: int


# For models with up to this many activations per input.
_EFFORTS = {
    3e5: Effort(144, 6, 32),
    2e6: Effort(48, 4, 16),
    1.5e7: Effort(20, 3, 8),
    np.inf: Effort(20, 2, 4),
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


@dataclass
class OnSeeds:
    """The seeds that have been compared so far. They are drawn at random."""

    setup: Setup

    def __post_init__(self) -> None:
        self.signal = Signal(self.setup.problem.models[0].spec.heads)
        rng = np.random.default_rng(self.setup.spec.random_seed)
        self.waiting = rng.permutation(len(self.setup.schedule.seeds))
        self.positions, self.unreadable = list[int](), list[str]()
        self._parts: list[Compared] = []

    def read(self, count: int) -> None:
        problem, every = self.setup.problem, self.setup.schedule.seeds
        drawn, self.waiting = np.sort(self.waiting[:count]).tolist(), self.waiting[count:]
        readable = [*filter(every.is_readable, drawn)]
        self.unreadable += [str(every.names[at]) for at in sorted({*drawn} - {*readable})]
        if readable:
            batches = every.select(readable).batches(problem.batch_size)
            self._parts.append(compare(problem.models, problem.oracle, batches, self.signal))
            self.positions += readable
        elif not self.positions:
            self.read(count)

    @property
    def compared(self) -> Compared:
        return join(self._parts)

    @property
    def seeds(self) -> Seeds:
        return self.setup.schedule.seeds.select(self.positions)

    def cost(self, min_agreement: float) -> Cost:
        """More seeds are read while those so far cannot tell."""
        while True:
            lost = self.signal.lost if counts_signal(self.setup) else None
            cost = weigh_cost(self.compared, lost, min_agreement)
            if cost.too_high is not None or not len(self.waiting):
                return cost
            self.read(len(self.positions))


def judge(
    setup: Setup,
    folder: Path,
    search: Search,
    min_agreement: float,
    max_seeds: int | None,
) -> CheckRecord:
    models, oracle, size = setup.problem.models, setup.problem.oracle, setup.problem.batch_size
    read = OnSeeds(setup)
    read.read(max_seeds or len(read.waiting))
    cost = read.cost(min_agreement)
    seeds, on_seeds = read.seeds, read.compared
    # The layers are compared on the worst seeds, and on others from all over the set.
    count = effort_for(models[0], seeds.space).dissected_seeds
    spread = np.linspace(0, len(seeds) - 1, count).round().astype(int)
    chosen = list(dict.fromkeys([*spread[:1], *_worst(on_seeds)[: count // 4], *spread]))[:count]
    tried = [Tried(seeds.load([at])[0], seeds.names[at], "") for at in chosen]
    evidence, inside = _from_the_seeds(setup, on_seeds, np.stack([one.values for one in tried]))
    evidence = _allow_for_edges(setup, evidence, seeds)
    if not evidence.is_proved_broken:
        evidence, inside = _from_the_search(setup, evidence, inside, tried, search)
        evidence = _allow_for_edges(setup, evidence, seeds, tried[len(chosen) :])
    verdict, cause = weigh(evidence)
    layer, ranked = inside.fault.layer if inside.fault else None, []
    if verdict == BROKEN and not inside.fault and evidence.gives_another_kind:
        layer = inside.last_layer
    if verdict in (SAME, ROUNDING) and (unseen := unseen_differences(models, oracle, seeds, size)):
        verdict, cause = BROKEN if verdict == SAME else UNPROVEN, str(unseen[0])
    if verdict in (SAME, ROUNDING) and cost.too_high:
        verdict = LOSSY
    seeds_needed = cost.seeds_needed if verdict == ROUNDING else 0
    passed = verdict in (SAME, ROUNDING) and not seeds_needed
    seeds_show_it = not passed and not (inside.fault and inside.fault.dormant)
    sample = seeds.space, seeds.spread(32), setup.class_names
    if seeds_show_it and (slip := explain(models[0], models[1], *sample)):
        verdict, cause, seeds_needed = BROKEN, slip, 0
    notes = [inside.note, *(f"Left out, since it cannot be read: {n}" for n in read.unreadable[:3])]
    if verdict == LOSSY and inside.rounding:
        try:
            rounding = inside.rounding()
            layer, cause, ranked = rounding.layer, rounding.cause, rounding.layers
        except Exception as error:  # Whatever a runtime makes of a graph with tensors replaced.
            notes.append(f"The layers could not be ranked ({brief(error)}).")

    equal, on_probes = int(on_seeds.equal.sum()), evidence.probes
    rows = [
        *(inside.fault.rows if inside.fault else ()),
        *_worst(join([on_seeds[np.array(chosen)], on_probes])),
    ]
    labels = None if setup.labels is None else setup.labels[read.positions]
    return CheckRecord(
        verdict=verdict,
        passed=passed,
        layer=layer,
        cause=cause,
        agreement=equal / len(seeds),
        interval=interval(equal, len(seeds)),
        min_agreement=min_agreement,
        signal_lost=read.signal.lost,
        accuracy=None if labels is None else accuracies(on_seeds, labels, oracle.is_right),
        seeds=len(seeds),
        seeds_needed=seeds_needed,
        probes=len(tried) - len(chosen),
        precision=inside.precision,
        error=on_seeds.relative_error,
        largest_gap=float(on_seeds.gap.max()),
        largest_gap_found=float(on_probes.gap.max(initial=0)),
        failures=int(on_seeds.failed[:, 1].sum()),
        ties=int(on_seeds.tied.sum()),
        batch_dependence=evidence.batch_dependence[1],
        dynamic=inside.dynamic,
        layers=inside.layers,
        rounding=ranked,
        evidence=_save(folder, setup, [tried[row] for row in [*dict.fromkeys(rows)][:_SHOWN]]),
        notes=[note for note in notes if note],
    )


def _from_the_seeds(setup: Setup, on_seeds: Compared, sample: Array) -> tuple[Evidence, Inside]:
    models, link = setup.problem.models, setup.problem.oracle.link
    # One may give logits and the other probabilities, which is a fault unless it was announced.
    same_kind = len({tuple(head.probabilities for head in m.spec.heads) for m in models}) == 1
    announced = bool(models[1].loaded.output or models[1].loaded.adapter.output)
    inside = look_inside(models, sample, same_kind=same_kind)
    source, copy = (batch_dependence(model, link, sample) for model in models)
    evidence = Evidence(
        seeds=on_seeds,
        probes=on_seeds[np.arange(0)],
        precision=inside.precision,
        dissected=bool(inside.layers),
        fault=inside.fault,
        output_excess=inside.output_excess,
        batch_dependence=(source, copy),
        gives_another_kind=not same_kind and not announced,
        dynamic=inside.dynamic,
    )
    return evidence, inside


def _from_the_search(
    setup: Setup, evidence: Evidence, inside: Inside, tried: list[Tried], search: Search
) -> tuple[Evidence, Inside]:
    """Adds the probes to `tried`. One that changed no output may still show a layer's fault."""
    problem, (outcomes, stopped), first = setup.problem, search(), len(tried)
    tried += [
        Tried(outcome.proposal, setup.schedule.name(outcome.task), outcome.facts["probe"])
        for outcome in outcomes
        if outcome.proposal is not None
    ]
    if stopped:
        evidence = replace(evidence, unfinished=f"The search did not finish: {stopped}.")
    elif len(tried) == first and not problem.constraint.holds_all_fixed:
        evidence = replace(evidence, unfinished="The search found no input that it may try.")
    if len(tried) == first:
        return evidence, inside
    inputs, size = np.stack([one.values for one in tried]), problem.batch_size
    batches = (inputs[at : at + size] for at in range(first, len(inputs), size))
    probes, names = compare(problem.models, problem.oracle, batches), [one.probe for one in tried]
    inside = with_probes(inside, inputs, np.arange(len(tried)) >= first, np.isin(names, [*TONES]))
    return replace(
        evidence, probes=probes, fault=inside.fault, dissected=bool(inside.layers)
    ), inside


def _allow_for_edges(
    setup: Setup, evidence: Evidence, seeds: Seeds, probes: Sequence[Tried] = ()
) -> Evidence:
    source, link = setup.problem.models[0], setup.problem.oracle.link
    if not source.loaded.adapter.takes_tables:
        return evidence
    apart = [
        np.flatnonzero(x.difference > CLEAR_DIFFERENCE) for x in (evidence.seeds, evidence.probes)
    ]
    rows = np.concatenate(
        [seeds.load(apart[0]), *(probes[at].values[None] for at in apart[1].tolist())]
    )
    return replace(evidence, only_on_edges=bool(len(rows) and on_an_edge(source, link, rows).all()))


def _worst(compared: Compared) -> list[int]:
    """Where only the copy fails, then where the answers differ, then by the gap."""
    fails = compared.failed[:, 1] & ~compared.failed[:, 0]
    return np.lexsort((-compared.difference, -compared.gap, compared.equal, ~fails)).tolist()


def _save(folder: Path, setup: Setup, tried: list[Tried]) -> list[Shown]:
    oracle, inputs = setup.problem.oracle, np.stack([attempt.values for attempt in tried])
    scores = np.stack([model.scores(inputs, alone=True) for model in setup.problem.models])
    with np.errstate(all="ignore"):
        answers, gaps = oracle.answers(scores).swapaxes(0, 1), plain(oracle.gap(scores))
        sizes = np.nan_to_num(oracle.gap(scores), nan=np.inf)
    # A layer's worst input may hardly move the outputs, and then shows a reader nothing.
    sizes[sizes <= CLEAR_DIFFERENCE] = 0  # Among gaps of float error, the layer's own order stands.
    order = np.argsort(-sizes, kind="stable")
    shown: list[Shown] = []
    for row in order[sizes[order] >= min(sizes.max(), CLEAR_DIFFERENCE)]:
        attempt = tried[row]
        parts = oracle.split(plain(answers[row]), setup.class_names).values()
        texts = ["; ".join(each) for each in zip(*(part.texts for part in parts), strict=True)]
        texts = [
            t if np.isfinite(s).all() else "NaN" for t, s in zip(texts, scores[:, row], strict=True)
        ]
        file = save_evidence(folder, setup.schedule.seeds.space, len(shown), attempt.values)
        shown.append(Shown(file, attempt.seed, attempt.probe, texts, gaps[row]))
    return shown
