"""Cells reach a model as pandas gave them in training, and model files are checked."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import deepxplore as dx

pytestmark = pytest.mark.slow

ROWS = pd.DataFrame(
    {"a": np.arange(60.0) % 7, "kind": pd.Categorical(np.resize([*"zxy"], 60), [*"zxy"])}
)
LABELS = (ROWS.kind == "x").astype(int)


def frame_of(source, *models):
    seeds = dx.load_seeds(source, models=[*map(dx.load_model, models)])
    return seeds.space.frame(seeds.load(range(len(seeds))))


def test_durations_days_and_intervals_keep_their_types():
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta([90, -5], unit="s"),
            "day": [datetime.date(2024, 3, 25), datetime.date(1960, 1, 2)],
            "band": pd.cut([0.5, 3], [0, 1.5, 4]),
        }
    )
    pd.testing.assert_frame_equal(frame_of(frame, lambda rows: rows.isna()), frame)
    with pytest.raises(dx.InputError, match=r"over 2\*\*53.*--ignore-columns"):
        dx.load_seeds(pd.DataFrame({"key": [2**53 + 1, 3]}))


def test_a_pipeline_gets_its_intervals_from_text_and_no_column_that_it_drops():
    rows = pd.DataFrame({"band": pd.cut(ROWS.a, 3), "email": "secret"})
    columns = make_column_transformer((OneHotEncoder(), ["band"]))
    pair = [make_pipeline(columns, DecisionTreeClassifier()).fit(rows, ROWS.a > n) for n in (2, 4)]
    rows.to_csv("rows.csv", index=False)
    run = dx.explore(pair, "rows.csv", max_seeds=1, report=False)
    assert run.space.names == ("band",)
    assert run.record.real_rows.differing == ROWS.a.between(3, 4).sum()


def test_xgboost_without_stored_categories_needs_their_order():
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=2, enable_categorical=True, n_jobs=1).fit(ROWS, LABELS)
    model.save_model("new.json")
    content = json.loads(Path("new.json").read_text())
    del content["learner"]["gradient_booster"]["model"]["cats"]
    Path("old.json").write_text(json.dumps(content))
    run = dx.explore(["old.json", model], ROWS, method=dx.Random(iterations=2), report=False)
    assert run.record.real_rows.differing == 0 and not run.findings
    ROWS.to_csv("rows.csv", index=False)
    with pytest.raises(dx.InputError, match="does not store the categories of column 'kind'"):
        dx.explore(["old.json", model], "rows.csv")


@pytest.mark.parametrize(
    ("field", "value"), [("left_child", 99), ("left_child", 0), ("feature", 1)]
)
def test_a_saved_tree_that_points_outside_itself_is_refused(field, value):
    import skops.io

    model = DecisionTreeClassifier(max_depth=1).fit(ROWS[["a"]], LABELS)
    state = model.tree_.__getstate__()
    state["nodes"][field][0] = value
    skops.io.dump(model, "tree.skops")
    with pytest.raises(dx.InputError, match="points outside"):
        dx.load_model("tree.skops")


def test_the_export_of_a_booster_gets_its_codes():
    import onnxmltools
    from lightgbm import LGBMClassifier
    from onnxmltools.convert.common.data_types import FloatTensorType

    options = {"min_child_samples": 3, "min_data_per_group": 1, "verbose": -1, "n_jobs": 1}
    model = LGBMClassifier(n_estimators=9, **options).fit(ROWS, LABELS)
    assert (model.predict(ROWS) == LABELS).all()
    model.booster_.save_model("model.txt")
    inputs = [("x", FloatTensorType([None, 2]))]
    copy = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
    Path("copy.onnx").write_bytes(copy.SerializeToString())
    ROWS.to_csv("rows.csv", index=False)
    assert dx.check("model.txt", "copy.onnx", "rows.csv", report=False).verdict == "same"
