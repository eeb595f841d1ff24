"""Opens saved estimators without running their code, or following indices that they made up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import needs_extra
from ....core.text import some_of
from ..trust import untrusted

PICKLES = (".joblib", ".pkl", ".pickle")
# Beside what skops trusts: classes that only hold data, named one by one.
_TRUSTED = {
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
}


def load_estimator(path: Path, allow_code: bool) -> Any:
    if path.suffix.lower() in PICKLES:
        if not allow_code:
            raise untrusted(f"{path} is a pickle, which can run code. Better save it with skops")
        import joblib

        return joblib.load(path)
    with needs_extra("tables"):
        import skops.io
    unknown = skops.io.get_untrusted_types(file=path)
    if (risky := [name for name in unknown if name not in _TRUSTED]) and not allow_code:
        raise untrusted(f"{path} runs {some_of(risky, 4)}")
    estimator = skops.io.load(path, trusted=unknown)
    if not all(_is_sound(tree, width) for tree, width in _trees(estimator, 0, set())):
        raise ValueError("a tree in it points outside its nodes or columns")
    return estimator


def _trees(
    part: Any, width: float, seen: set[tuple[int, float]], *, in_ensemble: bool = False
) -> Iterator[tuple[Any, float]]:
    """Each tree inside it, with the number of columns that its owners make sure it gets."""
    from sklearn.ensemble import BaseEnsemble

    if (id(part), width) in seen:
        return
    seen.add((id(part), width))
    if type(part).__name__ in ("Tree", "TreePredictor"):
        yield part, width
        return
    if isinstance(part, np.ndarray):
        inner = part.ravel().tolist() if part.dtype == object else []
    elif isinstance(part, dict | list | tuple | set):
        inner = [*(part.values() if isinstance(part, dict) else part)]
    else:
        state = getattr(part, "__dict__", {})
        declared = state.get("n_features_in_", width)
        # An ensemble checks the width once, and its trees then skip the check.
        width = min(width, declared) if in_ensemble else declared
        inner, in_ensemble = [*state.values()], isinstance(part, BaseEnsemble)
    for item in inner:
        yield from _trees(item, width, seen, in_ensemble=in_ensemble)


def _is_sound(tree: Any, width: float) -> bool:
    """Compiled code follows these indices unchecked. Children come later, so no path is a loop."""
    if type(tree).__name__ == "Tree":
        if not 0 < tree.node_count <= tree.capacity:
            return False
        left, right, columns = tree.children_left, tree.children_right, tree.feature
        splits = left != -1
    else:
        nodes = tree.nodes
        left, right, columns = nodes["left"], nodes["right"], nodes["feature_idx"]
        splits, bitsets = nodes["is_leaf"] == 0, tree.raw_left_cat_bitsets
        used = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
        if not len(nodes) or bitsets.shape[1:] != (8,) or not _within(used, 0, len(bitsets)):
            return False
    later = np.flatnonzero(splits) + 1
    children = (_within(side[splits], later, len(left)) for side in (left, right))
    return all(children) and _within(columns[splits], 0, width)


def _within(values: Array, start: Any, end: float) -> bool:
    return bool(((values >= start) & (values < end)).all())
