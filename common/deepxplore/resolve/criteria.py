"""Coverage criteria from their names and settings, and the profiles that some of them need."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..core.errors import InputError, log
from ..core.parts import look_up, setting_names
from ..criteria import CRITERIA, Criterion, Profile, Profiled
from ..methods import Method
from ..models.base import Model
from ..models.loading import one_each
from ..readers.seeds import Seeds
from ..spec import Request, flag
from .measure import profile_of
from .parts import offered, settings_for

Training = Callable[[], Seeds | None]
"""Opens the training set, if there is one at hand."""


def _refuse_unused(names: Sequence[str], settings: Collection[str]) -> None:
    used = {setting for name in names for setting in setting_names(CRITERIA[name])}
    for setting in (name for name in settings if name in offered(CRITERIA) - used):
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


def criterion_kind(request: Request, method: Method) -> Any:
    """The class of a criterion that is named or left open. Its bad settings fail here, early."""
    if not isinstance(request.criterion, str):
        return None
    named = request.criterion != "auto"
    kind = look_up(request.criterion, CRITERIA, "criterion") if named else method.default_criterion
    _refuse_unused(
        [kind.name], request.settings.keys() - setting_names(method) - {*request.optional}
    )
    if not issubclass(kind, Profiled):
        _build(kind, _settings(request, method))
    return kind


def _settings(request: Request, method: Method) -> dict[str, Any]:
    return ({"granularity": method.granularity} if method.keeps_a_suite else {}) | {
        **request.settings
    }


def choose_criteria(
    request: Request,
    method: Method,
    models: Mapping[int, Model],
    count: int,
    seeds: Seeds,
    training: Training,
) -> list[Criterion | None]:
    """One for each model that is used, or None. `count` is the number of all that were given."""
    kind = criterion_kind(request, method)
    if kind is None:
        criteria = one_each("criterion", request.criterion, count)
        if not all(isinstance(criterion, Criterion | None) for criterion in criteria):
            raise InputError(
                "criterion must be like dx.NeuronCoverage(), or a list of one per model."
            )
        return [criteria[at] for at in models]
    if not issubclass(kind, Profiled):
        return [_build(kind, _settings(request, method))] * len(models)
    profiles = _profiles(request, method, models, count, seeds, training)
    return [
        _build(kind, {**request.settings, "profile": profiles[at]}) if at in profiles else None
        for at in models
    ]


def _profiles(
    request: Request,
    method: Method,
    models: Mapping[int, Model],
    count: int,
    seeds: Seeds,
    training: Training,
) -> dict[int, Profile]:
    """By the model's index: from files, else from the training set, else from the seeds."""
    measured = method.profiled(count)
    if files := request.settings.get("profile"):
        if len(files) not in (1, len(measured)):
            raise InputError(
                f"Give --profile once, or once for each of the {len(measured)} models."
            )
        return dict(zip(measured, map(Profile.load, files), strict=False))
    if inputs := training():
        log.warning("Profiling neurons on %s.", inputs.source)
    else:
        log.warning("No profile was given, so the seeds at hand stand in for the training set.")
    granularity = method.granularity or request.settings.get("granularity", "channel")
    return {at: profile_of(models[at], inputs or seeds, granularity) for at in measured}
