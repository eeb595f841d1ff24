"""ONNX files against ONNX Runtime, called directly."""

import gc
import hashlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, LinearSVC

import deepxplore as dx
from helpers import notes_on, shipped

X, Y = make_classification(120, 6, n_informative=4, n_classes=4, random_state=0)
X = X.astype(np.float32)
WORDS = np.array(["zebra", "bee", "ant", "kiwi"])[Y]
PLAIN = {"zipmap": False}


def write(text, path="m.onnx"):
    header = '<ir_version: 8, opset_import: ["": 13, "ai.onnx.ml": 2]> graph '
    onnx.save(onnx.parser.parse_model(header + text), path)
    return path


def export(estimator, targets, options=None, path="m.onnx"):
    opsets = {"": 18, "ai.onnx.ml": 3}
    onnx.save(to_onnx(estimator.fit(X, targets), X[:1], options=options, target_opset=opsets), path)
    return path


def native(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    names = [own.name for own in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("double", np.array([[1.7e9 + 1, 1.7e9], [1.7e9, 1.7e9 + 3]])),
        ("int64", np.array([[2**40 + 1, 2**40], [2**40, 2**40 + 3]])),
        ("float16", np.array([[2, 1], [1, 4]], np.float16)),
    ],
)
def test_an_input_gets_the_type_that_the_file_declares(kind, rows):
    path = write(f"""({kind}[n, 2] x) => (float[n, 1] y) {{
        a, b = Split<axis = 1>(x)  apart = Sub(a, b)  y = Cast<to = 1>(apart) }}""")
    scores = dx.load_model(path, output="regression").scores(rows.astype(np.float64))
    assert scores.tolist() == native(path, rows)[0].tolist() == [[1], [-3]]


def test_a_uint8_input_takes_pixels_as_they_are_and_refuses_fractions():
    path = write("""(uint8[n, 2, 2, 1] x) => (float[n, 4] logits) {
        row = Flatten(x)  logits = Cast<to = 1>(row) }""")
    pixels = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 2, 2, 1)
    assert (dx.load_model(path).scores(pixels) == native(path, pixels)[0]).all()
    assert dx.explore([path, path], pixels, output="logits", report=False).counts["seeds"] == 3
    with pytest.raises(dx.InputError, match="uint8"):
        dx.explore([path, path], pixels, preprocess="unit")


@pytest.mark.parametrize("batch", ["n", 1, 4])
def test_several_inputs_and_outputs_go_by_name_at_any_batch_size(batch):
    path = write(f"""(float[{batch}, 2] a, int64[{batch}, 2] b)
        => (float[{batch}, 2] less, float[{batch}, 2] times) {{
        real = Cast<to = 1>(b)  less = Sub(a, real)  times = Mul(a, real) }}""")
    a, b = X[:4, :2], np.arange(8).reshape(4, 2)
    rows = np.arange(6) % 4
    outputs = dx.load_model(path).loaded.adapter.run({"b": b[rows], "a": a[rows]}).outputs
    parts = [native(path, a[[n]], b[[n]]) for n in range(4)] if batch == 1 else [native(path, a, b)]
    for at, name in enumerate(["less", "times"]):
        assert (outputs[name] == np.concatenate([own[at] for own in parts])[rows]).all()


def test_a_scalar_input_and_an_output_without_a_batch_axis():
    path = write("""(float[1, 6] x, float factor) => (float[6] y) {
        row = Squeeze(x)  y = Mul(row, factor) }""")
    outputs = dx.load_model(path).loaded.adapter.run({"x": X[:3], "factor": X[:3, 0]}).outputs
    expected = [native(path, row[None], np.array(row[0]))[0] for row in X[:3]]
    assert (outputs["y"] == expected).all()


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [("string[n] a, float[n] b", "'a' .* takes text"), ("float[2] a, float[1] b", "first axis")],
)
def test_inputs_that_cannot_be_fed_are_named(inputs, cause):
    with pytest.raises(dx.InputError, match=cause):
        dx.load_model(write(f"({inputs}) => (float[m] y) {{ y = Neg(b) }}")).scores(X[:, :2])


@pytest.mark.parametrize("options", [None, PLAIN, {"zipmap": "columns"}])
@pytest.mark.parametrize("targets", [WORDS, Y * 5 + 2])
def test_probabilities_come_in_the_order_of_the_classes(targets, options):
    source = LogisticRegression()
    model = dx.load_model(export(source, targets, options))
    assert np.exp(model.scores(X)) == pytest.approx(source.predict_proba(X), abs=1e-5)
    assert model.class_names == [str(label) for label in source.classes_]
    assert model.spec.output == "softmax" and not notes_on(model)


def test_a_map_keeps_the_order_of_its_columns_and_not_of_its_keys():
    path = write("""(float[n, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["yes", "no"]>(x) }""")
    model = dx.load_model(path, output="logits")
    rows = native(path, X[:, :2])[0]
    assert model.scores(X[:, :2]).tolist() == [[row["yes"], row["no"]] for row in rows]
    assert model.class_names == ["yes", "no"]


@pytest.mark.parametrize(
    ("estimator", "targets", "options"),
    [
        (SVC(), Y % 2, None),
        (SVC(), WORDS, PLAIN),
        (SVC(probability=True, random_state=0), Y, None),
        (SVC(decision_function_shape="ovo"), Y % 3, None),
        (SVC(decision_function_shape="ovo"), Y, PLAIN),
        (LinearSVC(), Y % 2, None),
        (KNeighborsClassifier(4), WORDS, PLAIN),
        (RandomForestClassifier(2, random_state=0), Y + 3, None),
        (KMeans(3, random_state=0), None, None),
        (IsolationForest(n_estimators=2, random_state=0), None, None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_label_of_the_file_is_its_answer(estimator, targets, options):
    path = export(estimator, targets, options)
    model, rows = dx.load_model(path), np.concatenate([X, (X + X[::-1]) / 2])
    scores = model.scores(rows)
    answers = np.array(model.class_names or ["-1", "1"])[scores.argmax(axis=1)]
    assert answers.tolist() == [str(label) for label in native(path, rows)[0].ravel()]
    assert model.spec.output in ("softmax", "logits")
    assert (np.diff(np.sort(scores), axis=1)[:, -1] > 0).all()
    assert model.scores(rows[7:8]) == pytest.approx(scores[7:8], abs=1e-4)


def test_one_against_one_scores_become_those_of_scikit_learn():
    source = SVC(decision_function_shape="ovo")
    scores = dx.load_model(export(source, Y, PLAIN)).scores(X)
    expected = source.set_params(decision_function_shape="ovr").decision_function(X)
    plain = expected.argmax(axis=1) == source.predict(X)
    assert plain.sum() > 100 and scores[plain] == pytest.approx(expected[plain], abs=1e-4)


def test_differences_are_those_of_the_labels_and_the_run_says_so():
    files = [export(LogisticRegression(), Y % 2, path="a.onnx"), export(SVC(), Y % 2)]
    run = dx.explore(files, X[:30], report=False)

    def differ(rows):
        return np.not_equal(*(native(path, rows.astype(np.float32))[0] for path in files))

    assert run.counts["already_disagreed"] == differ(X[:30]).sum()
    assert run.counts["found"] and differ(run.inputs()).all()
    assert "The label counts as its answer" in str(run.info)


@pytest.mark.parametrize("columns", [1, 2])
def test_a_label_with_a_threshold_of_its_own_decides(columns):
    scores = "Identity(p)" if columns == 1 else "Concat<axis = 1>(q, p)"
    path = write(f"""(float[n, 1] x) => (bool[n, 1] label, float[n, {columns}] scores)
        <float least = {{0.8}}, float one = {{1}}> {{
        p = Sigmoid(x)  q = Sub(one, p)  label = Greater(p, least)  scores = {scores} }}""")
    rows = np.array([[-1], [1], [2]], np.float32)
    model = dx.load_model(path)
    assert model.scores(rows).argmax(axis=1).tolist() == [0, 0, 1]
    assert native(path, rows)[0].ravel().tolist() == [False, False, True]
    assert "label counts" in notes_on(model)[0]


def test_a_label_whose_classes_are_unknown_is_not_dropped_silently():
    path = write("""(float[n, 6] x) => (int64[n] label, float[n, 6] scores) <int64 one = {1}> {
        top = ArgMax<axis = 1, keepdims = 0>(x)  label = Add(top, one)  scores = Identity(x) }""")
    model = dx.load_model(path, output="logits")
    assert (model.scores(X) == np.column_stack(native(path, X))).all()
    assert [head.kind for head in model.spec.heads] == ["exact", "logits"]


def test_files_that_give_only_a_label():
    whole = onnx.load(export(LogisticRegression(), WORDS, PLAIN))
    del whole.graph.output[1]
    onnx.save(whole, "words.onnx")
    write("(float[n, 6] x) => (int64[n] y) { y = ArgMax<axis = 1, keepdims = 0>(x) }")
    for path in ("words.onnx", "m.onnx"):
        model = dx.load_model(path)
        answers = [model.class_names[at] for at in model.scores(X).argmax(axis=1)]
        assert answers == [str(label) for label in native(path, X)[0]]
    with pytest.raises(dx.InputError, match="only a label"):
        dx.load_model(write("(float[n] x) => (int64[n] label) { label = Cast<to = 7>(x) }"))


@pytest.mark.parametrize("estimator", [LinearRegression(), KNeighborsRegressor()])
def test_a_regressor_with_two_targets_is_not_taken_for_a_classifier(estimator):
    path = export(estimator, np.c_[Y, -Y].astype(float))
    model = dx.load_model(path)
    assert (model.scores(X) == native(path, X)[0]).all()
    assert model.spec.output == "regression"


def with_weights_apart(folder, **options):
    Path(folder).mkdir()
    constant = onnx.numpy_helper.from_array(X[6], "shift")
    model = onnx.load(
        write("(float[n, 6] x) => (float[n, 6] y) { h = MatMul(x, w) y = Add(h, b) }")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(X[:6], "w"))
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["b"], value=constant))
    apart = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, f"{folder}/m.onnx", **apart, **options)
    return Path(folder, "m.onnx")


@pytest.mark.parametrize("options", [{"location": "a.bin"}, {"all_tensors_to_one_file": False}])
def test_every_file_of_weights_is_hashed_and_sent_to_workers(options):
    path = with_weights_apart("model", **options)
    model, expected = dx.load_model(path, output="regression"), native(path, X)[0]
    recipe, hashes = shipped(model, X), {model.fingerprint()}
    files = [own for own in path.parent.iterdir() if own != path]
    for file in files:
        file.write_bytes(bytes(file.stat().st_size))
        changed = dx.load_model(path)
        hashes.add(changed.fingerprint())
    assert len(hashes) == len(files) + 1 > 1

    shutil.rmtree("model")
    sent = pickle.loads(recipe)("cpu")
    assert (sent.scores(X) == expected).all() and sent.fingerprint() == model.fingerprint()
    copy = sent.loaded.adapter.source
    assert copy.exists()
    del sent
    gc.collect()
    assert not copy.parent.exists()


def test_a_single_file_keeps_its_hash():
    path = Path(export(LinearRegression(), Y))
    assert dx.load_model(path).fingerprint() == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("location", ["../a.bin", "absolute", "link", "gone.bin"])
def test_weights_outside_the_folder_or_missing_are_refused(location):
    path = with_weights_apart("model", location="a.bin")
    outside = Path("model/a.bin").rename("a.bin").resolve()
    Path("model/link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for tensor in (model.graph.initializer[0], model.graph.node[0].attribute[0].t):
        tensor.external_data[0].value = str(outside) if location == "absolute" else location
    path.write_bytes(model.SerializeToString())
    cause = "gone.bin, which is missing" if location == "gone.bin" else "outside its folder"
    with pytest.raises(dx.InputError, match=cause):
        dx.load_model(path)


@pytest.mark.parametrize(
    ("device", "has_gpu", "kind"),
    [("auto", True, "gpu"), ("gpu", True, "gpu"), ("cpu", True, "cpu"), ("auto", False, "cpu")],
)
def test_providers_follow_the_device_with_a_simulated_gpu(monkeypatch, device, has_gpu, kind):
    cuda, cpu = "CUDAExecutionProvider", "CPUExecutionProvider"
    path = export(LinearRegression(), Y)
    expected = native(path, X)[0]

    class Simulated(onnxruntime.InferenceSession):
        def __init__(self, model, settings, providers):
            self.asked = dict(providers)
            super().__init__(model, settings, [cpu])

        def get_providers(self):
            return [*self.asked] if has_gpu else [cpu]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Simulated)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda, cpu])
    model = dx.load_model(path)
    model.loaded.adapter.place(device)
    assert model.loaded.adapter.engine.device.kind == kind and (model.scores(X) == expected).all()
    assert model.loaded.adapter.session.asked.get(cuda) == (
        None if device == "cpu" else {"use_tf32": "0"}
    )
    assert dx.load_model(path).loaded.adapter.engine.device.kind == "cpu"
    model.loaded.adapter.place("cpu")
    assert model.loaded.adapter.session.get_providers() == [cpu]
