"""Reads the folders of formats 1 and 2 as today's. No other file knows a format's number."""

import re
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, differs
from ..core.errors import InputError
from ..readers.seeds import digest
from .identity import seed_hash

if TYPE_CHECKING:
    from .run import Run

FORMAT = 3
_REVISED_CONDITIONS = {"scale", "rotation", "shift_x", "shift_y", "blur", "contrast", "noise"}
_FIRST_REVISION_NOTE = (
    "An earlier release made this run. Its rotation and scale also blurred, and like its shift "
    "they smeared the borders, so a new run may name other conditions."
)


def migrate_info(info: dict[str, Any], source: object) -> dict[str, Any]:
    """The content of run.json."""
    if (number := info["format"]) not in range(1, FORMAT + 1):
        raise InputError(
            f"{source} has format {number!r}, but this release reads formats 1 to {FORMAT}. "
            "Upgrade deepxplore."
        )
    if number == FORMAT:
        return info
    settings = info["settings"]
    info["question"] = _question(settings)
    for name in ("constraint", "oracle"):
        settings[name] = _part(settings[name])
    settings["custom_criteria"] = [*map(_part, settings.get("custom_criteria", ()))]
    for model in info["models"]:  # Files and functions were hashed in other ways.
        model["hash_is_current"] = number > 1 and not model.get("opaque")
    if plan := info.get("request", {}).get("plan"):
        for name in ("protected", "follow"):
            plan["settings"].pop(name, None)
        if isinstance(plan["constraint"], dict):
            plan["constraint"] = _part(plan["constraint"])
    if dataset := info.get("dataset"):
        words = shlex.split(info.get("command") or "")
        found = words[-1] if words[-2:-1] == ["--data"] else (plan or {}).get("data")
        dataset["data"] = None if info["data"]["embedded"] else found
        if dataset["name"] == "imagenet" and dataset.get("models") in (None, "default"):
            dataset["models"] = (plan or {})["model_set"] = "modern"  # They were the default.
    if _has_first_revision(settings["constraint"]):
        info["notes"] = [*info["notes"], _FIRST_REVISION_NOTE]
        info["cannot_resume"] = "its conditions have been corrected since the release that began it"
    if number == 1:
        info["cannot_resume"] = "it was begun by an early release, which stored too little"
    return info


def _question(settings: dict[str, Any]) -> dict[str, Any]:
    constraint = settings["constraint"]
    if constraint.get("protected"):
        return {"name": "fairness", **{key: constraint[key] for key in ("protected", "follow")}}
    # The robustness question also answers runs that have neither labels nor conditions.
    return {"name": "check" if settings["method"]["name"] == "stress" else "robustness"}


def _part(record: dict[str, Any]) -> dict[str, Any]:
    if record["name"] == "custom":  # Its collections were hashed in another way.
        return {
            key: item for key, item in record.items() if not re.fullmatch("[0-9a-f]{16}", str(item))
        }
    if _REVISED_CONDITIONS & {*record.get("limits", ())}:
        return record | {"revision": 1}
    if record["name"] == "records" and record.get("protected"):
        return record | {"name": "twins"}
    if record["name"] == "records":
        return {key: item for key, item in record.items() if key not in ("protected", "follow")}
    held = {
        key: {
            name: _part(part) if isinstance(part, dict) and "name" in part else part
            for name, part in item.items()
        }
        for key, item in record.items()
        if key in ("parts", "oracles") and isinstance(item, dict)
    }
    return record | held


def _has_first_revision(constraint: dict[str, Any]) -> bool:
    if constraint["name"] == "custom":
        return False
    parts = filter(None, constraint.get("parts", {}).values())
    return constraint.get("revision") == 1 or any(map(_has_first_revision, parts))


def migrate_domain(domain: dict[str, Any], run: "Run") -> dict[str, Any]:
    """The content of domain.json."""
    if run.info["format"] == FORMAT:
        return domain
    return {"washing_rule": 1, **domain, "constraint": _part(domain["constraint"])}


def migrate_finding(line: dict[str, Any], run: "Run") -> dict[str, Any]:
    """Format 1 lists neither the hash of a finding's seed nor the columns that changed."""
    if run.info["format"] == 1:
        with suppress(InputError):  # A replay names the damaged file.
            seed = run.load(line["seed_file"])
            if _was_searched(run, line["seed"], seed):
                line["seed_hash"] = seed_hash(line["seed"], line["visit"], seed)
            if names := run.space.names:
                changed = np.flatnonzero(differs(run.load(line["file"]), seed))
                line["changed"] = [names[at] for at in changed.tolist()]
    return line


def _was_searched(run: "Run", name: Any, seed: Array) -> bool:
    """The hashes for `resume` do not fit a saved seed if they are of image files, if seeds share
    a name, or if a table's minus zero was saved as zero.
    """
    hashes, space, record = run.seed_hashes, run.space, run.record
    unfit = (
        (space.kind == "image" and isinstance(name, str))
        or len(hashes) != min(record.data.available, record.settings.seeds)
        or (space.kind == "table" and ((seed == 0) & np.signbit(space.low)).any())
    )
    return str(name) in hashes and (unfit or hashes[str(name)] == digest(seed))
