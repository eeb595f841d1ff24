"""Opens a .pt2 file. PyTorch sees only a new archive, made of the parts that a run needs.

Sample inputs, guard code, the types of containers, most metadata and compiled code stay behind,
since loading them unpickles, evaluates or imports.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import torch

from .....core.errors import InputError
from ...trust import untrusted
from .screening import doubts

_MODEL = "models/model.json"
_HEADERS = ("archive_format", "archive_version", "byteorder", ".data/version")


def load(content: bytes, shown: str, allow_code: bool) -> tuple[Any, dict[str, Any]]:
    """The `ExportedProgram`, and its model.json as it was saved."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        if _MODEL not in members:
            raise InputError(
                f"{shown} holds no exported program, or one from before PyTorch 2.8. Save it "
                "with torch.export.save in a current PyTorch."
            )
        saved = json.loads(archive.read(members[_MODEL]))
        module = {
            "graph": _portable(saved["graph_module"]["graph"]),
            "signature": saved["graph_module"]["signature"],
            "module_call_graph": [{"fqn": "", "signature": None}],
        }
        model = {
            key: saved[key] for key in ("opset_version", "range_constraints", "schema_version")
        }
        model |= {"graph_module": module, "verifiers": saved.get("verifiers", [])}
        written, copied = {_MODEL: model}, [name for name in _HEADERS if name in members]
        found = [*doubts([module, model["verifiers"]])]
        for part in ("weights", "constants"):
            if (pickle := f"data/{part}/model.pt") in members:
                found.append(f"pickled {part}")
                copied.append(pickle)
                continue
            name = f"data/{part}/model_{part}_config.json"
            written[name] = _portable(json.loads(archive.read(members[name])))
            payloads = written[name]["config"].values()
            found += _pickles(payloads, part)
            copied += {f"data/{part}/{payload['path_name']}" for payload in payloads}
        if found and not allow_code:
            raise untrusted(f"{shown} holds {found[0]}, which could run code")
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
            new.writestr("model/data/sample_inputs/model.pt", b"")
            for name, value in written.items():
                new.writestr(f"model/{name}", json.dumps(value))
            for name in copied:
                new.writestr(f"model/{name}", archive.read(members[name]))
    buffer.seek(0)
    try:
        return torch.export.load(buffer), saved
    except RuntimeError as error:
        raise InputError(
            f"{shown}, from PyTorch {saved.get('torch_version')}, does not load in PyTorch "
            f"{torch.__version__}. Export it again, with PyTorch's own operators only."
        ) from error


def _pickles(payloads: Any, part: str) -> Iterator[str]:
    """The name of a payload's file, too, decides whether it is unpickled."""
    for payload in payloads:
        is_tensor = re.fullmatch(r"(weight|tensor)_\d+", payload["path_name"], re.ASCII)
        if payload["use_pickle"] is not False or not is_tensor:
            yield f"pickled {part}"
        yield from doubts(payload)


def _portable(value: Any) -> Any:
    """On the CPU, and with no other metadata than the modules' paths."""
    if isinstance(value, list):
        return [_portable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"type", "index"} and isinstance(value["type"], str):
        return {"type": "cpu", "index": None}
    if isinstance(value.get("target"), str):
        stack = value.get("metadata", {}).get("nn_module_stack", "")
        value = {**value, "metadata": {"nn_module_stack": stack}}
    return {key: _portable(item) for key, item in value.items()}
