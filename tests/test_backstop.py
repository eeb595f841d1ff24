"""A difference that our reading cannot see stops the pass; and nothing private is sent on."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier

import deepxplore as dx
from helpers import ramps, write_judges

ROWS = np.random.default_rng(0).normal(size=(60, 3)).astype("float32")
QUICK = {"method": dx.Random(iterations=1), "report": False}
RARE = np.arange(60) == 31  # No sample of the seeds holds this one.


def rare(x):
    return (x == ROWS[RARE]).all(axis=1)


@pytest.mark.parametrize(
    ("old", "new", "options", "output"),
    [
        (
            lambda x: {"p": softmax(x, 1), "text": ["a"] * len(x)},
            lambda x: {"p": softmax(x, 1), "text": np.where(rare(x), "b", "a").tolist()},
            {},
            "text",
        ),
        (
            lambda x: (softmax(x, 1), x.argmax(1)),
            lambda x: (softmax(x, 1), x.argmax(1) + rare(x)),
            {},
            "1",
        ),
        (lambda x: 9 * x, lambda x: 9 * x + 4 * rare(x)[:, None], {}, ""),
        (
            lambda x: np.full(len(x), 2**40),
            lambda x: np.full(len(x), 2**40) + rare(x),
            {},
            "",
        ),
        (
            lambda x: np.full(len(x), 1e10),
            lambda x: np.full(len(x), 1e10) + 7.0 * rare(x),
            {"tolerance": 1},
            "",
        ),
    ],
)
def test_an_unseen_difference_is_named(old, new, options, output):
    run = dx.explore([old, new], ROWS, **options, **QUICK)
    [unseen] = run.info["unseen"]
    assert (unseen["output"], unseen["seeds"], unseen["example"]) == (output, 1, 31)
    assert not run.all_clear and "cannot see" in run.answer.title
    assert dx.explore([old, old], ROWS, **options, **QUICK).all_clear
    assert not dx.check(old, new, ROWS, report=False, **options)


def test_an_output_that_the_user_left_out_does_not_stop_the_pass():
    pair = [lambda x, n=n: {"p": softmax(x, 1), "id": np.full(len(x), 7 + n)} for n in (0, 1)]
    assert not dx.explore(pair, ROWS, **QUICK).all_clear
    assert dx.explore(pair, ROWS, output={"p": "softmax"}, **QUICK).all_clear


def test_outputs_with_other_names_are_paired_by_their_values():
    def old(x):
        return {"price": 100 + x[:, :1], "age": 40 + x[:, 1:2]}

    def new(x):
        return {"out_0": 40 + x[:, 1:2], "out_1": 100 + x[:, :1], "spare": 70 + x[:, 2:]}

    assert dx.explore([old, new], ROWS, **QUICK).all_clear
    with pytest.raises(dx.InputError, match="neither shapes nor values"):
        dx.explore([old, lambda x: dict.fromkeys("abc", 70 + x[:, :1])], ROWS, **QUICK)


@pytest.mark.parametrize(
    "labels",
    [
        ["approve", "refer", "review"],
        ["approve", "waitlist", "review"],
        ["approve", "review", "review"],
    ],
)
def test_classes_are_compared_by_their_labels(labels):
    table, place = pandas.DataFrame(ROWS, columns=[*"abc"]), np.digitize(ROWS[:, 0], [-0.5, 0.5])
    old, new = (
        DecisionTreeClassifier().fit(table, np.array(names)[place])
        for names in (["approve", "decline", "review"], labels)
    )
    run = dx.explore([old, new], table, **QUICK)
    assert run.record.real_rows.differing == (old.predict(table) != new.predict(table)).sum() > 0
    line = next(run.rows("already_disagreed"))
    assert [run.domain["class_names"][at] for at in line["outputs"]] == ["decline", labels[1]]


def test_classes_that_may_only_be_spelt_apart_are_a_question():
    old, new = (
        DecisionTreeClassifier().fit(ROWS, np.where(ROWS[:, 0] > 0, *n)) for n in ("yn", "YN")
    )
    with pytest.raises(dx.InputError, match="--class-names"):
        dx.explore([old, new], ROWS, **QUICK)
    assert dx.explore([old, new], ROWS, class_names=["no", "yes"], **QUICK).all_clear


@pytest.mark.parametrize("command", ["run", "check"])
def test_the_page_and_the_markdown_hold_no_absolute_path(cli, tmp_path, monkeypatch, command):
    private, work = tmp_path / "Jo's files", tmp_path / "work"
    private.mkdir()
    work.mkdir()
    monkeypatch.chdir(private)
    np.save("x.npy", ramps(8))
    old, new, *options = write_judges()
    monkeypatch.chdir(work)
    words = [command, private / old, private / new, *options, "--seeds", private / "x.npy"]
    cli(*words, "--out", work / "a/run", "--markdown", "summary.md", "--time-limit", "0.000001")
    cli("replay", work / "a/run", "--markdown", "summary.md")
    for text in (
        Path("a/run/report.html").read_text(),
        Path("summary.md").read_text().replace("\\", ""),
    ):
        assert "a/run" in text and "x.npy" in text
        assert (
            tmp_path.name not in text and tmp_path.parent.name not in text and "s files" not in text
        )
