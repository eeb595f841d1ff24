"""The names and shapes of a program's inputs and outputs, read from its model.json."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Path = tuple[Any, ...]


class Side(NamedTuple):
    """The lengths that an axis may have. Axes with the same `symbol` must be equal."""

    least: int
    most: float
    symbol: str = ""


def _paths(tree: dict[str, Any], tuples: dict[str, Any], path: Path = ()) -> Iterator[Path]:
    """The keys or positions that lead to each leaf of a saved pytree."""
    if tree["type"] is None:
        yield path
        return
    children, context = tree["children_spec"], tree["context"]
    if isinstance(context, str):
        is_tuple = tree["type"] == "collections.namedtuple"
        context = tuples.get(context, {}).get("field_names") if is_tuple else json.loads(context)
    if isinstance(context, list) and context and isinstance(context[0], list):
        context = context[0]  # A data class lists its fields, and then those that are None.
    named = isinstance(context, list) and len(context) == len(children)
    for key, child in zip(context if named else range(len(children)), children, strict=True):
        yield from _paths(child, tuples, (*path, key))


def names(saved: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Of the flattened inputs and outputs, as the module itself would have them."""
    module = saved["graph_module"]
    call, tuples = module["module_call_graph"][0]["signature"], module["treespec_namedtuple_fields"]
    inputs = [*_paths(json.loads(call["in_spec"])[1], tuples)]
    outputs = _paths(json.loads(call["out_spec"])[1], tuples)
    positional = dict(enumerate(call.get("forward_arg_names") or ()))
    inputs = [
        (key if keyword else positional.get(key, key), *rest) for keyword, key, *rest in inputs
    ]
    if len({path[0] for path in inputs}) == 1:  # The keys of an only dict are names enough.
        inputs = [path[1:] or path for path in inputs]
    return [".".join(map(str, p)) for p in inputs], [".".join(map(str, p)) for p in outputs]


def sides(saved: dict[str, Any], placeholder: str) -> list[Side]:
    """An axis that a guard restricts keeps its example's length, since we never run guards."""
    guards, result = " ".join(saved.get("guards_code", ())), []
    sizes = saved["graph_module"]["graph"]["tensor_values"][placeholder]["sizes"]
    for axis, size in enumerate(sizes):
        if "as_int" in size:
            result.append(Side(size["as_int"], size["as_int"]))
            continue
        example = size["as_expr"]["hint"]["as_int"]
        symbol = re.match(r"Symbol\('(\w+)'", size["as_expr"]["expr_str"])
        if not symbol or f"size()[{axis}]" in guards:
            result.append(Side(example, example))
            continue
        bounds = saved["range_constraints"].get(symbol[1], {})
        # PyTorch writes 2 for an axis with no lower bound, and accepts 1 there.
        least = bounds["min_val"] if (bounds.get("min_val") or 0) > 2 else 1
        result.append(Side(least, bounds.get("max_val") or math.inf, symbol[1]))
    return result
