"""Texts as seeds, the typing constraint, and `run` on text classifiers."""

import json
import re
import unicodedata

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deepxplore as dx
from deepxplore.readers.texts import built_in_texts, read_texts
from deepxplore.spaces.text import as_chat, as_row, as_text, text_space

TEXTS = ['She said "NA", then left.', "Ünïcode; 2 cafés", "None", "007"]


def texts_of(seeds):
    return [as_text(seeds.read(at)) for at in range(len(seeds))]


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_every_form_of_file_gives_the_same_texts(tmp_path, encoding, end):
    frame = pandas.DataFrame({"id": range(4), "review": TEXTS, "label": [*"abab"]})
    frame.to_csv(tmp_path / "a.csv", index=False, encoding=encoding, lineterminator=end)
    frame.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.txt").write_bytes((end.join(TEXTS) + 2 * end).encode(encoding))
    lines = (json.dumps({"text": text}) for text in TEXTS)
    (tmp_path / "a.jsonl").write_bytes(end.join(lines).encode(encoding))
    for name in ("a.csv:review", "a.csv", "a.parquet:review", "a.txt", "a.jsonl"):
        assert texts_of(read_texts(tmp_path / name)) == TEXTS, name
    assert texts_of(dx.load_seeds(TEXTS)) == texts_of(read_texts(frame)) == TEXTS


def test_chats_and_texts_share_a_file(tmp_path):
    chat = [{"role": "user", "content": "a\u2028b"}]
    lines = [json.dumps(x, ensure_ascii=False) for x in ({"messages": chat}, "plain", chat)]
    (tmp_path / "a.jsonl").write_text("\n".join(lines), "utf-8")
    assert [*map(as_chat, texts_of(dx.load_seeds(tmp_path / "a.jsonl")))] == [chat, None, chat]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.csv", "title,body\nhello there,how are you\n", "FILE:COLUMN, with title, body"),
        ("a.csv:text", "title,body\nhello,you\n", "has no column 'text'"),
        ("a.jsonl", '"fine"\n{broken\n', "Line 2 of"),
        ("a.txt", "\n\n", "holds no inputs"),
        ("a.txt", "x" * 100_001, "limit of 100,000"),
    ],
    ids=range(5),
)
def test_a_bad_file_gets_one_message(tmp_path, name, content, says):
    (tmp_path / name.partition(":")[0]).write_text(content)
    with pytest.raises(dx.InputError, match=says):
        read_texts(tmp_path / name)


def typed(text, **amounts):
    space = text_space(len(text))
    return as_text(dx.Typing().bind(space).transformed(as_row(text, space.size), amounts))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from(built_in_texts()) | st.text(min_size=1), st.integers(1, 100))
def test_each_change_keeps_what_it_does_not_name(text, share):
    def plain(text):
        return unicodedata.normalize("NFKC", text).replace("\u2019", "'").replace("\u2010", "-")

    if not as_chat(text):
        assert typed(text, case=share).lower() == text.lower()
        assert typed(text, spacing=share).split() == text.split()
        assert plain(typed(text, unicode=share)) == plain(text)
        assert re.findall(r"[\w?!]+", typed(text, punctuation=share)) == re.findall(
            r"[\w?!]+", text
        )
        pairs = zip(text.split(), typed(text, slips=1).split(), strict=True)
        assert sum(old != new for old, new in pairs) <= 1


def test_changes_by_hand():
    assert (
        typed("I do not know. It is late and we're out", contractions=100)
        == "I don't know. It's late and we are out"
    )
    assert (
        typed("Well, it costs 1,000.50; really.", punctuation=100)
        == "Well it costs 1,000.50 really"
    )
    assert typed("never bad, not 12345", slips=3) == "never bad, not 12345"


def test_functions_with_labels_show_a_regression_and_replay(tmp_path):
    def classifier(fold):
        return lambda texts: np.array([[0, 4 * ("good" in fold(x)) - 2] for x in texts], float)

    rows = [(f"it was {'good' if at % 2 else 'poor'} {at}", at % 2) for at in range(60)]
    pandas.DataFrame(rows, columns=["text", "y"]).to_csv(tmp_path / "a.csv", index=False)
    models = [classifier(str.lower), classifier(str)]
    run = dx.explore(models, f"{tmp_path / 'a.csv'}:text", labels="y", output="logits")
    assert run.counts["found"] == 30 and not run.no_regression and "case" in run.answer.title
    for finding in run:
        text = (run.folder / finding.file).read_bytes().decode()
        assert "good" in text.lower() and "good" not in text and finding.outcome == "regression"
    assert dx.replay(run, models).ok
    (run.folder / finding.file).write_text(
        text.replace("it", "iu").replace("IT", "IU").replace("It", "Iu")
    )
    assert [*dx.replay(run, models).problems] == [finding.id]
    with pytest.raises(dx.InputError, match="Use typing"):
        dx.explore(models, TEXTS, constraint="linf", output="logits")


@pytest.mark.slow
def test_findings_hold_in_a_pipeline_and_in_onnx_runtime(tmp_path):
    from transformers import pipeline

    from samples.language import export_onnx
    from text_models import save

    names = {0: "a", 1: "b", 2: "c"}
    module = save(
        tmp_path / "m", "BertForSequenceClassification", id2label=names, initializer_range=0.5
    )
    export_onnx(module, tmp_path / "m/onnx/model.onnx")
    native = pipeline("text-classification", str(tmp_path / "m"))
    for model in (tmp_path / "m", tmp_path / "m/onnx/model.onnx"):
        run = dx.explore([model], built_in_texts()[:10])
        assert run.counts["found"] >= 5 and dx.replay(run).ok
        for finding in run:
            texts = [
                (run.folder / x).read_bytes().decode() for x in (finding.seed_file, finding.file)
            ]
            before, after = (answer["label"] for answer in native(texts))
            assert before != after == names[finding.outputs[0]]


def test_naming_the_constraint_makes_a_plain_file_texts(tmp_path):
    (tmp_path / "a.txt").write_text("hello there\n")
    shouts = lambda texts: np.array([[0.5, text != text.lower()] for text in texts])  # noqa: E731
    run = dx.explore([shouts], tmp_path / "a.txt", constraint="typing", output="logits")
    assert [[*finding.transform] for finding in run] == [["case"]]
    with pytest.raises(dx.InputError, match="numbers, and not texts"):
        dx.explore([shouts], np.zeros((2, 3)), constraint="typing", output="logits")
