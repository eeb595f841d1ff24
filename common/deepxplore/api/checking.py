"""The three steps of a check: load the pair, search for differences, and judge."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.shapes import image_shape
from ..judging.batch import Outcome, join
from ..judging.gate import plain
from ..judging.soundness.inside import look_inside
from ..judging.soundness.outputs import Compared, batch_dependence, compare, interval
from ..judging.soundness.suspects import explain
from ..judging.soundness.verdict import BROKEN, ROUNDING, SAME, Evidence, weigh
from ..methods.stress import TONES, Stress
from ..models.base import Model
from ..models.comparison import prepare_models
from ..models.examination import UnrepeatableError
from ..models.loading import load_models, place_models
from ..readers.seeds import Seeds
from ..resolve.seeds import check_source, load_seeds
from ..runs.check import CheckRecord, Shown, save_evidence
from .plan import Plan, Running
from .run import Run
from .session import search
from .setup import Setup, set_up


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


@dataclass(frozen=True)
class Pair:
    """`same_kind` is False if one gives logits and the other probabilities. `meant` says that the
    user declared what the copy gives.
    """

    source: Model
    copy: Model
    seeds: Seeds
    same_kind: bool
    meant: bool

    @property
    def effort(self) -> Effort:
        values = sum(self.source.layers("position").values()) or 50 * self.seeds.space.size
        return next(effort for most, effort in _EFFORTS.items() if values <= most)


class Tried(NamedTuple):
    """An input, its seed's name, and what was done to that."""

    values: Array
    seed: Any
    probe: str


def load_pair(plan: Plan, running: Running) -> Pair:
    check_source(plan.seeds)
    options = {"allow_code": running.allow_code, "layout": plan.layout}
    source, copy = models = load_models(plan.models, plan.preprocess, plan.output, **options)
    place_models(models, running.hardware.own_device)
    _share_preprocessing(source, copy, plan.input_size)
    seeds = load_seeds(plan.seeds, models=models, **plan.reading)
    if plan.max_seeds and plan.max_seeds < len(seeds):
        drawn = np.random.default_rng(plan.seed).permutation(len(seeds))[: plan.max_seeds]
        seeds = seeds.select(np.sort(drawn))
    sample, meant = seeds.spread(32), not copy.output_inferred
    size = plan.input_size or (seeds.space.shape[:2] if seeds.resized else None)
    prepare_models([source], seeds.space, sample, size=size)
    # Values can be compared, whatever they mean.
    if len(source.heads) == 1 and source.heads[0].doubt:
        source.overrule_output("regression", sample)
    try:
        prepare_models(models, seeds.space, sample, source.output, size=size)
    except UnrepeatableError as error:
        error.in_copy = True
        raise
    kinds = [[head.probabilities for head in model.heads] for model in models]
    return Pair(source, copy, seeds, kinds[0] == kinds[1], meant)


def _share_preprocessing(source: Model, copy: Model, size: tuple[int, int] | None) -> None:
    """A copy with no preprocessing of its own gets exactly the source's inputs."""
    if copy.preprocess is not None or copy.preprocess_name != "none" or copy.rescales:
        return
    if source.preprocess is None and (published := source.preprocessing):
        height, width, _ = image_shape(copy.input_shape)
        size = (height, width) if height and width else size or published.size
        resize = published.resize if size == published.size else None
        source.preprocess = replace(published, exact=None, size=size, resize=resize)
    copy.preprocess = source.preprocess or ("none" if source.rescales else None)


def search_for_differences(
    pair: Pair, plan: Plan, running: Running
) -> tuple[Run, Setup, list[Tried]]:
    """Also gives the probes that changed no output, since a layer may still have gone wrong."""
    plan = replace(
        plan,
        models=[pair.source, pair.copy],
        seeds=pair.seeds,
        preprocess=None,
        output=None,
        method=Stress.name,
        criterion=None,
        max_seeds=pair.effort.probes,
        settings={"iterations": pair.effort.steps, **plan.settings},
        revisit=True,
    )
    setup, probes = set_up(plan, running), []

    def keep(outcome: Outcome) -> None:
        if outcome.proposal is not None:
            name = setup.schedule.name(outcome.task)
            probes.append(Tried(outcome.proposal, name, outcome.facts["probe"]))

    return search(plan, running, setup, keep), setup, probes


def judge(
    pair: Pair, setup: Setup, run: Run, probes: list[Tried], min_agreement: float | None
) -> CheckRecord:
    models, oracle, size = [pair.source, pair.copy], setup.problem.oracle, setup.problem.batch_size
    seeds, unreadable = pair.seeds.readable()
    on_seeds = compare(models, oracle, seeds.batches(size))
    probed = [
        np.stack([own.values for own in probes[at : at + size]])
        for at in range(0, len(probes), size)
    ]
    on_probes = compare(models, oracle, probed) if probes else on_seeds[np.arange(0)]

    # The layers are compared on the worst seeds, and on others from all over the set.
    count = pair.effort.dissected_seeds
    spread = np.linspace(0, len(seeds) - 1, count).round().astype(int)
    chosen = list(dict.fromkeys([*spread[:1], *_worst(on_seeds)[: count // 4], *spread]))[:count]
    tried = [Tried(seeds.load([at])[0], seeds.names[at], "") for at in chosen] + probes
    inputs, is_seed = np.stack([own.values for own in tried]), np.arange(len(tried)) < len(chosen)
    natural = np.array([own.probe in TONES for own in tried])
    inside = look_inside(models, inputs, is_seed, natural, same_kind=pair.same_kind)

    dependence = [batch_dependence(model, oracle.link, inputs[is_seed]) for model in models]
    unfinished = "" if run.complete else f"The search did not finish: {run.record.stopped}."
    verdict, cause = weigh(
        Evidence(
            on_seeds,
            on_probes,
            inside.precision,
            bool(inside.layers),
            inside.fault,
            inside.output_excess,
            (dependence[0], dependence[1]),
            not pair.same_kind and not pair.meant,
            unfinished or ("" if probes else "The search found no input that it may try."),
        )
    )
    layer = inside.fault.layer if inside.fault else None
    if verdict == BROKEN and not pair.same_kind:
        layer = layer or inside.last_layer
    seeds_show_it = verdict not in (SAME, ROUNDING) and not (inside.fault and inside.fault.dormant)
    sample = seeds.space, seeds.spread(32), setup.class_names
    if seeds_show_it and (slip := explain(pair.source, pair.copy, *sample)):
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
        evidence=_save(run, setup, [tried[row] for row in [*dict.fromkeys(rows)][:_SHOWN]]),
        notes=[note for note in notes if note],
    )


def _worst(compared: Compared) -> list[int]:
    """Where only the copy fails, then where the answers differ, then by the gap."""
    fails = compared.failed[:, 1] & ~compared.failed[:, 0]
    return np.lexsort((-compared.difference, -compared.gap, compared.equal, ~fails)).tolist()


def _save(run: Run, setup: Setup, tried: list[Tried]) -> list[Shown]:
    oracle, inputs = setup.problem.oracle, np.stack([own.values for own in tried])
    scores = np.stack([model.scores(inputs, alone=True) for model in setup.problem.models])
    with np.errstate(all="ignore"):
        answers, gaps = oracle.answers(scores).swapaxes(0, 1), plain(oracle.gap(scores))
    shown = []
    for row, own in enumerate(tried):
        parts = oracle.split(plain(answers[row]), setup.class_names).values()
        texts = ["; ".join(each) for each in zip(*(part.texts for part in parts), strict=True)]
        texts = [
            t if np.isfinite(s).all() else "NaN" for t, s in zip(texts, scores[:, row], strict=True)
        ]
        file = save_evidence(run.folder, run.space, row, own.values)
        shown.append(Shown(file, own.seed, own.probe, texts, gaps[row]))
    return shown
