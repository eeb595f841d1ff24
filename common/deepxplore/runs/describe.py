"""What run.json and domain.json say about a search before its first seed."""

import os
import platform
import sys
from datetime import UTC, datetime
from typing import Any

import msgspec

from ..constraints import CONSTRAINTS
from ..core.parts import describe
from ..core.version import VERSION
from ..criteria import CRITERIA
from ..judging.grid import describe_grid
from ..methods import METHODS
from ..models.base import Model
from ..oracles import ORACLES
from ..search.problem import Problem
from ..search.schedule import Schedule
from ..spaces.base import WASHING_RULE
from .layout import FORMAT
from .records import Data, ModelRecord, RunRecord, Seconds, Settings


def versions() -> dict[str, str]:
    """Of Python, and of the libraries that this process has loaded."""
    libraries = ("numpy", "tensorflow", "keras", "torch", "jax", "ai_edge_litert", "onnxruntime")
    loaded = {name: str(sys.modules[name].__version__) for name in libraries if name in sys.modules}
    return {"deepxplore": VERSION, "python": platform.python_version(), **loaded}


def plain_data(value: Any) -> Any:
    """As it would come back from a JSON file. NumPy's numbers become Python's."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=lambda number: number.item()))


def describe_model(model: Model) -> ModelRecord:
    name, data = model.preprocess_name, model.preprocessing
    given = name if model.preprocess or name != "none" else None
    config = plain_data(data.to_config()) if data else None
    return ModelRecord(
        model.name, model.fingerprint(), model.path, given, model.output, config, model.opaque
    )


def describe_domain(problem: Problem, class_names: list[str]) -> dict[str, Any]:
    return {
        "space": problem.constraint.space.to_config(),
        "constraint": plain_data(describe(problem.constraint, CONSTRAINTS)),
        "class_names": class_names,
        "washing_rule": WASHING_RULE,
    } | (
        {"grid": describe_grid(transforms)}
        if (transforms := problem.constraint.transforms())
        else {}
    )


def describe_run(
    problem: Problem, schedule: Schedule, random_seed: int, coverage_goal: float | None
) -> RunRecord:
    seeds, notes = schedule.seeds, list(schedule.seeds.notes)
    if len(schedule.order) > len(seeds):
        notes.append(
            f"Only {len(seeds):,} seeds are at hand for {len(schedule.order):,} searches, so seeds "
            "are used again and findings may repeat."
        )
    criteria = [describe(own, CRITERIA) for own in problem.criteria if own]
    return RunRecord(
        format=FORMAT,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=Settings(
            method=plain_data(describe(problem.method, METHODS)),
            constraint=plain_data(describe(problem.constraint, CONSTRAINTS, brief=True)),
            oracle=plain_data(describe(problem.oracle, ORACLES)),
            criteria=[own.definition if own else None for own in problem.criteria],
            shrink=problem.shrink,
            seeds=len(schedule.order),
            visits_per_seed=schedule.searches_per_seed,
            coverage_goal=coverage_goal,
            resize=msgspec.UNSET if seeds.resize_method == "bilinear" else seeds.resize_method,
            custom_criteria=plain_data([own for own in criteria if own["name"] == "custom"]),
        ),
        random_seed=random_seed,
        batch_size=problem.batch_size,
        versions=versions(),
        machine={
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "device": problem.device,
            "workers": 0,
        },
        models=[describe_model(model) for model in problem.models],
        data=Data(seeds.source, len(seeds), bool(seeds.stand_in), seeds.generated, seeds.stand_in),
        notes=notes,
        complete=False,
        stopped=None,
        coverage={"definition": None, "models": []},
        counts={"seeds": 0, "already_disagreed": 0, "found": 0, "not_found": 0},
        model_calls=0,
        seconds=Seconds(0.0, 0.0),
    )
