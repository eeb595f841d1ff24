"""The one error that users see, helpers that raise it, and the log for lesser news."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("deepxplore")


class InputError(ValueError):
    """Bad input. The message names the file or argument, the cause and the remedy."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional dependency: name the extra that installs it."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{error.name or 'A library'} cannot be imported ({brief(error)}). Install the "
            f"'{extra}' extra: run pip install --upgrade '.[{extra}]' in the project's folder."
        ) from error


def brief(error: BaseException) -> str:
    """The first line of another library's error, short enough to quote."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").strip().splitlines()
    lines = [line for line in lines if line and not line.startswith("Exception encountered")]
    return lines[0].strip()[:240].rstrip(".") if lines else type(error).__name__


@contextmanager
def reading(source: object, what: str, remedy: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into one clear message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{source} cannot be read as {what} ({brief(error)}). {remedy}") from error


def check_number(name: str, value: float, *, least: float = 0, strict: bool = False) -> None:
    """Refuse a setting that is not a finite number of at least (or above) `least`."""
    if not math.isfinite(value) or value < least or (strict and value == least):
        relation = "above" if strict else "of at least"
        raise InputError(f"{name} must be a number {relation} {least:g}, not {value!r}.")
