"""Turns a search's parts into bytes for the workers."""

import site
import sys
import sysconfig
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any

from ..core.errors import InputError, brief

REMEDY = (
    "Give custom layers a get_config method, install their code on every node, or leave out "
    "--workers."
)


def _users_modules() -> list[ModuleType]:
    """The modules that are not installed, and so may be missing on other nodes."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and vars(module).get("__name__") == name
        and not name.startswith(("deepxplore.", "deepxplore_datasets."))
        and name != "deepxplore"
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and not file.startswith(installed)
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
