"""`explore`: from models and seeds to a run folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ..constraints import Constraint
from ..core.parts import look_up
from ..criteria import Criterion
from ..methods import Method
from ..oracles import Oracle
from ..questions import QUESTIONS, Question
from ..report.console import console_text
from ..resolve.running import Running, request_of
from .run import Run
from .session import carry_out


def explore(
    models: Sequence[Any],
    seeds: Any,
    *,
    constraint: Constraint | str | None = None,
    method: Method | str = "guided",
    oracle: Oracle | Mapping[str, Oracle] | None = None,
    criterion: Criterion | Sequence[Criterion | None] | Literal["auto"] | None = "auto",
    preprocess: Any = None,
    output: Any = None,
    tolerance: float | Mapping[str, float] | None = None,
    max_seeds: int | None = None,
    revisit: bool = False,
    shrink: bool | None = None,
    coverage_goal: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    resume: bool = False,
    report: bool = True,
    progress: bool = False,
    allow_code: bool = False,
    origin: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray_address: str | None = None,
    input_size: int | Sequence[int] | None = None,
    layout: str | Sequence[str] | None = None,
    boxes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    class_names: str | Path | Sequence[str] | None = None,
    resize: str | None = None,
    fixed: str | Sequence[str] = (),
    labels: Any = None,
    fail_on_regression: bool = False,
    ignore_columns: str | Sequence[str] = (),
    keep_columns: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    pictures: bool | None = None,
    header_rows: int | None = None,
    dates: str | None = None,
    question: Question | str | None = None,
) -> Run:
    """Search near the seeds for valid inputs on which the models disagree.

    With one model, a finding is an allowed change that alters its answer.

    Args:
        models: Anything that `load_model` takes.
        seeds: Anything that `load_seeds` takes, in raw units (0 to 255 for images).
        constraint: What may change. By default lighting for images, features for tables. Of
            several inputs it applies to those that it fits, and the others stay fixed;
            `dx.PerInput` gives each its own.
        labels: The true answers: "folders", a column's name, a file, one per seed, or a dict by
            seed name. The first model is then the old one.
        fail_on_regression: Raise AssertionError unless `run.no_regression`.
        fixed: The names of inputs, or of a table's columns, that must not change.
        method: "guided", "deepxplore", ..., or settings such as `dx.DeepXplore(lambda2=1)`.
        oracle: What counts as a disagreement. By default it follows from the models' outputs.
            A dict by output name overrides that for some of several outputs.
        criterion: The coverage to measure and to guide by: one for all models, one each, or None.
            By default neuron coverage; for MaXplore, SNAC against the seeds' own maxima.
        min_score: For detectors, the score above which a box counts. The default is 0.5.
        preprocess, output, layout, boxes: As for `load_model`: one for all models, or one each.
        input_size: The height and width at which image files are read, and at which models run
            that declare no size. The others get each input resized to their own.
        ignore_columns, keep_columns, columns, header_rows, dates, pictures: As for `load_seeds`.
        resize: As for `load_seeds`: the method by which image files are resized.
        class_names: A list, or a file with one name per line or a JSON list or object.
        allow_code: As for `load_model`.
        tolerance: How far apart two outputs may be: a difference of values, a cosine distance
            for embeddings, or a share of the pixels for masks. A dict gives it by output name.
        max_seeds: Use this many seeds, drawn at random.
        revisit: If `max_seeds` exceeds the seeds at hand, go round them again.
        shrink: Make each finding as small as possible. On, except for the published methods.
        coverage_goal: Stop once the findings cover every model to this fraction.
        seed: The random seed. The same one gives the same findings.
        out: The run folder. By default a new one under `generated_inputs/`.
        resume: Finish the incomplete run in `out`. All else must be as it was.
        report: Whether to write report.html and the contact sheet.
        question: One that you have added to the registry. The usual ones need no choosing.
        origin: More fields for run.json, such as the command that started the run.
        time_limit: Stop after this many seconds of search. The run can be resumed.
        device: Where models run: "cpu", "gpu", or "auto" for a GPU if there is one.
        workers: Search in this many Ray processes, each with a GPU if the device is one.
        ray_address: The Ray cluster to run them on. By default they run on this machine.
    """
    arguments = dict(locals())
    request = request_of(arguments, criterion=criterion)
    if fail_on_regression:
        request.check_comparable()
    if isinstance(question, str):
        question = look_up(question, QUESTIONS, "question")()
    run = carry_out(request, question, Running.of(arguments))
    if fail_on_regression and not run.no_regression:
        raise AssertionError(console_text(run, run.answer))
    return run
