"""Whatever the bytes, our readers give a right result or one clear error."""

import gzip
import json
import math
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from deepxplore_datasets.drebin.data import read_app
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.readers.idx import read_idx
from helpers import assert_refused, ramps, write_judges
from samples.oversized import oversized_files

pytestmark = pytest.mark.slow

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
ODD_VALUES = [None, True, -1, 0, 7, 1e99, 10**12, math.nan, "", "x", "../x", [], [[]], [1, "a"], {}]
many = settings(max_examples=300)


@st.composite
def damaged(draw, content):
    """The content with a few stretches replaced, dropped or added, or cut short."""
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        dropped = draw(st.sampled_from([0, 1, 1, 4, len(content)]))
        added = draw(st.binary(max_size=2) | st.sampled_from([b",", b'"', b"\n", b"9", b"-", b"}"]))
        content = content[:at] + added + content[at + dropped :]
    return content


def saved(name, content):
    Path(name).write_bytes(content)
    return toolkit.Entry(Path(name), name)


def result_or_refusal(read, name):
    try:
        return read()
    except dx.InputError as error:
        assert name in str(error) and "\n" not in str(error)
        return None


def idx_by_hand(content):
    try:
        shape = struct.unpack_from(f">{content[3]}I", content, 4)
        values = np.frombuffer(content[4 + 4 * len(shape) :], IDX_TYPES[content[2]]).reshape(shape)
    except (IndexError, KeyError, ValueError, struct.error):
        return None
    return values if content[:2] == b"\0\0" and shape and values.size else None


@many
@given(st.data(), st.sampled_from(list(IDX_TYPES)), arrays.array_shapes(max_side=4), st.booleans())
def test_idx(data, code, shape, zipped):
    values = data.draw(arrays.arrays(np.dtype(IDX_TYPES[code]), shape))
    whole = struct.pack(f">4B{len(shape)}I", 0, 0, code, len(shape), *shape) + values.tobytes()
    pack = gzip.compress if zipped else bytes
    np.testing.assert_array_equal(read_idx(saved("whole.idx", pack(whole))), values)

    broken = data.draw(damaged(whole))
    result = result_or_refusal(lambda: read_idx(saved("a.idx", pack(broken))), "a.idx")
    np.testing.assert_array_equal(result, idx_by_hand(broken))
    result_or_refusal(lambda: dx.load_seeds("a.idx").sample(), "a.idx")

    broken = data.draw(damaged(gzip.compress(whole, mtime=0)))
    result = result_or_refusal(lambda: read_idx(saved("b.idx", broken)), "b.idx")
    if result is not None:  # Only the header's unused bytes may have changed.
        np.testing.assert_array_equal(result, values)


NAMES = st.text(st.characters(categories=("L", "N", "P")), min_size=1, max_size=8)


@many
@given(
    st.data(),
    st.lists(st.tuples(st.sampled_from(["url", "permission"]), NAMES).map("::".join), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_drebin_text(data, features, newline, encoding):
    whole = newline.join(features).encode(encoding)
    assert read_app(saved("app", whole)) == list(dict.fromkeys(features))
    broken = data.draw(damaged(whole))
    result = result_or_refusal(lambda: read_app(saved("app", broken)), "app") or []
    assert len(set(result)) == len(result) and all("::" in feature for feature in result)
    if broken.isascii():
        assert all(feature.encode() in broken for feature in result)


RULES = st.dictionaries(
    st.sampled_from(["age", "net income", "größe"]),
    st.fixed_dictionaries(
        {},
        optional={
            "frozen": st.booleans(),
            "min": st.integers(-50, 0) | st.just(-0.25),
            "max": st.integers(1, 10**6) | st.just(2.5),
            "integer": st.booleans(),
            "direction": st.sampled_from(["both", "increase", "decrease"]),
        },
    ),
    min_size=1,
)


def features_file(rules, form):
    if form == "json":
        return json.dumps(rules)
    if form == "toml":
        tables = {
            n: [f"{k} = {json.dumps(v)}" for k, v in rule.items()] for n, rule in rules.items()
        }
        return "\n".join(line for n, lines in tables.items() for line in (f'["{n}"]', *lines))
    keys = ["frozen", "min", "max", "integer", "direction"]
    rows = [[name, *(str(rule.get(key, "")) for key in keys)] for name, rule in rules.items()]
    return "\n".join(",".join(row) for row in (["name", *keys], *rows))


@many
@given(st.data(), RULES, st.sampled_from(["csv", "json", "toml"]), st.sampled_from(ODD_VALUES))
def test_features_file(data, rules, form, odd):
    name, whole = f"rules.{form}", features_file(rules, form).encode()
    expected = {column: dx.Rule(**rule) for column, rule in rules.items()}
    assert dx.Features(saved(name, whole).path).rules == expected

    key = data.draw(st.sampled_from(["min", "max", "range", "frozen", "direction", "group"]))
    strange = features_file({**rules, "age": {key: odd}}, form).encode()
    space = dx.Space(
        "table", (3,), np.zeros(3), np.ones(3), 0, np.ones(3), ["age", "net income", "größe"]
    )
    for content in (strange, data.draw(damaged(whole))):
        saved(name, content)
        if constraint := result_or_refusal(lambda: dx.Features(name).bind(space), name):
            moved = constraint.finish(np.zeros((1, 3)), np.full((1, 3), 0.7))
            assert constraint.allows(np.zeros((1, 3)), moved).all()


def places(value):
    """Every (container, key) inside a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damage_a_file(data, path):
    way = data.draw(st.sampled_from(["field", "field", "field", "bytes", "gone"]))
    lines = path.read_text().splitlines() if path.suffix == ".jsonl" else []
    if way == "gone":
        path.unlink()
    elif way == "bytes" or not (lines or path.suffix == ".json"):
        path.write_bytes(data.draw(damaged(path.read_bytes())))
    else:
        rows = [json.loads(text) for text in lines or [path.read_text()]]
        options = list(places(rows))
        container, key = options[data.draw(st.integers(0, len(options) - 1))]
        container[key] = data.draw(st.sampled_from(ODD_VALUES))
        if data.draw(st.integers(0, 3)) == 0:
            del container[key]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("complete", [True, False])
def test_run_folder(cli, complete):
    np.save("x.npy", ramps(6))
    cli("run", *write_judges(), "--seeds", "x.npy", "--out", "whole")
    if not complete:
        Path("whole/run.json").write_text(json.dumps({**dx.Run("whole").info, "complete": False}))
        lines = Path("whole/findings.jsonl").read_text().splitlines(keepends=True)
        Path("whole/findings.jsonl").write_text("".join(lines[:3]))
    files = ["run.json"] * 4 + ["domain.json", "findings.jsonl"] * 2
    files += ["seed_hashes.json", "uncovered.json", "not_found.jsonl", "inputs/000001.png"]

    @settings(max_examples=150)
    @given(st.data(), st.sampled_from(files))
    def check(data, file):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("whole", "run")
        damage_a_file(data, Path("run", file))
        for words in (["report"], ["resume"], ["replay", "--json"]):
            result = cli(*words, "run")
            if result.status == 2:
                assert_refused(result)
        if result.status == 0:
            for line in (
                Path("run/findings.jsonl")
                .read_text()
                .split("\n")[: json.loads(result.out)["total"]]
            ):
                assert 125.5 < np.mean(Image.open(Path("run", json.loads(line)["file"]))) < 175

    check()


def test_files_beyond_a_limit_are_refused_before_any_model_is_opened(cli):
    for path in oversized_files(Path()).values():
        Path("empty.keras").touch()
        assert_refused(cli("run", "empty.keras", "empty.keras", "--seeds", path), path, "limit")
