"""Argument types, and a parser whose errors are one message."""

import argparse
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn

from ..core.errors import InputError


class Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        options.setdefault("allow_abbrev", False)
        super().__init__(*arguments, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _number(kind: type, wanted: str, fits: Callable[[float], bool]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
            if math.isfinite(value) and fits(value):
                return value
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")

    return parse


count = _number(int, "a whole number from 1 to 100,000,000", lambda value: 1 <= value <= 10**8)
index = _number(int, "a whole number of at least 0", lambda value: value >= 0)
real = _number(float, "a number", lambda value: True)
weight = _number(float, "a number of at least 0", lambda value: value >= 0)
positive = _number(float, "a number above 0", lambda value: value > 0)
fraction = _number(float, "a fraction above 0 and at most 1", lambda value: 0 < value <= 1)
threshold = _number(float, "a number from 0 up to but not 1", lambda value: 0 <= value < 1)


def duration(text: str) -> float:
    """Seconds, from a number with s, m or h, or with none."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|m|min|h|)\s*", text.lower())
    if match is None or not float(match[1]):
        raise argparse.ArgumentTypeError(f"must be a time such as 90, 30m or 2h, not {text!r}")
    return float(match[1]) * {"m": 60, "min": 60, "h": 3600}.get(match[2], 1)


def pair(text: str) -> list[int]:
    match = re.fullmatch(r"\s*[(\[]?\s*(\d+)\s*[,xX×]\s*(\d+)\s*[)\]]?\s*", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"must be two whole numbers like 5,5 or 5x5, not {text!r}")
    return [int(match[1]), int(match[2])]


def by_name(number: Callable[[str], Any]) -> Callable[[str], Any]:
    """One number, or a dict from NAME=NUMBER,..."""

    def parse(text: str) -> Any:
        if "=" not in text:
            return number(text)
        pairs = [item.rpartition("=") for item in text.split(",")]
        values = {name.strip(): number(value) for name, _, value in pairs}
        if "" in values or len(values) < len(pairs):
            raise argparse.ArgumentTypeError(f"must give each number its own name, not {text!r}")
        return values

    return parse


def limits(text: str) -> dict[str, Any]:
    """NAME=LIMIT or NAME=LOW:HIGH, separated by commas."""
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"must be like blur=3,rotation=-5:10, not {text!r}")
    return by_name(lambda ends: [real(end) for end in ends.split(":")])(text)


def constraint_name(text: str) -> str:
    return {"light": "lighting", "occl": "occlusion"}.get(text, text)


def listed(choices: Any) -> Callable[[str], list[str]]:
    """One choice for all models, or a comma-separated one per model."""

    def parse(text: str) -> list[str]:
        values = [value.strip() for value in text.split(",")]
        if not all(value in choices for value in values):
            raise argparse.ArgumentTypeError(f"must be from {', '.join(choices)}, not {text!r}")
        return values

    return parse
