"""A run holds the columns that models read or that the user keeps, and no others."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import deepxplore as dx

RANDOM = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RANDOM.normal(size=(400, 3)).round(2), columns=[*"abc"])
PEOPLE = NUMBERS.assign(
    email=[f"secret{row}@bank.example" for row in range(400)], phone=55501000 + np.arange(400)
)


def two_classes(condition):
    return lambda frame: np.eye(2)[np.asarray(condition(frame), int)]


def by_row(frame):
    return frame.apply(lambda row: row["a"] + row["b"] + row["c"] > 0, axis=1)


@pytest.mark.parametrize(
    "condition",
    [
        lambda frame: frame.a + frame.b + frame.c > 0,
        lambda frame: frame.drop(columns=["email", "phone"]).sum(axis=1) > 0,
        lambda frame: frame.iloc[:, :3].sum(axis=1) > 0,
        by_row,
    ],
)
def test_unread_columns_are_nowhere_in_the_run(condition):
    models = [two_classes(condition), two_classes(lambda frame: frame.a > 0)]
    PEOPLE.to_csv("people.csv", index=False)
    run = dx.explore(models, "people.csv", output="softmax", max_seeds=5, out="run")
    assert run.record.real_rows.differing == (condition(PEOPLE) != (PEOPLE.a > 0)).sum()
    stored = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert run.findings and b"secret" not in stored and b"55501" not in stored
    assert dx.replay(run, models).ok


@pytest.mark.parametrize(
    "condition",
    [
        lambda frame: (frame.a > 0) | (frame.get("b", 0) > 99),
        lambda frame: np.where(frame.a > 99, frame.b, frame.a) > 0,
        lambda frame: (frame.a > 0) | (frame.select_dtypes("float").max(axis=1) > 99),
        lambda frame: frame.apply(lambda row: row.a == NUMBERS.a[0] and row.b > 99, axis=1),
    ],
)
def test_a_column_that_decides_no_real_row_stays(condition):
    seeds = dx.load_seeds(PEOPLE, models=[dx.load_model(two_classes(condition))])
    assert {"a", "b"} <= {*seeds.space.names} and "email" not in seeds.space.names


@pytest.mark.parametrize("kind", ["named", "width", "array function", "frame function"])
@pytest.mark.parametrize("values", [["f", "m", None], [0, 1]])
def test_a_kept_column_does_not_reach_a_model_without_it(kind, values):
    rows = NUMBERS if kind in ("named", "frame function") else NUMBERS.to_numpy()
    natives = [LogisticRegression().fit(rows, NUMBERS[name] > 0) for name in "ab"]
    models = {
        "array function": [lambda x, m=m: m.predict_proba(x[:, :]) for m in natives],
        "frame function": [lambda x, m=m: m.predict_proba(x.iloc[:]) for m in natives],
    }.get(kind, natives)
    table = pd.concat([pd.Series(np.resize(values, 400), name="sex"), NUMBERS], axis=1)
    run = dx.explore(models, table, keep_columns="sex", max_seeds=4, report=False, out="run")
    assert "sex" in run.space.names and run.record.reading.withheld == ("sex",)
    differing = natives[0].predict(rows) != natives[1].predict(rows)
    assert run.record.real_rows.differing == differing.sum() and dx.replay(run, models).ok


@pytest.mark.parametrize("city", ["Paris", " Paris"])
def test_a_function_gets_the_spelling_that_it_knows_from_a_padded_file(city):
    cities = ["Paris", "Rome", "Oslo", "Bern"] * 30
    lines = ["age, city", *(f"{20 + at}, {name}" for at, name in enumerate(cities))]
    Path("rows.csv").write_text("\n".join(lines))
    old = two_classes(lambda frame: frame["age"] > 200)
    new = two_classes(lambda frame: (frame["age"] > 200) | (frame["city"] == city))
    run = dx.explore([old, new], "rows.csv", max_seeds=120, report=False)
    assert run.counts["already_disagreed"] == 30
