"""How a request is carried out. None of this changes the search, so it may differ on `resume`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..cluster.hardware import Hardware
from ..core import stopping
from ..core.errors import InputError, check_number
from ..core.parts import setting_names
from ..spec import Request


@dataclass(frozen=True)
class Running:
    """`explore` describes these."""

    out: str | Path | None = None
    resume: bool = False
    report: bool = True
    progress: bool = False
    allow_code: bool = False
    origin: Mapping[str, Any] = field(default_factory=dict)
    time_limit: float | None = None
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, strict=True)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Running":
        return cls(**given(arguments, cls), hardware=Hardware(**given(arguments, Hardware)))

    @property
    def folder(self) -> Path | None:
        return None if self.out is None else Path(self.out)

    @contextmanager
    def watching(self, what: str) -> Iterator[None]:
        """A model may hang on its first calls, before the search and its clock have begun."""
        seconds = self.time_limit and self.time_limit + 6 * stopping.GRACE_SECONDS
        try:
            with stopping.at_most(seconds):
                yield
        except stopping.Overdue:
            raise InputError(
                f"The models have not answered on {what} within {seconds:.0f} seconds. Check "
                "whether one hangs, or raise --time-limit."
            ) from None


def given(arguments: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Those of a call's arguments that are fields of this dataclass, and were not left out."""
    names = setting_names(kind) & arguments.keys()
    return {name: arguments[name] for name in names if arguments[name] is not None}


def request_of(arguments: Mapping[str, Any], **more: Any) -> Request:
    return Request(**given(arguments, Request) | more)
