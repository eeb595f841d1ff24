"""Coverage criteria from command-line options."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from ..core.errors import InputError
from ..criteria import CRITERIA, GRANULARITIES, Criterion, Profile, Profiled
from . import parsing

_FLAGS = {"scaled": "--raw"}
_SETTINGS = ("threshold", "scaled", "k", "margin")


def add_granularity(add: Any) -> None:
    add("--granularity", choices=GRANULARITIES, help="what one neuron is (default: channel)")


def add_settings(add: Any, *, threshold: bool = True) -> None:
    if threshold:
        add("--threshold", type=parsing.real, metavar="T", help="for nc (default: 0)")
    text = "for nc: do not scale each layer to [0, 1] first"
    add("--raw", dest="scaled", action="store_const", const=False, help=text)
    text = "sections for kmnc (default: 1000); top neurons for tknc, tknp (1) and MaXplore (6)"
    add("--k", type=parsing.count, metavar="K", help=text)
    text = "for nbc and snac: widen the range by this many standard deviations (default: 0)"
    add("--margin", type=parsing.weight, metavar="M", help=text)
    add_granularity(add)


def needs_profile(name: str) -> bool:
    return issubclass(CRITERIA[name], Profiled)


def check_settings(
    options: Namespace, names: Sequence[str], used_elsewhere: Sequence[str] = ()
) -> None:
    """Refuse an option that none of the chosen criteria would read."""
    used = {field.name for name in names for field in fields(CRITERIA[name])} | set(used_elsewhere)
    for setting in (*_SETTINGS, "profile"):
        if getattr(options, setting) is not None and setting not in used:
            flag = _FLAGS.get(setting, f"--{setting}")
            raise InputError(f"The {', '.join(names)} criterion does not use {flag}. Leave it out.")


def build(options: Namespace, name: str, profile: Profile | None) -> Criterion:
    known = {field.name for field in fields(CRITERIA[name])}
    given = {key: getattr(options, key) for key in (*_SETTINGS, "granularity")}
    if needs_profile(name) and profile is None:
        raise InputError(
            f"{name} needs each neuron's training range. Record it with `deepxplore profile MODEL "
            "--inputs TRAIN --out FILE`, and pass --profile FILE."
        )
    settings = {**given, "profile": profile}
    criterion: Criterion = CRITERIA[name](
        **{k: v for k, v in settings.items() if k in known and v is not None}
    )
    return criterion
