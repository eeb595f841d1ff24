"""The audit of groups: rates and errors against Fairlearn, proxies, one-hot columns and words."""

import gzip
import json
import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import deepxplore as dx
from deepxplore.questions.fairness.intervals import estimate, ratio_interval
from deepxplore.toolkit.public_tables import read_public_table
from helpers import ROOT

pytestmark = pytest.mark.slow

QUICK = {"max_seeds": 3, "method": dx.Guided(iterations=2), "report": False}


def workers(count=2000):
    """Hours are a proxy for sex. Skill decides as much, but is none."""
    rng = np.random.default_rng(0)
    sex = rng.choice(["female", "male"], count)
    hours = np.where(sex == "male", 40, 30) + rng.integers(-10, 10, count)
    rows = pd.DataFrame({"sex": sex, "hours": hours, "skill": rng.integers(0, 30, count)})
    return rows, pd.Series(np.where(hours + rows.skill + rng.normal(0, 4, count) > 55, "A", "B"))


def fitted(rows, labels):
    text = [name for name in rows if rows[name].dtype.kind not in "if"]
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, text), remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression()).fit(rows, labels)


def audit(condition, rows, protected="sex", **options):
    def model(batch):
        return np.eye(2)[np.asarray(condition(batch), int)]

    return dx.fairness(model, rows, protected, output="softmax", **QUICK | options)


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("data", ["generated", "adult"])
def test_rates_and_errors_are_fairlearns(request, data, blind):
    fairlearn = pytest.importorskip("fairlearn.metrics")
    rows, labels = workers()
    if data == "adult":
        path = request.getfixturevalue("shared") / "data/fairness/adult.data.gz"
        table = read_public_table("adult", gzip.decompress(path.read_bytes()))
        rows, labels = table.iloc[:, :-1], table.iloc[:, -1]
    inputs = rows.drop(columns="sex") if blind else rows
    model = fitted(inputs[:3000], labels[:3000])
    result = dx.fairness(model, rows.assign(truth=labels), "sex", labels="truth", **QUICK)

    positive = model.classes_[1]
    truth, decided = labels == positive, model.predict(inputs) == positive
    metrics = {
        "rate": fairlearn.selection_rate,
        "accuracy": accuracy_score,
        "false_positives": fairlearn.false_positive_rate,
        "false_negatives": fairlearn.false_negative_rate,
    }
    frame = fairlearn.MetricFrame(
        metrics=metrics, y_true=truth, y_pred=decided, sensitive_features=rows.sex
    )
    for group, (value, expected) in zip(result.groups, frame.by_group.iterrows(), strict=True):
        assert (group["value"], group["rows"]) == (value, (rows.sex == value).sum())
        errors = group["errors"]
        wrong = [errors[f"false_{kind}_rate"][positive] for kind in ("positive", "negative")]
        assert [group["rate"][positive], errors["accuracy"], *wrong] == pytest.approx([*expected])
    lowest = min(group["ratio"][positive] for group in result.groups)
    assert lowest == pytest.approx(frame.ratio()["rate"]) and not result.run.all_clear
    assert (result.discriminated == 0) == blind
    assert ("by construction" in " ".join(result.run.answer.facts)) == blind


def test_the_interval_of_a_ratio_holds_the_truth_95_times_in_100():
    rng, held = np.random.default_rng(0), 0
    for _ in range(1000):
        found = estimate(
            [rng.random((n, 1)) < p for n, p in ((80, 0.1), (300, 0.4))], are_values=False
        )
        low, high = ratio_interval(found.at(0, 0), found.at(1, 0))
        held += low <= 0.25 <= high
    assert 930 <= held <= 975


def test_only_a_column_that_carries_the_gap_is_a_proxy():
    rows = workers()[0]
    rows["shoes"] = np.where(rows.sex == "male", 43, 38) + rows.index % 7

    def decide(table):
        return table["hours"] + table["skill"] > 55

    result = audit(decide, rows, favourable=1)
    [gap], rates = result.gaps, decide(rows).groupby(rows.sex).mean()
    [proxy] = gap["proxies"]
    assert proxy["columns"] == ["hours"] and proxy["share"] == pytest.approx(1, abs=0.1)
    assert result.run.answer.title == (
        f"Model {result.run.model_names[0]} is harder on female: it gives class 1 to "
        f"{rates.female:.1%} of female rows, against {rates.male:.1%} of male rows."
    )
    assert result.discriminated == 0 and not result.run.all_clear


def test_the_all_clear_follows_four_fifths_of_the_favourable_decision():
    rows = workers()[0]
    assert audit(lambda table: table["skill"] > 15, rows).run.all_clear

    def mostly(table):
        return (table["hours"] > 22) | (table["skill"] > 15)

    assert audit(mostly, rows, favourable=1).run.all_clear
    assert not audit(mostly, rows, favourable=0).run.all_clear
    unsaid = audit(mostly, rows).run
    assert not unsaid.all_clear and "harder" not in unsaid.answer.title
    with pytest.raises(dx.InputError, match="Give one of 0, 1"):
        audit(mostly, rows, favourable="grant")


def test_many_small_groups_do_not_differ_by_chance():
    rows = workers()[0].assign(age=np.arange(2000) % 60)
    result = audit(lambda table: table["skill"] > 20, rows, "age")
    assert len(result.groups) == 60 and result.run.all_clear


def test_rows_without_a_value_are_a_group():
    rows = workers()[0]
    rows.loc[:199, "sex"] = None
    result = audit(lambda table: table["sex"].notna() & (table["skill"] > 9), rows, favourable=1)
    missing = result.groups[-1]
    assert (missing["value"], missing["rows"], missing["rate"]["1"]) == ("(missing)", 200, 0)
    assert missing["differing"] == (rows.skill[:200] > 9).sum()
    assert "(missing)" in result.run.answer.title


@pytest.mark.parametrize(
    ("drop_first", "protected"),
    [(True, "race_b,race_c,race_d"), (True, "race_c"), (True, "race"), (False, "race")],
)
def test_one_hot_columns_are_one_attribute(drop_first, protected):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"pay": rng.integers(0, 99, 600), "race": rng.choice([*"abcd"], 600)})
    rows = pd.get_dummies(people, drop_first=drop_first, dtype=int)
    result = audit(
        lambda x: x[:, 0] - 10 * x[:, -3:].sum(axis=1) > 50, rows, protected, max_seeds=40
    )
    assert result.discriminated == people.pay.between(51, 60).sum()
    counts = people.race.replace({"a": "(other)"} if drop_first else {}).value_counts()
    assert {group["value"]: group["rows"] for group in result.groups} == counts.to_dict()
    twins = np.stack([result.run.load(finding.twin_file) for finding in result.run])
    assert {*twins[:, 1:].sum(axis=1)} <= {1, 0 if drop_first else 1}


def test_a_regressor_of_fixed_width_gets_means():
    rows = workers()[0]
    inputs = rows[["hours", "skill"]].to_numpy()
    model = LinearRegression().fit(inputs, inputs @ [3, 1])
    result = dx.fairness(model, rows, "sex", tolerance=5, favourable="lower", **QUICK)
    means = (3 * rows.hours + rows.skill).groupby(rows.sex).mean()
    assert {one["value"]: one["mean"] for one in result.groups} == pytest.approx(means.to_dict())
    assert "harder on male" in result.run.answer.title and not result.run.all_clear


def test_the_loans_answer_says_who_loses_as_a_plain_script_does(cli, capsys):
    example = ROOT / "examples/loans.py"
    runpy.run_path(str(example), run_name="__main__")
    runpy.run_path(str(ROOT / "scripts/confirm_fairness.py"))["main"]()
    script = capsys.readouterr().out
    words = ["--seeds", "loans.csv", "--protected", "sex", "--max-seeds", 3, "--iterations", 2]
    result = json.loads(cli("fairness", f"{example}:new", *words, "--json", "--out", "run").out)
    women, men = (group["rate"]["grant"] for group in result["groups"])
    flips = result["discriminated"]
    assert f"only as a man: {flips}." in script and f"{women:.1%} of women and {men:.1%}" in script
    text = cli("report", "run").out
    assert f"favours male over female: in all {flips} rows" in text
    assert "grant is taken to be the favourable one" in text
