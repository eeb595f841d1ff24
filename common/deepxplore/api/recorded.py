"""A run's models and guesses, taken from its record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import InputError, reading
from ..models.base import Model
from ..models.loading import load_model, names_code
from ..models.preprocessing import Preprocessing
from ..oracles import Oracle
from ..readers.seeds import Seeds
from ..runs import layout
from ..runs.identity import same_model
from ..runs.moving import is_missing, relocated
from ..runs.records import ModelRecord, RunRecord
from ..runs.run import Run
from ..toolkit.dataset import load_dataset
from .oracles import recorded_oracle


def keep_guesses(models: Sequence[Model], run: RunRecord) -> None:
    """Another version might guess otherwise, and one run must not mix two readings."""
    with reading(layout.INFO, "a run's description", layout.DAMAGED):
        for model, record in zip(models, run.models, strict=False):
            model.keep_guesses(record.output, record.preprocessing)
            model.rescales |= record.preprocess is None


def kept_oracle(run: RunRecord, given: Any = None) -> Oracle | None:
    """The run's, as far as none is given. None if that leaves a user's own class open."""
    with reading(layout.INFO, "a run's description", layout.DAMAGED):
        return recorded_oracle(run.settings.oracle, given)


def recorded_models(run: Run, *, allow_code: bool = False) -> list[Model]:
    """The run's own models, loaded again. Raises if one has changed since."""
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        records = run.record.models
        if dataset := run.record.dataset:
            weights = dataset.weights and relocated(run, dataset.weights)
            models = load_dataset(dataset.name).models(weights, dataset.models)
            models = [model for model in models if model.name in run.model_names]
        else:
            models = [_reload(run, record, allow_code) for record in records]
        for model, record in zip(models, records, strict=True):
            if same_model(model, record, run.record) is False:
                raise InputError(
                    f"Model {record.name} has changed since the run in {run.folder}. Restore "
                    "it, or test the new one with `deepxplore replay RUN --models ...`."
                )
    return models


def _reload(run: Run, record: ModelRecord, allow_code: bool) -> Model:
    if record.path is None or record.preprocess == "custom":
        raise InputError(
            f"Model {record.name} of {run.folder} was set up in Python, so the folder cannot "
            "load it. Call dx.replay(run, models), or pass --models FILE... --expect disagree."
        )
    if is_missing(path := relocated(run, record.path)):
        raise InputError(
            f"Model {record.name} is neither at {path} nor beside {run.folder}. Put it back, or "
            "say where the models are with --models FILE... --expect disagree."
        )
    if not allow_code and names_code(path):
        raise InputError(
            f"Model {record.name} of {run.folder} is built by the Python code "
            f"{path}. If you trust it, pass --allow-code."
        )
    return load_model(
        path,
        name=record.name,
        preprocess=_recorded_preprocessing(record),
        output=record.output,
        allow_code=allow_code,
    )


def _recorded_preprocessing(record: ModelRecord) -> Any:
    """None leaves it to a publisher's own."""
    if record.preprocessing is None or record.preprocess == "own":
        return None if record.preprocess == "own" else record.preprocess
    return Preprocessing(**record.preprocessing)


def with_first_space(seeds: Seeds, run: Run) -> Seeds:
    """The first release gave some arrays another range or grid, and a resumed run keeps that."""
    if layout.has_begun(run.folder) and (run.space.kind, run.space.shape) == (
        "array",
        seeds.space.shape,
    ):
        return replace(seeds, space=run.space)
    return seeds
