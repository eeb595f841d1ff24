"""Tells users' code from libraries', and its settings from its counters, logs and caches."""

import ast
import dis
import inspect
import site
import sys
import textwrap
from types import FunctionType
from typing import Any

_GROWING = {"append", "add", "extend", "update", "setdefault"}
_BUILDING = ("__init__", "__post_init__", "bind", "fit", "load")


def is_library(module: str) -> bool:
    if module.partition(".")[0] in ("deepxplore", *sys.stdlib_module_names):
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    installed = (site.getusersitepackages(), *site.getsitepackages())
    return module != "__main__" and file.startswith(installed)


def members(kind: type, wanted: Any) -> dict[str, Any]:
    """What the user's classes among its bases define, of the wanted types."""
    bases = [base for base in reversed(kind.__mro__) if not is_library(base.__module__)]
    return {k: v for base in bases for k, v in vars(base).items() if isinstance(v, wanted)}


def fixed_attributes(thing: Any) -> dict[str, Any]:
    """The attributes of a user's object, without those that its methods change as it works."""
    named = members(type(thing), int | float | str) | getattr(thing, "__dict__", {})
    for name, method in members(type(thing), FunctionType).items():
        if name not in _BUILDING:
            for changed in _changed_names(method):
                named.pop(changed, None)
    return {name: named[name] for name in sorted(named) if not name.startswith("__")}


def fixed_variables(function: FunctionType) -> dict[str, Any]:
    """Its defaults and the outer variables that it reads, without those that it changes."""
    outer = inspect.getclosurevars(function)
    # Before Python 3.13, `inspect` takes the attribute in `session.run` for a global `run`.
    read = {step.argval for step in dis.Bytecode(function) if step.opname == "LOAD_GLOBAL"}
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    named = {name: outer.globals[name] for name in read & outer.globals.keys()}
    named |= {**outer.nonlocals, **{name: parameters[name].default for name in parameters}}
    return {name: named[name] for name in named.keys() - _changed_names(function)}


def _changed_names(function: FunctionType) -> set[str]:
    """The outer variables and attributes that it changes. Without its source, all that it might."""
    code = function.__code__
    used = {*code.co_names, *code.co_freevars}
    if code.co_name == "<lambda>":
        return used if used & _GROWING else set()
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return used
    changed = set()
    for node in ast.walk(tree):
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                changed.update(names)
            case ast.Attribute(attr=name, ctx=ast.Store()):
                changed.add(name)
            case ast.Subscript(value=holder, ctx=ast.Store()):
                changed.add(_last_name(holder))
            case ast.Attribute(value=holder, attr=method) if method in _GROWING:
                changed.add(_last_name(holder))
    return changed


def _last_name(node: ast.expr) -> str:
    """`log`, for `self.log[key]`."""
    return ast.unparse(node).partition("[")[0].rpartition(".")[2]
