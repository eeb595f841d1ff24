"""Coverage criteria from their names and settings, and the profiles that some of them need."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..core.errors import InputError, log
from ..core.parts import look_up, setting_names
from ..criteria import CRITERIA, Criterion, Profile, Profiled
from ..methods import Method
from ..models.base import Model
from ..models.loading import one_each
from ..readers.seeds import Seeds
from ..toolkit.dataset import Dataset
from .measure import profile
from .parts import offered, settings_for
from .plan import Plan, flag


def _refuse_unused(names: Sequence[str], settings: Collection[str]) -> None:
    used = {setting for name in names for setting in setting_names(CRITERIA[name])}
    for setting in (own for own in settings if own in offered(CRITERIA) - used):
        what = f"{', '.join(names)} criterion"
        raise InputError(f"The {what} does not use {flag(setting)}. Leave it out.")


def _build(kind: Any, settings: Mapping[str, Any]) -> Criterion:
    if issubclass(kind, Profiled) and "profile" not in settings:
        raise InputError(
            f"{kind.name} needs each neuron's training range. Record it with `deepxplore profile "
            "MODEL --inputs TRAIN --out FILE`, and pass --profile FILE."
        )
    return kind(**settings_for(kind, "", settings, ()))


def named_criteria(names: Sequence[str], settings: Mapping[str, Any]) -> list[Criterion]:
    """Criteria to measure side by side, with one kind of neuron."""
    _refuse_unused(names, settings)
    if "k" in settings and "kmnc" in names and {"tknc", "tknp"} & set(names):
        raise InputError("--k means different things for kmnc and tknc. Measure them separately.")
    if "profile" in settings:
        ranges = Profile.load(settings["profile"])
        if settings.get("granularity", ranges.granularity) != ranges.granularity:
            raise InputError(
                f"{ranges.source} has a neuron per {ranges.granularity}. Drop --granularity."
            )
        settings = {**settings, "profile": ranges, "granularity": ranges.granularity}
    return [_build(CRITERIA[name], settings) for name in names]


def criterion_kind(plan: Plan, method: Method) -> Any:
    """The class of a criterion that is named or left open. Its bad settings fail here, early."""
    if not isinstance(plan.criterion, str):
        return None
    named = plan.criterion != "auto"
    kind = look_up(plan.criterion, CRITERIA, "criterion") if named else method.default_criterion
    _refuse_unused([kind.name], plan.settings.keys() - setting_names(method) - {*plan.optional})
    if not issubclass(kind, Profiled):
        _build(kind, _settings(plan, method))
    return kind


def _settings(plan: Plan, method: Method) -> dict[str, Any]:
    return ({"granularity": method.granularity} if method.keeps_a_suite else {}) | {**plan.settings}


def choose_criteria(
    plan: Plan, method: Method, models: Sequence[Model], seeds: Seeds, dataset: Dataset | None
) -> list[Criterion | None]:
    """One for each model, or None."""
    kind = criterion_kind(plan, method)
    if kind is None:
        criteria = one_each("criterion", plan.criterion, len(models))
        if not all(isinstance(own, Criterion | None) for own in criteria):
            raise InputError(
                "criterion must be like dx.NeuronCoverage(), or a list of one per model."
            )
        return criteria
    if not issubclass(kind, Profiled):
        return [_build(kind, _settings(plan, method))] * len(models)
    profiles = _profiles(plan, method, models, seeds, dataset)
    return [
        _build(kind, {**plan.settings, "profile": profiles[at]}) if at in profiles else None
        for at in range(len(models))
    ]


def _profiles(
    plan: Plan, method: Method, models: Sequence[Model], seeds: Seeds, dataset: Dataset | None
) -> dict[int, Profile]:
    """By the model's index: from files, else from the training set, else from the seeds."""
    measured = method.profiled(len(models))
    if files := plan.settings.get("profile"):
        if len(files) not in (1, len(measured)):
            raise InputError(
                f"Give --profile once, or once for each of the {len(measured)} models."
            )
        return dict(zip(measured, map(Profile.load, files), strict=False))
    data = dataset.find_data(plan.data) if dataset else None
    if training := dataset.training_inputs(data) if dataset and data else None:
        log.warning("Profiling neurons on %s.", training.source)
    else:
        log.warning("No profile was given, so the seeds at hand stand in for the training set.")
    granularity = method.granularity or plan.settings.get("granularity", "channel")
    return {at: profile(models[at], training or seeds, granularity) for at in measured}
