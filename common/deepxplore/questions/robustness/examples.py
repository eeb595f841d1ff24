"""A saved input for each condition that the answer names. They come from the fixed grid."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from ...core.arrays import Array
from ...core.errors import reading
from ...core.files import write_atomically
from ...judging.claims import Change
from ...judging.gate import Gate, plain
from ...report.summary import answer_text, answer_texts
from ...runs import layout
from ...runs.run import Run
from ...spec import Setup
from .evidence import Figure, Tally, grid_points, read_tally, weigh

_LIST, _FOLDER = "examples.json", "examples"


class Example(Struct, frozen=True):
    """One seed under one condition. The label and each model's answers are in words."""

    model: int
    condition: str
    amount: float
    transform: dict[str, float]
    seed: int | str
    label: str | None
    seed_answers: list[str]
    answers: list[str]
    seed_file: str
    file: str
    boxes: list[Any] = msgspec.field(default_factory=list)
    """For detectors, each one's answer on the changed input, after the first's on the seed."""

    def shows(self, figure: Figure) -> bool:
        wanted = figure.model, figure.curve.title, figure.amount
        return (self.model, self.condition, self.amount) == wanted


def read_examples(run: Run) -> list[Example]:
    if not (path := run.folder / _LIST).exists():
        return []
    with reading(path, "a list of examples", layout.DAMAGED):
        return msgspec.convert(layout.read_json(path), list[Example])


def save_examples(setup: Setup, folder: Path) -> None:
    """It reads the journals, so that seeds from workers and from before a resume count too."""
    gate = setup.problem.gate()
    if not gate.transforms or not (tally := read_tally(run := Run(folder))):
        return
    # A run that was stopped at its time limit has left some.
    for stale in (folder / _LIST, *folder.glob(f"{_FOLDER}/*")):
        stale.unlink(missing_ok=True)
    grid, examples = run.domain["grid"], list[Example]()
    for figure in weigh(tally.good, grid, None, labelled=tally.labelled).figures:
        transform = {figure.curve.parameter: figure.amount}
        amounts = gate.transforms.listed(transform)
        point = grid_points(grid)[figure.curve.title][figure.point]
        for line in _candidates(tally, figure, point):
            seed = setup.schedule.read(line["visit"])
            pair = np.stack([seed, gate.transforms.apply(seed[None], amounts[None])[0]])
            scores = gate.scores(pair, alone=True)
            if _shows(figure, _good(gate, scores, line.get("label"))):
                names = [f"{_FOLDER}/{len(examples):02d}{end}" for end in ("-seed", "")]
                seed_file, file = (_save(run, *saved) for saved in zip(names, pair, strict=True))
                example = Example(
                    model=figure.model,
                    condition=figure.curve.title,
                    amount=figure.amount,
                    transform=gate.transforms.named(amounts),
                    seed=line["seed"],
                    label=answer_text(run, line["label"]) if tally.labelled else None,
                    seed_answers=_in_words(run, gate, scores[:, :1]),
                    answers=_in_words(run, gate, scores[:, 1:]),
                    seed_file=seed_file,
                    file=file,
                    boxes=_boxes(gate, scores),
                )
                examples.append(example)
                break
    layout.write_json(folder / _LIST, msgspec.to_builtins(examples), indent=2)


def _shows(figure: Figure, good: Array) -> bool:
    """Whether the models that did well on an input bear the figure out."""
    if figure.test is None:
        return bool(good[figure.model] < 1)
    winner, loser = (0, figure.model) if figure.test.is_worse else (figure.model, 0)
    return bool(good[winner] > good[loser])


def _candidates(tally: Tally, figure: Figure, point: int) -> Iterator[dict[str, Any]]:
    """First the seeds that all models get right, so that the condition is the cause."""
    rows = [row for row, good in enumerate(tally.good[..., point]) if _shows(figure, good)]
    rows.sort(key=lambda row: (-float(tally.good[row, :, 0].min()), tally.lines[row]["visit"]))
    return (tally.lines[row] for row in rows)


def _good(gate: Gate, scores: Array, label: Any) -> Array:
    """For each model, from its scores on a seed and then on the changed input."""
    oracle, before, after = gate.claim.oracle, scores[:, :1], scores[:, 1:]
    if label is None:
        claims = enumerate(Change([model], oracle) for model in gate.models)
        return np.concatenate([claim.kept(after[[at]], before[[at]]) for at, claim in claims])
    answers = oracle.as_answers(gate.claim.single_answers(after))
    return oracle.is_right(answers, oracle.as_answers(label))[:, 0]


def _in_words(run: Run, gate: Gate, scores: Array) -> list[str]:
    oracle = gate.claim.oracle
    texts = answer_texts(
        oracle.split(plain(oracle.answers(scores)[:, 0]), run.domain["class_names"])
    )
    failures = gate.claim.failures(scores)[:, 0]
    return ["no answer" if failed else text for text, failed in zip(texts, failures, strict=True)]


def _boxes(gate: Gate, scores: Array) -> list[Any]:
    if gate.claim.oracle.drawn_as != "boxes":
        return []
    answers = gate.claim.oracle.answers(scores)
    return [answers[0, 0], *answers[:, 1]]


def _save(run: Run, name: str, values: Array) -> str:
    file = name + run.space.suffix
    (run.folder / _FOLDER).mkdir(exist_ok=True)
    write_atomically(run.folder / file, run.space.encode(values))
    return file
