"""A finished run's models, loaded and built again from its spec."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..models.base import Model
from ..models.loading import Loaded, load, load_models, names_code
from ..models.preprocessing import PREPROCESSING, Preprocessing
from ..models.spec import ModelSpec
from ..runs import layout
from ..runs.identity import same_model
from ..runs.moving import is_missing, relocated
from ..runs.run import Run
from ..toolkit.dataset import load_dataset
from .models import rebuild_models, resolve_models


def load_recorded(run: Run, *, allow_code: bool) -> list[Loaded]:
    """Raises if one has changed since."""
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        if dataset := run.record.dataset:
            weights = dataset.weights and relocated(run, dataset.weights)
            every = load_models(load_dataset(dataset.name).models(weights, dataset.models))
            models = [model for model in every if model.name in run.model_names]
        else:
            models = [_load(run, spec, allow_code) for spec in run.record.models]
        for model, spec in zip(models, run.record.models, strict=True):
            if same_model(model.adapter.fingerprint(), spec) is False:
                raise InputError(
                    f"Model {spec.name} has changed since the run in {run.folder}. Restore "
                    "it, or test the new one with `deepxplore replay RUN --models ...`."
                )
    return models


def _load(run: Run, spec: ModelSpec, allow_code: bool) -> Loaded:
    if spec.path is None or spec.preprocess == "custom":
        raise InputError(
            f"Model {spec.name} of {run.folder} was set up in Python, so the folder cannot "
            "load it. Call dx.replay(run, models), or pass --models FILE... --expect disagree."
        )
    if is_missing(path := relocated(run, spec.path)):
        raise InputError(
            f"Model {spec.name} is neither at {path} nor beside {run.folder}. Put it back, or "
            "say where the models are with --models FILE... --expect disagree."
        )
    if not allow_code and names_code(path):
        raise InputError(
            f"Model {spec.name} of {run.folder} is built by the Python code "
            f"{path}. If you trust it, pass --allow-code."
        )
    return load(path, name=spec.name, preprocess=_preprocess(spec), allow_code=allow_code)


def _preprocess(spec: ModelSpec) -> Any:
    """None leaves it to the model."""
    if spec.preprocess == "given" and spec.preprocessing:
        return Preprocessing(**spec.preprocessing)
    return spec.preprocess if spec.preprocess in PREPROCESSING else None


def load_others(
    run: Run, sources: Sequence[Any], preprocess: Any, allow_code: bool
) -> list[Loaded]:
    """Models in place of a run's. Those that have no preprocessing get the run's."""
    models = load_models(sources, preprocess, allow_code=allow_code)
    recorded = [_preprocess(spec) for spec in run.record.models]
    if len(set(recorded)) == 1:
        recorded = recorded[:1] * len(models)
    if len(recorded) != len(models):
        return models
    pairs = zip(models, recorded, strict=True)
    return [m if m.preprocess_name else replace(m, preprocess=steps) for m, steps in pairs]


def are_recorded(run: Run, models: Sequence[Loaded]) -> bool:
    specs = run.record.models
    return len(models) == len(specs) and all(
        same_model(model.adapter.fingerprint(), spec) and model.preprocess_name == spec.preprocess
        for model, spec in zip(models, specs, strict=True)
    )


def build_for(run: Run, models: Sequence[Loaded], sample: Array, *, recorded: bool) -> list[Model]:
    """The run's models as its spec says, or others for the same task."""
    space, specs = run.space, run.record.models
    size = space.shape[:2] if space.kind == "image" else None
    if recorded:
        return rebuild_models(models, specs, space, sample, size)
    return resolve_models(models, space, sample, [], size=size, known=specs[0].output)
