"""What run.json and domain.json say about a search."""

import os
import platform
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ..constraints import CONSTRAINTS
from ..core.parts import describe
from ..core.version import VERSION
from ..methods import METHODS
from ..models.base import Model
from ..oracles.base import ORACLES
from ..search.problem import Problem
from ..search.schedule import Schedule
from .layout import FORMAT


def versions() -> dict[str, str]:
    """Of Python, and of the libraries that this process has loaded."""
    libraries = ("numpy", "tensorflow", "keras", "ai_edge_litert", "onnxruntime")
    loaded = {name: str(sys.modules[name].__version__) for name in libraries if name in sys.modules}
    return {"deepxplore": VERSION, "python": platform.python_version(), **loaded}


def describe_model(model: Model) -> dict[str, Any]:
    return {
        "name": model.name,
        "hash": model.fingerprint(),
        "path": model.path,
        "preprocess": "custom" if callable(model.preprocess) else model.preprocess,
        "output": model.output,
    }


def describe_domain(problem: Problem, schedule: Schedule) -> dict[str, Any]:
    names = next((model.class_names for model in problem.models if model.class_names), ())
    if not names and len(schedule.seeds.class_names) == problem.models[0].width:
        names = schedule.seeds.class_names
    return {
        "space": problem.constraint.space.to_config(),
        "constraint": describe(problem.constraint, CONSTRAINTS),
        "class_names": list(names),
    }


def describe_run(
    problem: Problem, schedule: Schedule, random_seed: int, origin: Mapping[str, Any]
) -> dict[str, Any]:
    """run.json as it stands before the first seed."""
    seeds = schedule.seeds
    constraint = describe(problem.constraint, CONSTRAINTS)
    return {
        "format": FORMAT,
        "complete": False,
        "stopped": None,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": None,
        **origin,
        "settings": {
            "method": describe(problem.method, METHODS),
            # Settings with an entry per feature can be huge, and stay in domain.json.
            "constraint": {k: v for k, v in constraint.items() if k not in ("rules", "allowed")},
            "oracle": describe(problem.oracle, ORACLES),
            "criteria": [criterion and criterion.definition for criterion in problem.criteria],
            "shrink": problem.shrink,
            "seeds": len(schedule.order),
            "visits_per_seed": schedule.visits_per_seed,
        },
        "random_seed": random_seed,
        "batch_size": problem.batch_size,
        "versions": versions(),
        "machine": {
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "device": problem.device,
            "workers": 0,
        },
        "models": [describe_model(model) for model in problem.models],
        "data": {
            "source": seeds.source,
            "available": len(seeds),
            "embedded": bool(seeds.stand_in),
            "generated": seeds.generated,
            "notice": seeds.stand_in,
        },
        "notes": list(seeds.notes),
        "coverage": {"definition": None, "models": []},
        "counts": {"seeds": 0, "already_disagreed": 0, "found": 0, "not_found": 0},
        "model_calls": 0,
        "seconds": {"search": 0.0, "total": 0.0},
    }
