"""Keeps other libraries' logs, warnings and progress bars out of the way while a model loads."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def quietly() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@contextmanager
def switched_off(was_on: bool, off: Callable[[], Any], on: Callable[[], Any]) -> Iterator[None]:
    off()
    try:
        yield
    finally:
        if was_on:
            on()
