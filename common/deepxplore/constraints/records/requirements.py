"""Users' rules on whole rows. A run folder stores them, so they must not be able to run code."""

import ast
import re
from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError, brief
from ...readers.choosing import match
from ...spaces import Space

_QUOTED = re.compile(r"`([^`]+)`")
_ALLOWED = (
    *(ast.Expression, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Load),
    *(ast.BoolOp, ast.boolop, ast.UnaryOp, ast.unaryop, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod),
)


class Requirement:
    def __init__(self, text: str, space: Space) -> None:
        self._text, self._space, quoted = text, space, _QUOTED.findall(text)
        try:
            source = _QUOTED.sub(lambda name: f"_{quoted.index(name[1])}", text)
            tree = ast.parse(source.strip(), mode="eval")
            if not all(isinstance(node, _ALLOWED) for node in ast.walk(tree)):
                raise ValueError("only comparisons, arithmetic, and, or and not are allowed")
            self._columns = self._rename(tree, quoted)
            self._expression = ast.unparse(tree)
            self.holds(np.broadcast_to(space.low, (1, space.size)))
        except Exception as error:
            raise InputError(
                f"The rule {text!r} cannot be used ({brief(error)}). Write it like "
                "\"age >= 21 or `marital-status` == 'Never-married'\"."
            ) from error

    def _rename(self, tree: ast.AST, quoted: Sequence[str]) -> list[int]:
        """Give the names in the tree the form `c3`, and return those column numbers."""
        given = {f"_{quoted.index(name)}": name for name in quoted}
        header, columns = self._space.feature_names, []
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Name)):
            [found] = match([name := given.get(node.id, node.id)], header)
            if found is None:
                raise ValueError(f"the seeds have no column {name!r}")
            columns.append(self._space.columns[found])
            node.id = f"c{columns[-1]}"
        return sorted({*columns})

    def holds(self, rows: Array) -> Array:
        frame = self._space.frame(rows, self._columns)
        frame.columns = [f"c{at}" for at in self._columns]
        for name in frame.select_dtypes(["object", "category"]):
            cells = frame[name].astype(object)
            frame[name] = cells.map(lambda cell: cell.strip() if isinstance(cell, str) else cell)
        result = frame.eval(self._expression, engine="python", local_dict={}, global_dict={})
        if getattr(result, "dtype", np.dtype(float)).kind != "b":
            raise ValueError("it is not true or false for each row")
        return result.fillna(False).to_numpy(bool)
