"""The files that a repair writes. They appear whole, and never in the place of another."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError, brief
from ..core.files import write_atomically


def calibration_beside(to: Path) -> Path:
    return to.with_suffix(".calibration.npz")


def check_destination(copy: Any, to: Path) -> None:
    """Before the work, which is long."""
    suffix = Path(copy).suffix.lower() if isinstance(copy, str | Path) else ""
    if suffix not in (".onnx", ".tflite"):
        name = copy if isinstance(copy, str | Path) else f"A {type(copy).__name__}"
        raise InputError(f"{name} cannot be repaired. Give an .onnx or .tflite file as the copy.")
    if to.suffix.lower() != suffix:
        raise InputError(
            f"{to} is not named like the copy. Give --to a name that ends in {suffix}."
        )
    for path in (to, calibration_beside(to)):
        _refuse_existing(path)
    if not to.parent.is_dir() or not os.access(to.parent, os.W_OK):
        raise InputError(f"{to} cannot be written. Give --to a file in a folder that exists.")


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a repair overwrites nothing. Give --to a new name.")


def write_all(contents: Mapping[Path, bytes]) -> None:
    """All of the files, or none."""
    written: list[Path] = []
    try:
        for path, content in contents.items():
            _refuse_existing(path)
            write_atomically(path, content)
            written.append(path)
        written.clear()
    except OSError as error:
        raise InputError(f"{path} cannot be written ({brief(error)}). Make room.") from error
    finally:
        for path in written:
            path.unlink()
