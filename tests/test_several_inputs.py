"""Models with several inputs: findings must hold when the saved file goes to the model itself."""

import json
from pathlib import Path

import h5py
import keras
import numpy as np
import pandas
import pytest
import torch
from PIL import Image

import deepxplore as dx
from deepxplore.cli import main
from deepxplore.report.console import console_text

COUNT = 12
# Odd, and far beyond what float32 holds.
TIMES = 1_700_000_000_001 + 2 * np.arange(COUNT)


@pytest.fixture
def seeds():
    rng = np.random.default_rng(0)
    return {
        "image": rng.integers(40, 200, (COUNT, 8, 8, 3), np.uint8),
        "age": rng.uniform(0, 1, COUNT).astype(np.float32),
        "user_id": rng.integers(0, 5, COUNT),
    }


def two_classes(score):
    return np.column_stack([-score, score])


def function(level):
    def model(image, age, user_id):
        assert age.shape == user_id.shape == (len(image),)
        bias = np.linspace(0, 0.1, 5)[user_id]
        return two_classes(10 * image[:, :4].mean(axis=(1, 2, 3)) + age + bias - level)

    return model


def functions():
    return [dx.load_model(function(at), preprocess="unit", output="logits") for at in (5.5, 5.9)]


class Net(torch.nn.Module):
    def __init__(self, level):
        super().__init__()
        torch.manual_seed(0)
        self.level, self.users = level, torch.nn.Embedding(5, 1)
        self.conv = torch.nn.Conv2d(3, 2, 3)

    def forward(self, image, age, user_id):
        score = 10 * image.mean((1, 2, 3)) + self.conv(image).tanh().mean((1, 2, 3)) / 9
        score = score + age.square() + self.users(user_id)[:, 0] / 20 - self.level
        return torch.stack([-score, score], 1)


def keras_model(level, names=("image", "age", "user_id"), pack=dict):
    image = keras.Input((8, 8, 3), name=names[0])
    age = keras.Input((1,), name=names[1])
    user = keras.Input((), dtype="int32", name=names[2])
    users = keras.layers.Embedding(5, 1)
    joined = keras.layers.Concatenate()(
        [keras.layers.GlobalAveragePooling2D()(image), age, users(user)]
    )
    head = keras.layers.Dense(2)
    inputs = [image, age, user]
    model = keras.Model(
        dict(zip(names, inputs, strict=True)) if pack is dict else inputs, head(joined)
    )
    users.set_weights([np.linspace(0, 0.1, 5)[:, None]])
    head.set_weights([two_classes(np.array([3, 3, 4, 1, 1.0])), np.array([level, -level])])
    return model


def saved(run, file):
    with np.load(run.folder / file) as arrays:
        return dict(arrays)


def pairs(run):
    assert run.findings
    return [(saved(run, finding.seed_file), saved(run, finding.file)) for finding in run]


def assert_native(run, seeds, calls, fixed=("user_id",)):
    for finding, (seed, found) in zip(run, pairs(run), strict=True):
        assert found.keys() == seeds.keys()
        for name, values in seeds.items():
            assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape[1:])
            assert seed[name].tobytes() == values[finding.seed].tobytes()
            assert name not in fixed or found[name].tobytes() == seed[name].tobytes()
        batch = {name: values[None] for name, values in found.items()}
        batch["image"] = batch["image"].astype(np.float32) / 255
        labels = [int(np.asarray(call(batch)).argmax()) for call in calls]
        assert labels == finding.outputs
        assert len(set(labels)) == 2


def assert_gradient(model, seeds):
    loaded = dx.load_seeds(seeds)
    rows, spans = loaded.load([0, 1]), loaded.space.spans
    gradient = model.gradients.of(rows, dx.Objective(np.float32([[0, 1], [0, 1]]))).gradient
    for column, step in ((3 * 27, 20), (spans["age"].start, 0.05)):
        change = step * (np.arange(rows.shape[1]) == column)
        slope = (model.scores(rows + change) - model.scores(rows - change))[:, 1] / (2 * step)
        np.testing.assert_allclose(gradient[:, column], slope, rtol=0.02)
    assert not gradient[:, spans["user_id"]].any()


@pytest.mark.parametrize("method", ["guided", "random", "fuzz"])
def test_functions(seeds, method):
    run = dx.explore(functions(), seeds, method=method, report=False)
    assert_native(run, seeds, [lambda b, at=at: function(at)(**b) for at in (5.5, 5.9)])
    assert "Inputs: image (lighting), age (features), user_id (fixed)." in run.record.notes
    assert any("takes integers" in note and "user_id" in note for note in run.record.notes)
    assert dx.replay(run, functions()).ok


@pytest.mark.parametrize("method", ["guided", "deepxplore"])
@pytest.mark.parametrize("constraint", [None, dx.PerInput({"image": dx.Occlusion(size=5)})])
def test_pytorch_by_keyword(seeds, method, constraint):
    nets = [Net(level).eval() for level in (5.3, 5.7)]
    models = [dx.load_model(n, name=str(n.level), preprocess="unit", output="logits") for n in nets]
    run = dx.explore(models, seeds, method=method, constraint=constraint, report=False)

    def call(net, batch):
        tensors = {name: torch.tensor(values) for name, values in batch.items()}
        return net(**tensors | {"image": tensors["image"].permute(0, 3, 1, 2)}).detach()

    assert_native(run, seeds, [lambda b, net=net: call(net, b) for net in nets])
    assert_gradient(dx.load_model(models[0], seeds=seeds), seeds)
    assert dx.replay(run, models).ok


def test_keras_dict_against_list_with_other_names(seeds):
    old, new = keras_model(5.5), keras_model(5.9, ("pixels", "age", "user_id"), list)
    models = [dx.load_model(own, preprocess="unit", output="logits") for own in (old, new)]
    run = dx.explore(models, seeds | {"label": np.zeros(COUNT)}, fixed=["age"], report=False)
    calls = [
        lambda b: old(b | {"age": b["age"][:, None]}),
        lambda b: new([b["image"], b["age"][:, None], b["user_id"]]),
    ]
    assert_native(run, seeds, calls, fixed=("age", "user_id"))
    assert any("pixels" in note and "gets image" in note for note in run.record.notes)
    assert "Entries that are not inputs: label." in run.record.notes
    assert_gradient(dx.load_model(models[1], seeds=dx.load_seeds(seeds)), seeds)


def test_names_that_shapes_do_not_settle_are_refused(seeds):
    models = [keras_model(5.5), keras_model(5.9, ("image", "a", "b"))]
    with pytest.raises(dx.InputError, match="image, a, b, but the seeds have image, age, user_id"):
        dx.explore(models, seeds, preprocess="unit")
    with pytest.raises(dx.InputError, match=r"lacks age\. It has image, user_id, label"):
        seeds["label"] = seeds.pop("age")
        dx.explore([models[0]] * 2, seeds, preprocess="unit")


def test_command_line_with_resume_replay_and_report(seeds, capsys):
    for name, level in (("old", 5.5), ("new", 5.9)):
        keras_model(level).save(f"{name}.keras")
    np.savez("seeds.npz", **seeds, y=np.zeros(COUNT))
    words = "run old.keras new.keras --seeds seeds.npz --preprocess unit --output logits --out run"
    assert (
        main([*words.split(), "--constraint", "occlusion", "--size", "5,5", "--fixed", "age"]) == 0
    )
    assert "values changed; the models say" in capsys.readouterr().out
    assert Image.open("run/contact_sheet.png").width > 300
    page = Path("run/report.html").read_text("utf-8")
    assert '["data:image/png' in page
    assert '[["image","",' in page
    assert Path("run/domain.json").stat().st_size < 1500

    whole = dx.Run("run")
    counts = whole.counts
    Path("run/run.json").write_text(json.dumps(whole.info | {"complete": False}))
    Path("run/findings.jsonl").write_text("")
    assert main(["resume", "run"]) == 0
    run = dx.Run("run")
    assert run.complete
    assert run.counts["seeds"] == counts["seeds"]
    models = [keras.models.load_model(f"{name}.keras") for name in ("old", "new")]
    calls = [lambda b, own=own: own(b | {"age": b["age"][:, None]}) for own in models]
    assert_native(run, seeds, calls, fixed=("age", "user_id"))
    for seed, found in pairs(run):
        rows, columns, _ = np.nonzero(seed["image"] != found["image"])
        assert max(np.ptp(rows), np.ptp(columns)) < 5
    assert main(["replay", "run"]) == 0


def test_replay_notices_a_fixed_input_that_changed(seeds):
    run = dx.explore(functions(), seeds, constraint=dx.PerInput({"age": None}), report=False)
    file = run.findings[0].file
    found = saved(run, file)
    np.savez(run.folder / file, **found | {"age": np.nextafter(found["age"], np.float32(2))})
    assert dx.replay(run, functions()).problems == {0: f"{file} breaks the constraint."}


def test_a_constraint_of_ones_own_is_not_recorded_as_fixed(seeds):
    class Older(dx.Constraint):
        def project(self, seeds, inputs):
            return np.maximum(seeds, inputs)

    constraint = dx.PerInput({"image": None, "age": Older(), "user_id": None})
    run = dx.explore(functions(), seeds, constraint=constraint, report=False)
    assert all(found["age"] > seed["age"] for seed, found in pairs(run))
    replayed = dx.replay(run, functions())
    assert replayed.ok
    assert "was not checked" in replayed.notes[0]
    assert dx.replay(run, functions(), constraint=constraint).ok


def test_whole_numbers_stay_exact_and_may_be_freed():
    seeds = {"time": TIMES, "flags": np.eye(COUNT, 3, dtype=bool), "file": np.linspace(1, 2, COUNT)}

    def later_than(moment):
        def model(batch):
            assert [own.dtype for own in batch.values()] == [own.dtype for own in seeds.values()]
            return two_classes(batch["time"] - moment - 0.5)

        return dx.load_model(model, output="logits")

    models = [later_than(TIMES[5]), later_than(TIMES[5] + 1)]
    constraint = dx.PerInput({"time": dx.Features(), "file": None})
    run = dx.explore(models, seeds, constraint=constraint)
    assert {int(found["time"]) for _, found in pairs(run)} == {TIMES[5] + 1}
    assert f"-> {TIMES[5] + 1}" in console_text(run, run.answer)
    assert run.space.split(run.inputs())["time"].tolist() == [TIMES[5] + 1] * len(run.findings)


def test_a_table_is_split_by_name_and_its_ids_stay():
    def model(level):
        inputs = {name: keras.Input((1,), name=name) for name in ("y", "income")}
        inputs["user_id"] = keras.Input((1,), dtype="int32", name="user_id")
        score = inputs["y"] + inputs["income"] + keras.ops.cast(inputs["user_id"], "float32")
        return keras.Model(inputs, keras.ops.concatenate([level - score, score - level], 1))

    values = np.random.default_rng(0).uniform(0, 3, (COUNT, 3))
    table = pandas.DataFrame(values, columns=["income", "other", "y"])
    table.assign(user_id=np.arange(COUNT) % 3).to_csv("rows.csv", index=False)
    models = [model(3.0), model(3.5)]
    run = dx.explore(models, "rows.csv", output="logits", fixed="y", report=False)
    assert run.findings
    for finding in run:
        seed, row = (
            json.loads((run.folder / f).read_text()) for f in (finding.seed_file, finding.file)
        )
        assert [name for name in row if row[name] != seed[name]] == ["income"]
        assert 3 < sum(row.values()) < 3.5
    assert dx.replay(run, models).ok


def test_folders_frames_and_listed_arrays(seeds):
    Path("photos").mkdir()
    for at, pixels in enumerate(seeds["image"]):
        Image.fromarray(pixels).save(f"photos/{at:02}.png")
    frame = pandas.DataFrame({"age": seeds["age"], "time": TIMES})
    loaded = dx.load_seeds({"image": "photos", "row": frame, "user_id": [*seeds["user_id"]]})
    named = loaded.space.split(loaded.load(range(COUNT)))
    assert loaded.names[1] == "01.png"
    np.testing.assert_array_equal(named["image"], seeds["image"], strict=True)
    np.testing.assert_array_equal(named["row"], frame.to_numpy(), strict=True)

    seeds["image"] = seeds["image"][..., 0]
    with h5py.File("seeds.h5", "w") as file:
        file.update(seeds)
    loaded = dx.load_seeds("seeds.h5:image,age")
    named = loaded.space.split(loaded.load(range(COUNT)))
    assert [*named] == ["image", "age"]
    for name, values in named.items():
        np.testing.assert_array_equal(values, seeds[name], strict=True)
    with pytest.raises(dx.InputError, match=r"lacks 'height'\. It has age, image, user_id"):
        dx.load_seeds("seeds.h5:image,height")


def test_only_a_picture_washes_out(seeds):
    loaded = dx.load_seeds(seeds)
    rows, spans = loaded.load([0, 0]), loaded.space.spans
    changed = rows.copy()
    changed[0, spans["image"]] = changed[1, spans["age"]] = 255
    assert loaded.space.washed_out(rows, changed).tolist() == [True, False]


def test_rules_reach_the_inputs_that_they_name(seeds):
    rules = dx.Features({"age": {"direction": "increase", "max": 0.9}})
    run = dx.explore(functions(), seeds, constraint=rules, report=False)
    for seed, found in pairs(run):
        assert seed["age"] < found["age"] <= 0.9
        assert (seed["image"] == found["image"]).all()


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        ({"age": np.ones(3)}, {}, "image has 12, age has 3"),
        ({"age": ["old"] * COUNT}, {}, "Input 'age' .* not numbers"),
        ({"user_id": TIMES * 10**6}, {}, "would not stay exact"),
        ({}, {"fixed": ["height"]}, "no input or column 'height'"),
        ({}, {"fixed": ["image", "age"]}, "All inputs .* are fixed"),
        ({}, {"constraint": dx.PerInput({"height": None})}, "PerInput names .*height"),
        ({}, {"constraint": dx.PerInput({"age": dx.Lighting()})}, "Input 'age': The lighting"),
        ({}, {"constraint": dx.Occlusion(size=9)}, "Input 'image': A 9x9"),
    ],
)
def test_bad_input(seeds, entries, options, message):
    with pytest.raises(dx.InputError, match=message):
        dx.explore(functions(), seeds | entries, **options)
