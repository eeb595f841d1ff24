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
from ..judging.grid import describe_grid
from ..search.problem import Problem
from ..spaces.base import WASHING_RULE
from ..spec import Setup
from ..spec.request import plain_data
from .migration import FORMAT
from .records import Data, RunRecord, Seconds


def versions() -> dict[str, str]:
    """Of Python, and of the libraries that this process has loaded."""
    libraries = ("numpy", "tensorflow", "keras", "torch", "jax", "ai_edge_litert", "onnxruntime")
    loaded = {name: str(sys.modules[name].__version__) for name in libraries if name in sys.modules}
    return {"deepxplore": VERSION, "python": platform.python_version(), **loaded}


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


def describe_run(setup: Setup, command: str | None) -> RunRecord:
    problem, seeds = setup.problem, setup.schedule.seeds
    return RunRecord(
        **msgspec.structs.asdict(setup.spec),
        format=FORMAT,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=command,
        batch_size=problem.batch_size,
        versions=versions(),
        machine={
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "device": problem.device,
            "workers": 0,
        },
        data=Data(seeds.source, len(seeds), bool(seeds.stand_in), seeds.generated, seeds.stand_in),
        notes=[*seeds.notes, *setup.notes],
        complete=False,
        stopped=None,
        coverage={"definition": None, "models": []},
        counts={"seeds": 0, "already_disagreed": 0, "found": 0, "not_found": 0},
        model_calls=0,
        seconds=Seconds(0.0, 0.0),
    )
