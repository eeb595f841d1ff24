"""A request is resolved once: nothing is guessed silently, and nothing is guessed again."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas
import pytest
import skops.io
from PIL import Image
from sklearn.tree import DecisionTreeClassifier

import deepxplore as dx
from deepxplore.questions import QUESTIONS, Question
from deepxplore.resolve import labels, models
from deepxplore.runs import writer
from helpers import assert_refused, idx_bytes, ramps, write_judges

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(200, 5)).astype("float32")
QUICK = {"max_seeds": 3, "report": False}


def test_a_model_is_small_and_a_run_leaves_it_as_it_was():
    path = write_judges()[0]
    model = dx.load_model(path, preprocess="none", seeds=ramps())
    for kind in (model, dx.load_model(path)):
        members = {*dir(kind), *dx.Model.__annotations__}
        assert len([name for name in members if not name.startswith("_")]) <= 15
    spec = model.spec
    dx.explore([model, "b.onnx"], ramps(), preprocess="none", **QUICK)
    assert model.spec is spec and model.batching.calls == 0
    assert model.inspection and not (model.gradients or model.neurons or model.training)


def test_a_subclass_of_model_needs_only_scores_and_a_hash():
    class Judge(dx.Model):
        def scores(self, inputs, *, alone=False):
            lead = inputs.mean(axis=(1, 2, 3)) - float(self.name)
            return np.column_stack([0 * lead, lead])

        def fingerprint(self):
            return self.name

    judges = [Judge("125.5"), Judge("175")]
    run = dx.explore(judges, ramps(), **QUICK)
    assert (run.inputs() == run.seeds() + 26).all() and dx.replay(run, judges).confirmed == [
        0,
        1,
        2,
    ]


def test_a_question_is_one_class_and_one_line(cli, monkeypatch):
    @dataclass(frozen=True)
    class Cheapest(Question):
        name = "cheapest"

        def with_defaults(self, request):
            return replace(request, constraint="lighting")

        def survey(self, setup):
            return {"mean": float(setup.schedule.seeds.sample().mean())}

        def answer(self, run):
            least = min(finding.distance["linf"] for finding in run)
            title = f"From {run.info['mean']:g}, it takes {least:g} levels."
            return replace(super().answer(run), title=title)

    monkeypatch.setitem(QUESTIONS, "cheapest", Cheapest)

    judges = write_judges()[:2]
    run = dx.explore(judges, ramps(), preprocess="none", question="cheapest", out="run")
    title = "From 100, it takes 26 levels."
    assert cli("report", "run").out.startswith(title) and dx.replay(run).ok
    assert f"<h1>{title}</h1>" in Path("run/report.html").read_text()


def test_resume_and_replay_guess_nothing(cli, monkeypatch):
    np.save("x.npy", ramps(12))
    np.save("y.npy", np.zeros(12, int))
    words = [*write_judges()[:4], "--seeds", "x.npy", "--labels", "y.npy", "--batch-size", 2]
    cli("run", *words, "--time-limit", "0.000001", "--out", "run")
    info = dx.Run("run").info
    sources = info["models"][0]["sources"]  # The file calls its output "logits".
    assert (sources["output"], sources["preprocess"]) == ("declared", "given")
    assert info["sources"]["constraint"] == "default" and info["label_classes"] == {"0": 0}
    for module, name in [(models, "resolve_feeds"), (models, "infer"), (labels, "_readings")]:
        monkeypatch.setattr(module, name, None)
    assert cli("resume", "run").status == cli("replay", "run").status == 0
    assert dx.Run("run").counts["found"] == 12


@pytest.mark.parametrize("width", [2, 3, 7])
@pytest.mark.parametrize("change", [lambda y: y + 5, lambda y: 3 * y])
def test_standardised_targets_are_not_taken_for_logits(width, change):
    weights = np.linalg.qr(np.random.default_rng(width).normal(size=(7, 7)))[0][:5, :width]
    pair = [lambda x: x @ weights, lambda x: change(x @ weights)]
    assert dx.check(*pair, ROWS, report=False).verdict == "broken"
    with pytest.raises(dx.InputError, match=r"standardised.*--output"):
        dx.explore(pair, ROWS, **QUICK)


def test_an_offset_is_seen_on_outputs_that_look_like_logits():
    pair = [lambda x: 8 * x[:, :3], lambda x: 8 * x[:, :3] + 20]
    assert dx.check(*pair, ROWS, report=False).verdict == "broken"
    with pytest.raises(dx.InputError, match=r"offset.*--output"):
        dx.explore(pair, ROWS, **QUICK)


def test_one_raw_number_is_a_question_unless_the_request_settles_it():
    table = pandas.DataFrame({"sex": RNG.integers(0, 2, 300), "income": RNG.normal(size=300)})
    flips = ((3 * table.income + 0.4 > 0) != (3 * table.income - 0.4 > 0)).sum()

    def net(x):
        return (3 * x[:, 1] + 0.8 * x[:, 0] - 0.4)[:, None]

    with pytest.raises(dx.InputError, match=r"logit.*--output"):
        dx.fairness(net, table, "sex", **QUICK)
    assert dx.fairness(net, table, "sex", output="logits", **QUICK).discriminated == flips > 0
    assert dx.fairness(net, table, "sex", labels=[0, 1] * 150, **QUICK).discriminated == flips
    assert dx.fairness(net, table, "sex", tolerance=0.5, **QUICK).discriminated == 300


def test_independent_labels_as_logits():
    def tagger(sign):
        return lambda x: np.stack([3 + x[:, 0], sign * (0.3 + 0.1 * x[:, 1]), x[:, 2] - 2], 1)

    pair, seeds = [tagger(-1), tagger(1)], RNG.random((50, 3)).astype("float32")
    for output in (None, "multilabel"):
        with pytest.raises(dx.InputError, match=r"--output.*multilabel-logits"):
            dx.explore(pair, seeds, output=output, **QUICK)
    run = dx.explore(pair, seeds, output="multilabel-logits", **QUICK)
    assert run.counts["already_disagreed"] == 3 and not run.all_clear


def numbered_folders(folder="photos"):
    """Twelve classes, each a brightness."""
    for label in range(12):
        Path(folder, str(label)).mkdir(parents=True)
        for number in range(2):
            pixels = (20 * label + RNG.integers(0, 6, (8, 8))).astype("uint8")
            Image.fromarray(pixels).save(f"{folder}/{label}/{number}.png")


def by_brightness(order):
    return lambda x: np.eye(12)[order][np.rint(x.mean(axis=(1, 2, 3)) / 20).clip(0, 11).astype(int)]


def test_labels_do_not_follow_the_model_that_scores_best():
    numbered_folders()
    numeric, alphabetical = (
        [*range(12)],
        [sorted(map(str, range(12))).index(str(k)) for k in range(12)],
    )
    options = {"labels": "folders", "preprocess": "none", "report": False}
    with pytest.raises(dx.InputError, match="--class-names"):
        dx.explore([by_brightness(numeric), by_brightness(alphabetical)], "photos", **options)
    run = dx.explore(
        [by_brightness(numeric), by_brightness(alphabetical)],
        "photos",
        class_names=numeric,
        **options,
    )
    assert run.robustness.untouched == [1, 2 / 12] and not run.no_regression
    for order in (numeric, alphabetical):
        run = dx.explore([by_brightness(order)] * 2, "photos", **options)
        assert run.info["label_classes"] == {str(k): order[k] for k in range(12)}
        assert run.domain["class_names"][order[10]] == "10"


def test_retrain_uses_the_stored_classes_and_the_true_labels(cli):
    numbered_folders()
    seeds = dx.load_seeds("photos", input_size=(8, 8))
    rows, truth = (
        seeds.load(range(24)).reshape(24, -1),
        [int(Path(n).parts[0]) for n in seeds.names],
    )
    for seed in (0, 1):
        tree = DecisionTreeClassifier(random_state=seed, max_features=1).fit(rows, truth)
        skops.io.dump(tree, f"tree{seed}.skops")
    cli(
        "run",
        "tree0.skops",
        "tree1.skops",
        "--seeds",
        "photos",
        "--labels",
        "folders",
        "--out",
        "run",
    )
    assert cli("retrain", "run", "--train", "photos", "--out", "new").status == 0
    run, path = dx.Run("run"), next(Path("new").iterdir())
    tree = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    assert run.findings and tree.predict(rows).tolist() == truth
    taught = tree.predict(run.inputs().reshape(len(run.findings), -1))
    assert taught.tolist() == [int(Path(finding.seed).parts[0]) for finding in run]
    assert_refused(
        cli("retrain", "run", "--train", "photos", "--out", "x", "--epochs", 2), "--epochs"
    )


def test_a_model_that_takes_either_layout_is_a_question():
    import torch

    torch.manual_seed(0)
    layers = [torch.nn.Flatten(), torch.nn.Linear(192, 3), torch.nn.Softmax(1)]
    module, images = torch.nn.Sequential(*layers).eval(), ramps(4, (8, 8, 3))
    with pytest.raises(dx.InputError, match="--layout first or --layout last"):
        dx.explore([module], images, preprocess="unit", **QUICK)
    model = dx.load_model(module, preprocess="unit", layout="first")
    expected = module(torch.tensor(images / 255, dtype=torch.float32).permute(0, 3, 1, 2))
    np.testing.assert_allclose(model.values(images), expected.detach(), atol=1e-6)


@pytest.mark.parametrize(("moment", "copy"), [("record", 0), ("end", 0), ("end", 1)])
def test_an_interrupted_check_resumes(cli, monkeypatch, moment, copy):
    np.save("x.npy", ramps())
    files = write_judges()  # The second is broken on the seeds, and so gets no search.
    words = ["check", files[0], files[copy], *files[2:], "--seeds", "x.npy", "--json"]
    whole = json.loads(cli(*words, "--out", "whole").out)
    with monkeypatch.context() as patch:
        patch.setattr(writer.Writer, moment, Mock(side_effect=KeyboardInterrupt))
        result = cli(*words, "--out", "run")
    assert result.status == 130 and "deepxplore resume run" in result.err
    result = cli("resume", "run", "--json")
    assert result.status == copy and json.loads(result.out) | {"run": "whole"} == whole | {
        "run": "whole"
    }


def test_a_folder_can_be_resumed_from_the_moment_that_it_appears(cli, monkeypatch):
    np.save("x.npy", ramps())
    with monkeypatch.context() as patch:
        patch.setattr("filelock.FileLock", None)
        with pytest.raises(TypeError):
            cli("run", *write_judges(), "--seeds", "x.npy", "--out", "run")
    assert [path.name for path in Path("run").iterdir()] == ["run.json"]
    assert cli("resume", "run").status == 0 and dx.Run("run").counts["found"] == 4


@pytest.mark.parametrize("had_data", [True, False])
def test_a_run_knows_its_data(cli, monkeypatch, had_data):
    Path("data/mnist").mkdir(parents=True)
    Path("data/mnist/t10k-images-idx3-ubyte").write_bytes(idx_bytes(ramps(6, (28, 28))))
    Path("data/mnist/t10k-labels-idx1-ubyte").write_bytes(idx_bytes(np.zeros(6, "uint8")))
    monkeypatch.setenv("DEEPXPLORE_DATA", "data" if had_data else "none")
    words = ["--dataset", "mnist", "--max-seeds", 4, "--batch-size", 1, "--iterations", 1]
    cli("run", *words, "--time-limit", "0.000001", "--out", "run")
    monkeypatch.setenv("DEEPXPLORE_DATA", "none" if had_data else "data")
    assert not dx.Run("run").complete and cli("resume", "run").status == 0
    assert dx.Run("run").info["data"]["embedded"] != had_data


@pytest.mark.parametrize(
    "words",
    [
        ["check", "a.onnx", "b.onnx", "--seeds", "x.npy", "--fail-on-findings"],
        ["check", "a.onnx", "b.onnx", "--seeds", "x.npy", "--fail-on-regression"],
        ["fairness", "a.onnx", "--seeds", "x.csv", "--protected", "sex", "--fail-on-regression"],
        ["run", "--dataset", "mnist", "--keep-columns", "a"],
        ["fetch", "adult", "--authors-weights"],
    ],
)
def test_a_flag_that_would_not_act_is_refused(cli, words):
    for name in ("a.onnx", "b.onnx", "x.npy", "x.csv"):
        Path(name).touch()
    assert_refused(cli(*words), next(word for word in words[::-1] if word.startswith("--")))
