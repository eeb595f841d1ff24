"""Tables with their types, the models that take them, and the answer on their real rows."""

import gzip
import hashlib
import json
import runpy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import deepxplore as dx
from deepxplore.toolkit import public_tables
from helpers import ROOT, assert_refused, linear

pytestmark = pytest.mark.slow

LOANS = runpy.run_path(str(ROOT / "examples/loans.py"))
TABLE = LOANS["loans"]()
ROWS = TABLE.drop(columns="decision")


def pipeline(last, rows=ROWS, labels=TABLE.decision):
    text = [name for name in rows if rows[name].dtype.kind not in "if"]
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer((encoder, text), remainder=StandardScaler()), last
    ).fit(rows, labels)


@pytest.fixture(scope="module")
def pair():
    return [pipeline(LogisticRegression()), pipeline(RandomForestClassifier(10, random_state=0))]


def saved(run, field="file"):
    """The findings as a user would read them."""
    return pd.DataFrame(
        [json.loads((run.folder / getattr(finding, field)).read_text()) for finding in run]
    )


def rule(condition):
    return lambda frame: np.eye(2)[np.asarray(condition(frame), int)]


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx", "reordered", "headerless", "spaces"])
def test_pipelines_get_what_they_were_fitted_on(pair, form):
    table, name = TABLE[:300], f"rows.{form if form in ('parquet', 'xlsx') else 'csv'}"
    {
        "csv": table.to_csv,
        "parquet": table.to_parquet,
        "xlsx": lambda path: table.to_excel(path, index=False, startrow=2),
        "reordered": table.iloc[:, ::-1].rename(columns=str.upper).to_csv,
        "headerless": lambda path: table.to_csv(path, header=False, index=False),
        "spaces": lambda path: table.to_csv(path, sep=" ", index=False),
    }[form](name)
    run = dx.explore(pair, name, labels="decision", max_seeds=40, report=False)
    old, new = (model.predict(ROWS[:300]) for model in pair)
    assert (run.info["real_rows"]["rows"], run.info["real_rows"]["differing"]) == (
        300,
        (old != new).sum(),
    )
    assert run.robustness.untouched == pytest.approx(
        [(answers == table.decision).mean() for answers in (old, new)]
    )
    found = saved(run).rename(columns=str.lower)
    assert len(found) > 25 and (pair[0].predict(found) != pair[1].predict(found)).all()
    assert all(found[name].isin(ROWS[name]).all() for name in ROWS)
    assert max(finding.distance["l0"] for finding in run) <= 3 and dx.replay(run, pair).ok


def test_categories_keep_the_spelling_that_the_model_knows():
    rows = ROWS.assign(sex=" " + ROWS.sex, housing=ROWS.housing.replace("family", None))
    model = pipeline(LogisticRegression(), rows)
    Path("rows.csv").write_text(rows.to_csv(index=False, na_rep="?"))
    seeds = dx.load_seeds("rows.csv", models=[loaded := dx.load_model(model)])
    frame = seeds.space.frame(seeds.load(range(len(seeds))))
    assert (model.predict_proba(frame) == model.predict_proba(rows)).all()
    assert loaded.class_names == ["grant", "refuse"]


def test_a_function_gets_every_type_back():
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(
                ["2021-03-04 05:06:07.000008", None, "1960-01-01"], format="ISO8601"
            ),
            "zoned": pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
            "size": pd.Categorical(["s", "l", None], ["s", "m", "l"], ordered=True),
            "flag": [True, False, True],
            "count": pd.array([1, None, 2**40], "Int64"),
            "rate": [0.1, np.nan, 1e-20],
        }
    )
    seen = []

    def late(table):
        seen.append(table)
        return rule(lambda frame: frame["when"].dt.year > 2000)(table)

    run = dx.explore([late], frame, keep_columns=[*frame], output="softmax", out="run")
    pd.testing.assert_frame_equal(
        next(
            frame
            for frame in seen[::-1]
            if len(frame) == 3 and frame["count"][0] == 1 and frame["when"].isna()[1]
        ),
        frame,
    )
    assert run.counts["found"] == 3 and dx.replay(run, [late]).ok
    assert set(saved(run)["when"]) == {"1960-01-01", "2021-03-04T05:06:07.000008"}


def boosted(library, path):
    rows = ROWS.astype({"sex": "category", "housing": "category"})
    if library == "xgboost":
        from xgboost import XGBClassifier

        model = XGBClassifier(n_estimators=8, enable_categorical=True).fit(
            rows, TABLE.decision == "refuse"
        )
        model.save_model(path)
    else:
        from lightgbm import LGBMClassifier

        model = LGBMClassifier(n_estimators=20, verbose=-1).fit(rows, TABLE.decision == "refuse")
        model.booster_.save_model(path)
    return model, lambda frame: model.predict(frame.astype(rows.dtypes))


@pytest.mark.parametrize("path", ["xgboost.json", "xgboost.ubj", "lightgbm.txt"])
def test_boosted_trees_in_memory_and_from_their_files(pair, path):
    model, predict = boosted(path.partition(".")[0], path)
    ROWS.to_csv("rows.csv")
    for source in (model, path):
        run = dx.explore([pair[0], source], "rows.csv", max_seeds=20, report=False)
        differ = (pair[0].predict(ROWS) == "refuse") != predict(ROWS)
        assert run.info["real_rows"]["differing"] == differ.sum() > 0
        assert ((pair[0].predict(saved(run)) == "refuse") != predict(saved(run))).all()


def test_files_that_could_run_code_need_the_flag(cli, pair):
    import skops.io
    from sklearn.preprocessing import FunctionTransformer

    ROWS.to_csv("rows.csv")
    joblib.dump(pair[0], "old.joblib")
    skops.io.dump(pair[1], "new.skops")
    skops.io.dump(make_pipeline(FunctionTransformer(eval), pair[0]), "evil.skops")
    words = ["new.skops", "--seeds", "rows.csv", "--max-seeds", 10]
    assert_refused(cli("run", "old.joblib", *words), "old.joblib", "--allow-code")
    assert_refused(cli("run", "evil.skops", *words), "evil.skops", "eval", "--allow-code")
    assert cli("run", *words).status == 0
    assert cli("run", "old.joblib", *words, "--allow-code", "--out", "run").status == 0
    assert cli("replay", "run", "--allow-code").status == 0


def test_an_estimators_own_label_is_its_answer():
    model = pipeline(SVC(), ROWS[:300], TABLE.decision[:300])
    run = dx.explore([model], ROWS, max_seeds=20, report=False)
    assert (model.predict(saved(run)) != model.predict(saved(run, "seed_file"))).all()
    prices = pipeline(LinearRegression(), ROWS.drop(columns="income"), ROWS.income)
    assert dx.load_model(prices).loaded.adapter.output == "regression"


def test_check_on_an_export_with_an_input_per_column(pair):
    from skl2onnx import to_onnx

    rows = ROWS.rename(columns={"income": "yearly-income"})
    source, other = (pipeline(LogisticRegression(C=c), rows) for c in (1, 0.01))
    for name, model in (("sound.onnx", source), ("other.onnx", other)):
        Path(name).write_bytes(to_onnx(model, rows[:1]).SerializeToString())
    assert dx.check(source, "sound.onnx", rows[:200]).verdict == "same"
    assert dx.check(source, "other.onnx", rows[:200]).verdict == "broken"
    run = dx.explore(["sound.onnx", "other.onnx"], rows, max_seeds=10)
    assert run.info["real_rows"]["differing"] == (source.predict(rows) != other.predict(rows)).sum()
    assert run.findings and dx.replay(run).ok


def test_missing_values_go_to_the_models_that_take_them():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    labels, strict = rows[:, 0] > 0, LogisticRegression().fit(rows, rows[:, 0] > 0)
    rows[::10, 1] = np.nan
    forest = RandomForestClassifier(5, random_state=0).fit(rows, labels)
    run = dx.explore([forest, strict], rows, max_seeds=50)
    complete = rows[~np.isnan(rows[:, 1])]
    assert (
        run.info["real_rows"]["differing"]
        == 20 + (forest.predict(complete) != strict.predict(complete)).sum()
    )
    assert dx.replay(run, [forest, strict]).ok


def people(count=3000):
    rng = np.random.default_rng(0)
    sex, married = rng.choice(["f", "m"], count), rng.random(count) < 0.5
    school = rng.integers(5, size=count)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 70, count),
            "sex": sex,
            "role": np.where(married, np.where(sex == "f", "wife", "husband"), "single"),
            "school": np.array(list("edcba"))[school],
            "years": 8 + 2 * school,
            "gain": rng.choice([0, 0, 0, 500, 900], count),
        }
    )


NEVER = rule(lambda frame: frame["age"] < 0)


def test_findings_are_possible_records():
    model = rule(lambda frame: (frame["years"] > 12) & (frame["role"] == "wife"))
    records = dx.Records({"gain": {"frozen": True}}, require="age >= years + 10")
    seeds = people().query("age >= years + 10")
    options = {"keep_columns": ["sex", "school"], "max_seeds": 200, "output": "softmax"}
    run = dx.explore([NEVER, model], seeds, constraint=records, **options)
    found = saved(run)
    assert len(found) > 150 and (found.sex == "f").all() and (found.age >= found.years + 10).all()
    assert (found.years == found.school.map(dict(zip("edcba", range(8, 18, 2), strict=True)))).all()
    assert (found.gain == saved(run, "seed_file").gain).all()
    path = run.folder / run.findings[0].file
    path.write_text(path.read_text().replace('"f"', '"m"'))
    assert "breaks the constraint" in dx.replay(run, [NEVER, model]).problems[0]


@pytest.mark.parametrize(
    "text", ["__import__('os').getcwd()", "age.real > 0", "agee > 1", "age + 1"]
)
def test_a_rule_is_only_a_comparison_of_columns(text):
    with pytest.raises(dx.InputError, match="cannot be used"):
        dx.explore([NEVER], people(), constraint=dx.Records(require=text), output="softmax")


def noisy(salt):
    return lambda frame: pd.util.hash_pandas_object(frame.assign(salt=salt), index=False) % 97 < 3


@pytest.mark.parametrize(
    ("planted", "text"),
    [
        (lambda frame: (frame["age"] < 25) & (frame["gain"] == 0), "age under 25 and gain is 0"),
        (
            lambda frame: (frame["age"] >= 50) & (frame["role"] == "wife"),
            "age at least 50 and role is wife",
        ),
    ],
)
def test_a_planted_segment_is_the_first_rule(cli, planted, text):
    table, differs = people(), lambda frame: planted(frame) | noisy(0)(frame)
    run = dx.explore([NEVER, rule(differs)], table, max_seeds=5, output="softmax", out="run")
    [segment] = run.info["segments"]
    assert (segment["rule"], segment["share"], segment["rate"]) == (text, planted(table).mean(), 1)
    assert f"{text}: 100% of {planted(table).sum()} rows" in cli("report", "run").out


@pytest.mark.parametrize("salt", range(4))
def test_random_differences_give_no_rule_even_with_repeated_rows(salt):
    table = pd.concat([people()] * 3)
    run = dx.explore([NEVER, rule(noisy(salt))], table, max_seeds=1, output="softmax", report=False)
    assert run.info["real_rows"]["differing"] > 100 and run.info["segments"] == []


def unfair(frame):
    return rule(lambda frame: frame["age"] > np.where(frame["sex"] == "f", 60, 55))(frame)


@pytest.mark.parametrize("method", ["guided", "symbolic", "random"])
def test_fairness_counts_exactly_and_generates_twins(method):
    table = people()
    options = {"keep_columns": [*table], "max_seeds": 100, "output": "softmax"}
    result = dx.fairness(unfair, table, "sex", method=method, **options)
    assert (result.seeds, result.discriminated) == (3000, table.age.between(56, 60).sum())
    assert result.run.info["segments"][0]["rule"] == "age at least 56 and age under 61"
    assert result.run.info["real_rows"]["tied"] == {"sex": ["role"]}
    found, twins = saved(result.run), saved(result.run, "twin_file")
    assert result.found >= result.distinct > 5 and (found.role == "single").all()
    assert (found != twins).sum().to_dict() == dict.fromkeys(found, 0) | {"sex": result.found}
    assert (unfair(found) != unfair(twins)).all() and dx.replay(result.run, [unfair]).ok
    (result.run.folder / "twins/000000.json").write_text(found.iloc[0].to_json())
    assert "no twin" in dx.replay(result.run, [unfair]).problems[0]


def test_a_tied_column_can_follow_and_a_blind_model_gives_nothing():
    table, by_role = people(), rule(lambda frame: frame["role"] == "husband")
    blind = dx.fairness(by_role, table, "sex", max_seeds=50, output="softmax")
    assert (blind.discriminated, blind.found) == (0, 0) and not blind.run.all_clear
    result = dx.fairness(by_role, table, "sex", follow="role", max_seeds=50, output="softmax")
    assert result.discriminated == (table.role != "single").sum()
    assert set(zip(*saved(result.run, "twin_file")[["sex", "role"]].to_numpy().T, strict=True)) == {
        ("f", "wife"),
        ("m", "husband"),
    }


def test_the_fairness_command_and_retraining(cli):
    TABLE.to_csv("loans.csv", index=False)
    words = ["--seeds", "loans.csv", "--protected", "sex", "--json"]
    model = f"{ROOT / 'examples/loans.py'}:old"
    before = json.loads(cli("fairness", model, *words, "--out", "run").out)
    native, flipped = (
        LOANS["old"](),
        ROWS.assign(sex=ROWS.sex.map({"male": "female", "female": "male"})),
    )
    assert before["discriminated"] == (native.predict(ROWS) != native.predict(flipped)).sum()
    assert before["seeds"] == 2000 and before["found"] > 1500
    options = ["--train", "loans.csv", "--labels", "decision", "--allow-code", "--out", "new"]
    assert cli("retrain", "run", *options).status == 0
    after = json.loads(cli("fairness", "new/old.skops", *words, "--max-seeds", 5).out)
    assert after["discriminated"] < before["discriminated"] / 2
    assert_refused(cli("fairness", model, "--seeds", "loans.csv", "--protected", "race"), "'race'")


def test_fetch_writes_a_table_with_a_header(cli, server, monkeypatch):
    content = server.files["/german.data"] = b" ".join([b"A11", b"6"] * 10 + [b"1\n"])
    table = public_tables.PUBLIC_TABLES["german"]._replace(
        path="german.data", sha256=hashlib.sha256(content).hexdigest()
    )
    monkeypatch.setitem(public_tables.PUBLIC_TABLES, "german", table)
    monkeypatch.setattr(public_tables, "PUBLISHER", server.url)
    assert cli("fetch", "german").status == 0
    assert pd.read_csv("cache/fairness/german.csv").loc[0, ["checking", "credit"]].tolist() == [
        "A11",
        1,
    ]


def values(source, width=None, **options):
    models = [dx.load_model(linear(np.ones((width, 1)), [0]))] if width else []
    seeds = dx.load_seeds(source, models=models, **options)
    return seeds.load(range(len(seeds))).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("39, State-gov, 7\n50, Private, 8\n", [[39, 7], [50, 8]]),
        ("1 200 300\n", [[1, 200, 300]]),
        ("# a b\n1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n", [[1, 2.5], [3, 4]]),
        ("0,1\n0.5,7\n2,3\n", [[0.5, 7], [2, 3]]),
        ("2019,2020,2021\n5,6,7\n", [[5, 6, 7]]),
        (",Unnamed: 0,a\n0,0,5\n1,1,6\n", [[5], [6]]),
    ],
)
def test_headers_and_delimiters(text, expected):
    Path("rows.csv").write_text(text)
    assert values("rows.csv") == expected


def test_a_file_in_pieces_is_the_same_file(monkeypatch):
    table = TABLE.assign(rate=np.random.default_rng(0).normal(size=2000), note="two\nlines")
    table.loc[1500, "rate"] = np.nan
    Path("rows.csv.gz").write_bytes(gzip.compress(table.to_csv().encode() + b"\nTotal\n"))
    monkeypatch.setattr("deepxplore.readers.tables._PIECE_BYTES", 5000)
    np.testing.assert_array_equal(values("rows.csv.gz"), table[["age", "income", "amount", "rate"]])
    with pytest.raises(dx.InputError, match="row 3003, column 'rate' is empty"):
        values("rows.csv.gz", 4)


def test_columns_that_are_kept_refused_or_reordered():
    frame = pd.DataFrame({"a": [1, 2, 3], "store_id": [4, 5, 6], "y": ["yes", "no", "no"]})
    with pytest.raises(dx.InputError, match="leaving out store_id, y"):
        values(frame, 3)
    assert values(frame, 3, keep_columns=["y", "store_id"])[0] == [1, 4, 1]
    Path("features.csv").write_text("name,frozen\nb,\ntotal,yes\n")
    rows, models = pd.DataFrame({"total": [0, 5], "b": [1, 9]}), [linear([[1], [0]], [0])]
    run = dx.explore(models, rows, constraint=dx.Features("features.csv"), output="regression")
    assert saved(run).sort_values("total").total.tolist() == [0, 5]
    assert sorted(finding.seed_outputs[0] for finding in run) == [1, 9]
    with pytest.raises(dx.InputError, match="Give both min and max"):
        dx.explore(models, rows, constraint=dx.Features({"b": {"min": 65}}), output="regression")


def test_odd_sources():
    Path("gbk.csv").write_bytes("年龄,收入\n1,2\n".encode("gbk"))
    with pytest.raises(dx.InputError, match="Save it in UTF-8"):
        values("gbk.csv")
    nested = pd.DataFrame([[1, 2]], columns=pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")]))
    assert dx.load_seeds(nested).space.names == ("a_x", "a_y")
    assert values(scipy.sparse.csr_array([[0, 3.5], [2, 0]])) == [[0, 3.5], [2, 0]]


def test_one_legal_move_among_frozen_columns_is_always_found():
    rows = pd.DataFrame(np.zeros((99, 77), int)).add_prefix("c")
    rules = {name: {"frozen": True} for name in rows} | {"c0": {"max": 1}}
    models = [rule(lambda batch: batch[:, 0] > 0), rule(lambda batch: batch[:, 0] > 1)]
    assert (
        dx.explore(models, rows, constraint=dx.Features(rules), output="softmax").counts["found"]
        == 99
    )


def test_arrays_keep_their_own_kind_of_values():
    rng, mean = np.random.default_rng(0), lambda batch: batch.reshape(len(batch), -1).mean(axis=1)
    options = {"output": "regression", "tolerance": 0.01, "shrink": False}
    assert np.isin(
        dx.explore([mean], rng.integers(2, size=(9, 12, 12)), **options).inputs(), (0, 1)
    ).all()
    images = (rng.random((9, 6, 6, 3)) - [0.2, 0.5, 0.8]).astype("float32")
    found = dx.explore([mean], images, **options).inputs()
    assert len(found) == 9 and (found.max(axis=(0, 1, 2)) <= images.max(axis=(0, 1, 2))).all()
    assert (found.min(axis=(0, 1, 2)) >= images.min(axis=(0, 1, 2))).all()


@pytest.mark.parametrize(
    ("name", "file", "protected"),
    [
        ("adult", "adult.data", "sex"),
        ("bank", "bank-full.csv", "marital"),
        ("german", "german.data", "personal_status"),
    ],
)
def test_the_public_tables_as_they_come(shared, name, file, protected):
    path = shared / f"data/fairness/{file}.gz"
    table = public_tables.read_public_table(name, gzip.decompress(path.read_bytes()))
    rows, labels = table.iloc[:, :-1], table.iloc[:, -1]
    kinds = (LogisticRegression(), RandomForestClassifier(10, max_depth=10, random_state=0))
    old, new = (pipeline(kind, rows[:5000], labels[:5000]) for kind in kinds)
    run = dx.explore([old, new], path, labels=labels.name, max_seeds=300)
    assert run.info["real_rows"]["differing"] == (old.predict(rows) != new.predict(rows)).sum()
    assert (old.predict(saved(run)) != new.predict(saved(run))).all()
    result = dx.fairness(new, path, protected, max_seeds=300)
    answers = [new.predict(rows.assign(**{protected: value})) for value in rows[protected].unique()]
    assert result.discriminated == (np.array(answers) != answers[0]).any(axis=0).sum()
    found, twins = saved(result.run), saved(result.run, "twin_file")
    assert len(found) > 100 and (new.predict(found) != new.predict(twins)).all()
    for columns in {
        "adult": [["education", "education-num"], ["relationship", "marital-status"]],
        "bank": [["poutcome", "contact"]],
    }.get(name, ()):
        for frame in (saved(run), found, twins):
            assert len(frame.merge(rows[columns].drop_duplicates())) > 0.98 * len(frame)
