"""Checks a finding's line against its files, and against what the models give now."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ..core.arrays import Array, differs
from ..core.tolerances import FLOAT_ERROR, largest_finite
from ..judging.batch import Batch
from ..judging.claims import Claim
from ..judging.gate import ANSWER_FIELDS, MOST_LISTED_VALUES, Gate, plain
from .identity import same_values, seed_hash
from .run import Finding, Run

_TIE_DRAWS = 16


def file_problem(run: Run, finding: Finding, seed: Array, found: Array) -> str | None:
    """What is wrong with a finding, as far as no model is needed to see it."""
    for file in (finding.file, finding.seed_file):
        if PurePosixPath(file).stem != f"{finding.id:06d}":
            return f"It lists {file}, which belongs to another finding."
    if finding.extra.get("seed_hash") != seed_hash(finding.seed, finding.extra["visit"], seed):
        return f"{finding.seed_file} is not the seed {finding.seed} that the run searched."
    for norm, size in run.space.distances(seed, found).items():
        if not same_values(float(size), listed := finding.distance[norm], error=1e-9):
            return f"{finding.file} lies {size:g} from its seed in {norm}, not the listed {listed}."
    return None


def field_problem(claim: Claim, finding: Finding, batch: Batch[Any], scores: Array) -> str | None:
    """The first listed field that these scores, of a batch of one, do not give."""
    listed = finding.extra | vars(finding)
    failing = np.flatnonzero(claim.failures(scores)).tolist()
    if failing or "failed" in listed:
        same = failing == listed.get("failed")
        return None if same else f"Other models fail on {finding.file} than those listed."
    both = np.stack([scores, batch.seed_scores])
    error = FLOAT_ERROR * largest_finite(both)

    def wrong(scores: Array, seed_scores: Array) -> Mapping[str, Any]:
        batch.scores_by_seed = seed_scores.swapaxes(0, 1)
        with np.errstate(all="ignore"):
            fields = {name: values[0] for name, values in claim.fields(batch, scores).items()}
        return {
            name: value
            for name, value in fields.items()
            if name in listed and not same_values(value, listed[name], error)
        }

    # A label or a flag that rests on a tie may fall either way.
    differing, rng = dict(wrong(*both)), np.random.default_rng(0)
    for name, scores_of in zip(ANSWER_FIELDS, both, strict=True):
        if name in differing and claim.oracle.confirms(scores_of, finding.answers(name)):
            del differing[name]
    for _ in range(_TIE_DRAWS):
        if differing:
            still = wrong(*(both + rng.uniform(-error, error, both.shape)))
            differing = {name: value for name, value in differing.items() if name in still}
    for name, scores_of in differing.items():
        if np.size(scores_of) > MOST_LISTED_VALUES:
            return f"{finding.file} gives other {name} than those saved."
        return f"{finding.file} gives {name} {plain(scores_of)}, not the listed {listed[name]}."
    return None


def twin_problem(
    run: Run, gate: Gate, finding: Finding, found: Array, expected: Array
) -> str | None:
    """Another processor may prefer another twin, so any that shows the claim will do."""
    twin = run.load(finding.twin_file or "")
    if not differs(twin, expected).any() or gate.claim.is_twin(found, twin):
        return None
    return f"{finding.twin_file} is no twin of {finding.file} that gets another answer."
