"""Turns a search's parts into bytes for the workers."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any

from ..core.errors import InputError, brief
from ..core.user_code import is_library

REMEDY = (
    "Give custom layers a get_config method, install their code on every node, or leave out "
    "--workers."
)


def _users_modules() -> list[ModuleType]:
    """The modules that are not installed, and so may be missing on other nodes."""
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and vars(module).get("__name__") == name
        and str(vars(module).get("__file__")).endswith(".py")
        and not is_library(name)
        and not name.startswith("deepxplore_datasets.")
    ]


def pickled(what: str, make: Callable[[], Any]) -> bytes:
    """`make()`, with the user's own code inside if that can be pickled, else only its name."""
    from ray import cloudpickle

    try:
        value = make()
        with suppress(Exception), ExitStack() as registered:
            for module in _users_modules():
                if module.__name__ not in cloudpickle.cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return cloudpickle.dumps(value)
        return cloudpickle.dumps(value)
    except Exception as error:
        raise InputError(f"{what} cannot be sent to workers ({brief(error)}). {REMEDY}") from error
