"""Finds what in an exported graph could run code.

PyTorch evaluates shape expressions, looks operators up by name in its own modules, and writes
the graph's names into Python source that it executes.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

# These are only looked up, or quoted with repr().
_FREE_TEXT = re.compile(r"as_strings?|nn_module_stack|(parameter|buffer|tensor_constant)_name")
_NAME = re.compile(r"\w*|-Infinity", re.ASCII)
_ATEN = re.compile(r"torch\.ops\.aten\.(\w+)\.(?!__)\w+", re.ASCII)
_SIDE_EFFECTS = ("from_file", "_print")
_OTHER_OPERATORS = re.compile(
    r"_operator\.(eq|ne|l[et]|g[et]|neg|pos|add|sub|mul|(floor|true)div|mod|pow|and_|or_|getitem)"
    r"|math\.(trunc|floor|ceil)|torch\._?sym_(not|int|float|ite|max|min|sqrt)"
    r"|torch\.ops\.higher_order\.(cond|wrap_with_set_grad_enabled|wrap_with_autocast)"
)
_SHAPE_WORDS = re.compile(
    r"Symbol|Integer|Rational|Float|Add|Mul|Pow|PowByNatural|FloatPow|Max|Min|Abs|(Python)?Mod"
    r"|(Floor|Ceil|Clean|IntTrue|FloatTrue)Div|(Floor|Ceil|Trunc|Round)ToInt|(Trunc)?ToFloat"
    r"|Equality|Unequality|(Strict)?(Less|Greater)Than|And|Or|Not|true|false|floor|ceiling"
)
_SHAPE_TEXT = re.compile(r"[a-z]{1,3}\d+|-?\d+\.\d*(e[-+]?\d+)?", re.ASCII)
_SHAPE_SYNTAX = (ast.Expression, ast.Call, ast.keyword, ast.Load, ast.UnaryOp, ast.USub)


def doubts(value: Any, key: str = "") -> Iterator[str]:
    """Describes each text in this part of a model.json that is not plainly harmless."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from doubts(name)
            yield from doubts(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from doubts(item, key)
    elif not isinstance(value, str) or _FREE_TEXT.fullmatch(key):
        return
    elif key in ("target", "as_operator"):
        if not _only_computes(value):
            yield f"the operator {value[:80]!r}"
    elif key == "expr_str":
        if not _is_arithmetic(value):
            yield f"the shape expression {value[:80]!r}"
    elif not _NAME.fullmatch(value):
        yield f"the name {value[:80]!r}"


@cache
def _kernels() -> set[str]:
    """ATen's tensor operators. TorchScript's built-ins share their namespace, and write files."""
    declarations = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    text = declarations.read_text(encoding="utf-8")
    # The operators that PyTorch derives from the declared ones are named after "autogen".
    lists = re.findall(r"^(?:- func|  autogen): ([\w., ]+)", text, re.MULTILINE)
    return {name.strip().partition(".")[0] for line in lists for name in line.split(",")}


def _only_computes(target: str) -> bool:
    if aten := _ATEN.fullmatch(target):
        return aten[1] in _kernels() and aten[1] not in _SIDE_EFFECTS
    return bool(_OTHER_OPERATORS.fullmatch(target))


def _is_arithmetic(text: str) -> bool:
    def harmless(node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return bool(_SHAPE_WORDS.fullmatch(node.id))
        if isinstance(node, ast.Constant):  # SymPy evaluates strings in their turn.
            value = node.value
            if isinstance(value, str):
                return bool(_SHAPE_TEXT.fullmatch(value))
            return isinstance(value, int | float)
        return isinstance(node, _SHAPE_SYNTAX)

    # Without comments and line breaks, SymPy reads what Python's parser does.
    if not re.fullmatch(r"[\w(),=.'+\- ]+", text, re.ASCII):
        return False
    try:
        return all(map(harmless, ast.walk(ast.parse(text, mode="eval"))))
    except SyntaxError:
        return False
