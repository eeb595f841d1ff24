"""Takes the folders of this machine out of what is sent on."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path, PurePath

from ..runs.run import Run

_FOLDERS = re.compile(r"(?<![\w/.~-])(/[^/\s'\"]+/)(?:[^/\s'\"]+/)*")


def without_paths(run: Run | None) -> Callable[[str], str]:
    """A path in the working folder becomes relative, and any other keeps only its last name."""
    working = [str(Path.cwd())]
    working += [run.record.request.folder] if run and run.record.request else []
    working = [folder for folder in working if PurePath(folder).is_absolute()]
    named = _named_paths(run) if run else []
    paths = [PurePath(re.sub(r"^\w\w+:", "", text)) for text in named]
    # A folder that the run names may hold spaces, or be gone by now.
    known = [str(path.parent) for path in paths if path.is_absolute()]
    known = [
        one
        for one in known
        if not any(PurePath(one).is_relative_to(w) for w in working if len(w) > 3)
    ]
    folders = sorted({one for one in (*working, *known) if len(PurePath(one).parts) > 1}, key=len)
    folders += [shlex.quote(f"{one} ")[1:-2] for one in folders if "'" in one]  # As in a command.
    prefixes = re.compile(
        "|".join(rf"(?<![\w/.-]){re.escape(one)}(?:[/\\]|(?![\w.-]))" for one in folders[::-1])
        or "$^"
    )

    def cleaned(text: str) -> str:
        if text.startswith("data:"):
            return text
        text = prefixes.sub(lambda found: "" if found[0][-1] in "/\\" else ".", text)
        # A layer of an ONNX file, such as /features/conv/Conv, only looks like a path.
        return _FOLDERS.sub(lambda found: "" if _exists(found[1]) else found[0], text)

    return cleaned


def _exists(folder: str) -> bool:
    return os.path.isdir(folder)  # noqa: PTH112 (pathlib raises on a name that is too long)


def _named_paths(run: Run) -> list[str]:
    record, dataset = run.record, run.record.dataset
    plan = (record.request and record.request.plan) or {}
    named = [str(run.folder.resolve()), record.folder, record.data.source, *plan.values()]
    named += [model.path for model in record.models] + [*plan.get("settings", {}).values()]
    named += [dataset.data, dataset.weights] if dataset else []
    return [text for text in named if isinstance(text, str)]
