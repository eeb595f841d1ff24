"""The rows on which we say that two tabular models differ are those on which `predict` does.

The kinds of model come from the libraries' lists, and are paired at random with kinds of output,
of input and of file.
"""

import random
import re
import warnings
from collections import Counter

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from sklearn.utils import all_estimators
from threadpoolctl import threadpool_limits

import deepxplore as dx

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

ROWS, TOLERANCE = 48, 0.2137
INPUTS = ["numeric", "text", "spaced", "integer", "binned", "yes/no", "missing", "boolean"]
LABELS = ["binary", "words", "multiclass", "multilabel", "multioutput"]
SMALL = {"n_estimators": 3, "max_iter": 8, "cv": 2, "n_clusters": 3, "n_components": 2, "Cs": 2}
SMALL |= {"novelty": True, "radius": 9.0, "max_subpopulation": 20, "random_state": 0}
# LightGBM lists its objectives only in its manual, under "Parameters".
LIGHTGBM = """regression regression_l1 huber fair poisson quantile mape gamma tweedie binary
multiclass multiclassova cross_entropy cross_entropy_lambda""".split()  # noqa: SIM905


def xgboost_objectives():
    with pytest.raises(xgboost.core.XGBoostError) as refusal:
        xgboost.train({"objective": "?"}, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
    return sorted(re.findall(r"Objective candidate: (\S+)", str(refusal.value)))


def table(kind, rng):
    """The rows as pandas gives them to a model, and the effect of the column of this kind."""
    level = rng.permutation(np.arange(ROWS) % 3)
    column = {
        "numeric": level * 1.5,
        "text": pd.Categorical(np.array(["none", "Köln", "na"])[level]),
        "spaced": pd.Categorical(np.array([" Rome", " Oslo", " ?"])[level]),
        "integer": pd.Categorical(np.array([30, 5, 12])[level]),
        "binned": pd.cut(level, 3, labels=["low", "middle", "high"]),
        "yes/no": pd.Categorical(np.where(level == 1, "yes", "no")),
        "missing": np.where(level == 1, np.nan, level),
        "boolean": level == 1,
    }[kind]
    numbers = rng.random((2, ROWS)).round(3)
    return pd.DataFrame({"a": numbers[0], "kind": column, "b c": numbers[1]}), level == 1


def target(output, rows, effect, rng):
    first, second = (rows[name] + effect + rng.normal(0, 0.4, ROWS) for name in ("a", "b c"))
    thirds, halves = pd.qcut(first, 3, labels=False), pd.qcut(second, 2, labels=False)
    return np.asarray(
        {
            "binary": halves,
            "words": np.array(["refuse", "grant"])[halves],
            "multiclass": thirds,
            "multilabel": np.c_[thirds > 0, halves, thirds == 1].astype(int),
            "multioutput": np.c_[thirds + 1, halves + 1],
            "value": np.abs(first) + 0.1,
            "share": np.clip(first / 2, 0.05, 0.95),
            "values": np.c_[first, second],
        }[output]
    )


def scikit_learn(kind, output, rows):
    inner = Ridge() if output.startswith("value") else LogisticRegression()
    try:
        model = kind()
    except TypeError:
        plural = kind.__name__.startswith(("Voting", "Stacking"))
        grid = [{"fit_intercept": [True]}] if "Search" in kind.__name__ else []
        model = kind([("inner", inner)] if plural else inner, *grid)
    model.set_params(**{name: SMALL[name] for name in SMALL.keys() & model.get_params(deep=False)})
    if rows.kind.dtype == "category":
        step = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    elif rows.kind.isna().any():
        step = SimpleImputer(add_indicator=True)
    else:
        return model
    return make_pipeline(make_column_transformer((step, ["kind"]), remainder=MinMaxScaler()), model)


def boosted(library, objective, output):
    regresses = output in ("value", "values", "share")
    options = {"objective": objective, "n_estimators": 4, "learning_rate": 0.6, "n_jobs": 1}
    if library == "xgboost":
        kind = xgboost.XGBRegressor if regresses else xgboost.XGBClassifier
        alpha = {"quantile_alpha": 0.4} if "quantile" in objective else {}
        return kind(enable_categorical=True, min_child_weight=0, **options, **alpha)
    kind = lightgbm.LGBMRegressor if regresses else lightgbm.LGBMClassifier
    return kind(verbose=-1, min_child_samples=3, min_data_per_group=1, **options)


def outputs_of(objective):
    if objective.startswith("multi"):
        return ["multiclass"]
    if objective.startswith("binary"):
        return ["binary", "multilabel"] if ":" in objective else ["binary", "words"]
    return ["share"] if "logistic" in objective or "entropy" in objective else ["value"]


def combinations():
    """Library, kind of model, and the kinds of output to try until the library accepts one."""
    choose = random.Random(0)
    for _, kind in all_estimators():
        if not hasattr(kind, "predict"):
            continue
        try:
            regresses, classifies = is_regressor(kind()), is_classifier(kind())
        except (TypeError, AttributeError):
            classifies = not (regresses := "Regress" in kind.__name__)
        if classifies:
            yield "sklearn", kind, choose.sample(LABELS[:3], 3)
            yield "sklearn", kind, choose.sample(LABELS[3:], 2)
        else:
            yield "sklearn", kind, choose.sample(["value", "values"], 2) if regresses else ["value"]
    for library, objectives in (("xgboost", xgboost_objectives()), ("lightgbm", LIGHTGBM)):
        for objective in objectives:
            for output in outputs_of(objective):
                yield from [(library, objective, [output])] * (1 if output == "value" else 3)


def fitted_pair(library, kind, outputs, rows, effect, rng):
    """Two models and their answers, or None if the library takes no such data."""
    for output in outputs:
        try:
            pair = []
            for chosen in (slice(None), slice(8, None)):
                model = (
                    scikit_learn(kind, output, rows)
                    if library == "sklearn"
                    else boosted(library, kind, output)
                )
                pair.append(model.fit(rows[chosen], target(output, rows, effect, rng)[chosen]))
            return output, pair, [np.reshape(model.predict(rows), (ROWS, -1)) for model in pair]
        except (ValueError, TypeError, AttributeError, IndexError, NotImplementedError):
            continue
    return None


def in_form(model, form, stem):
    if form == "object":
        return model
    if form in (".skops", ".joblib"):
        (skops.io.dump if form == ".skops" else joblib.dump)(model, stem + form)
        return stem + form
    is_xgboost = hasattr(model, "get_booster")
    if form == "booster":
        return model.get_booster() if is_xgboost else model.booster_
    (model if is_xgboost else model.booster_).save_model(
        path := f"{stem}.{'ubj' if is_xgboost else 'txt'}"
    )
    return path


def as_seeds(rows, form):
    if form == "frame":
        return rows
    rows.to_csv("rows.csv", index=False) if form == "csv" else rows.to_parquet("rows.parquet")
    return f"rows.{form}"


def outcome(number, library, kind, outputs):
    rng, choose = np.random.default_rng(number), random.Random(number).choice
    rows, effect = table(inputs := choose(INPUTS), rng)
    if not (fitted := fitted_pair(library, kind, outputs, rows, effect, rng)):
        return "not fitted", ""
    output, pair, (old, new) = fitted
    regresses = is_regressor(pair[0])
    expected = (np.abs(old - new) > TOLERANCE if regresses else old != new).any(axis=1)
    forms = ["object", "object", ".joblib", ".skops"]
    form = choose(forms if library == "sklearn" else [*forms[1:], "booster", "file", "file"])
    source = choose(["frame", "csv", "csv", "parquet"])
    case = f"{number}: {kind}, {output}, {inputs}, {form}, {source}"
    try:
        run = dx.explore(
            [in_form(model, form, stem) for model, stem in zip(pair, ("old", "new"), strict=True)],
            as_seeds(rows, source),
            tolerance=TOLERANCE if regresses else None,
            method=dx.Random(iterations=1),
            max_seeds=6,
            shrink=False,
            allow_code=True,
            report=False,
            out=f"run{number}",
        )
    except dx.InputError as error:
        return "refused" if "--" in str(error) else "wrong", f"{case}: {error}"
    listed = {line["seed"] for line in run.rows("already_disagreed")}
    searched = {line["seed"] for name in ("found", "not_found") for line in run.rows(name)}
    counted, differing = run.record.real_rows.differing, {*np.flatnonzero(expected).tolist()}
    if counted != len(differing) or listed - differing or searched & differing:
        return "wrong", f"{case}: {counted} rows, not {expected.sum()}"
    return "differ" if expected.any() else "agree", case


def test_differing_rows_are_those_on_which_predict_differs():
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = [outcome(number, *case) for number, case in enumerate(combinations())]
    counts = Counter(kind for kind, _ in results)
    assert not counts["wrong"], "\n".join(case for kind, case in results if kind == "wrong")
    assert counts["refused"] <= 6, "\n".join(case for kind, case in results if kind == "refused")
    assert counts["differ"] >= 120, counts
