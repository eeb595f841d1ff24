"""Keras files and SavedModels give their own runtime's outputs, and reach nothing else."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import deepxplore as dx
from deepxplore.models.adapters.engines.tensorflow import tf
from deepxplore.models.adapters.keras.files import packed
from deepxplore.models.adapters.saved_model_operators import ALLOWED
from deepxplore.toolkit.weights import load_networks, save_network
from helpers import keras, linear

pytestmark = pytest.mark.slow

L = keras.layers
OLD = Path(__file__).parent / "keras2"
RECORD = json.loads((OLD / "outputs.json").read_text())
INPUTS = np.float32(RECORD["inputs"])
ROWS = np.random.default_rng(0).normal(50, 9, (64, 2)).astype("float32")
NAMES = ["hard_sigmoid", "nested", "attention", "arithmetic"]


def assert_gives(source, inputs, expected, **options):
    model = dx.load_model(source, output="regression", **options)
    np.testing.assert_allclose(model.scores(inputs), expected, atol=2e-5, rtol=1e-5)
    return model


@pytest.mark.parametrize(
    "file", [name + end for name in NAMES for end in (".h5", ".keras")] + ["hard_sigmoid.json"]
)
def test_keras_2_files_give_keras_2s_outputs(file):
    assert_gives(OLD / file, INPUTS, RECORD["outputs"][Path(file).stem])


@pytest.mark.parametrize("name", ["hard_sigmoid", "arithmetic"])
def test_a_keras_2_model_reaches_a_worker_unchanged(name):
    network = pickle.loads(pickle.dumps(packed(dx.load_model(OLD / f"{name}.h5").network)))()
    np.testing.assert_allclose(network(INPUTS, training=False), RECORD["outputs"][name], atol=2e-5)


def test_an_operation_that_keras_3_lacks_names_a_remedy_that_works():
    with pytest.raises(dx.InputError, match=r"cumsum\.h5.*tf\.math\.cumsum.*tf\.saved_model\.save"):
        dx.load_model(OLD / "cumsum.h5")
    assert_gives(OLD / "cumsum", INPUTS, RECORD["outputs"]["cumsum"])


def test_keras_3s_own_h5_keeps_its_slope_and_axes():
    layers = [L.Activation("hard_sigmoid"), L.Softmax(axis=[1, 2]), L.Flatten()]
    network = keras.Sequential([keras.Input((3, 4)), *layers])
    network.save("m.h5")
    assert_gives("m.h5", INPUTS, network(INPUTS))


def normalizing(adapted=True):
    normalization = L.Normalization(name="scale")
    if adapted:
        normalization.adapt(ROWS)
    inner = keras.Sequential([keras.Input((2,)), normalization], name="inner")
    network = keras.Sequential([keras.Input((2,)), inner, L.Dense(2, name="last")])
    network.layers[-1].set_weights([np.eye(2), np.zeros(2)])
    return network


@pytest.mark.parametrize("source", ["m.h5", "m.keras", "m.json+m.h5", "m.json+m.weights.h5"])
def test_a_nested_normalization_keeps_its_statistics(source):
    network = normalizing()
    network.save("m.h5")
    network.save("m.keras")
    network.save_weights("m.weights.h5")
    Path("m.json").write_text(network.to_json())
    assert_gives(source, ROWS, (ROWS - ROWS.mean(0)) / ROWS.std(0))


def test_a_data_sets_weights_bring_their_statistics():
    save_network(network := normalizing(), Path(), 1)
    [loaded] = load_networks(Path(), [lambda: normalizing(adapted=False)])
    np.testing.assert_allclose(loaded(ROWS), network(ROWS), atol=1e-5)


def test_retraining_keeps_the_statistics():
    expected = np.asarray((network := normalizing())(ROWS))
    model = dx.load_model(network, output="logits")
    trained = dx.retrain(model, ROWS, expected.argmax(1), epochs=1, learning_rate=1e-3)
    assert 0 < np.abs(trained.network(ROWS) - expected).max() < 0.02
    assert (np.asarray(network(ROWS)) == expected).all()


def move_outside(path, kind):
    """Leave the file's first matrix in another file."""
    with h5py.File(path, "r+") as file:
        name = file.visititems(lambda name, own: name if getattr(own, "ndim", 0) == 2 else None)
        values = file.pop(name)[()]
        with h5py.File("other.h5", "w") as other:
            other["values"] = values
        if kind == "external link":
            file[name] = h5py.ExternalLink("other.h5", "values")
        elif kind == "external storage":
            file.create_dataset(name, data=values, external="other.bin")
        else:
            layout = h5py.VirtualLayout(values.shape, values.dtype)
            layout[:] = h5py.VirtualSource("other.h5", "values", values.shape)
            file.create_virtual_dataset(name, layout)


@pytest.mark.parametrize("kind", ["external link", "external storage", "virtual storage"])
def test_hdf5_that_points_to_other_files_is_refused(kind):
    network = linear(np.eye(2), [0, 0])
    Path("new").mkdir()
    network.save("Model1.h5")
    network.save_weights("new/Model1.weights.h5")
    Path("m.json").write_text(network.to_json())
    with h5py.File("seeds.h5", "w") as file:
        file["x"] = ROWS
    shutil.unpack_archive(OLD / "nested.keras", "old", "zip")
    for path in ("Model1.h5", "new/Model1.weights.h5", "seeds.h5", "old/model.weights.h5"):
        move_outside(path, kind)
    Path(shutil.make_archive("old", "zip", "old")).rename("old.keras")
    for read in (
        lambda: dx.load_model("Model1.h5"),
        lambda: dx.load_model("old.keras"),
        lambda: dx.load_model("m.json+new/Model1.weights.h5"),
        lambda: load_networks(Path(), [lambda: network]),
        lambda: load_networks(Path("new"), [lambda: network]),
        lambda: dx.load_seeds("seeds.h5"),
    ):
        with pytest.raises(dx.InputError, match=f"points to data in other files.*{kind}"):
            read()

    network.save("new.keras")
    with zipfile.ZipFile("new.keras") as archive:
        archive.extractall("parts")
    move_outside("parts/model.weights.h5", kind)
    Path(shutil.make_archive("parts", "zip", "parts")).rename("parts.keras")
    with pytest.raises(dx.InputError, match=r"parts\.keras"):
        dx.load_model("parts.keras")


def export(function, *specs):
    module = tf.Module()
    module.weight = tf.Variable(2.0)
    module.serve = tf.function(lambda *inputs: function(module.weight, *inputs), autograph=False)
    signature = module.serve.get_concrete_function(*specs or [tf.TensorSpec((None, 2))])
    tf.saved_model.save(module, "saved", signature)
    return tf.saved_model.load("saved")


@pytest.mark.parametrize(
    ("operator", "effect"),
    [
        ("PrintV2", lambda x: tf.print(x, output_stream="file://written")),
        (
            "SaveV2",
            lambda x: tf.raw_ops.SaveV2(
                prefix="written", tensor_names=["x"], shape_and_slices=[""], tensors=[x]
            ),
        ),
        (
            "RestoreV2",
            lambda x: tf.raw_ops.RestoreV2(
                prefix="written", tensor_names=["x"], shape_and_slices=[""], dtypes=[x.dtype]
            ),
        ),
    ],
)
def test_a_saved_model_that_touches_files_is_refused(operator, effect):
    export(lambda weight, x: (effect(x), weight * x)[1])
    with pytest.raises(dx.InputError, match=f"uses {operator}, .*--allow-code"):
        dx.load_model("saved")
    assert not list(Path().glob("written*"))


def test_printing_to_the_console_is_allowed():
    export(lambda weight, x: (tf.print("called"), weight * x)[1])
    assert_gives("saved", ROWS, 2 * ROWS)


@pytest.mark.parametrize("saves", [False, True])
def test_a_saved_model_of_tensorflow_1(saves):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 2))
        effects = []
        if saves:
            names = {"prefix": "written", "tensor_names": ["x"], "shape_and_slices": [""]}
            effects.append(tf.raw_ops.SaveV2(**names, tensors=[x]))
        weight = v1.Variable(2.0)
        with tf.control_dependencies(effects):
            y = x * weight
        session.run(weight.initializer)
        v1.saved_model.simple_save(session, "saved", {"x": x}, {"y": y})
    if saves:
        with pytest.raises(dx.InputError, match="uses SaveV2"):
            dx.load_model("saved")
    else:
        assert_gives("saved", ROWS, 2 * ROWS)


def test_a_tfsm_layer_needs_the_flag():
    export(lambda weight, x: weight * x)
    inputs = keras.Input((2,))
    keras.Model(inputs, L.TFSMLayer("saved", "serving_default")(inputs)).save("m.keras")
    with pytest.raises(dx.InputError, match=r"TFSMLayer.*--allow-code"):
        dx.load_model("m.keras")
    assert_gives("m.keras", ROWS, 2 * ROWS, allow_code=True)


def test_the_allowed_operators_exist():
    assert ALLOWED - vars(tf.raw_ops).keys() == {"XlaCallModule", "XlaSharding"}  # From JAX.


def test_an_ordinary_export_needs_no_flag():
    x = inputs = keras.Input((8, 8, 3))
    for layer in [
        *(L.Resizing(10, 10), L.CenterCrop(8, 8), L.Rescaling(1 / 255)),
        *(L.Conv2D(4, 3, activation="gelu"), L.BatchNormalization(), L.SeparableConv2D(4, 2)),
        *(L.Conv2DTranspose(4, 2), L.MaxPool2D(), L.UpSampling2D(), L.AveragePooling2D(2)),
        *(L.Reshape((9, 4)), L.Bidirectional(L.LSTM(2, return_sequences=True)), L.Dropout(0.5)),
    ]:
        x = layer(x)
    x = L.GRU(3)(L.LayerNormalization()(L.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True)))
    bins = L.Discretization([60.0, 120.0])(L.Flatten()(inputs)[:, :2])
    codes = [L.Embedding(4, 2)(L.IntegerLookup(vocabulary=[1, 2])(bins)), L.Hashing(3)(bins)]
    codes = [L.Flatten()(codes[0]), L.CategoryEncoding(3)(codes[1])]
    network = keras.Model(inputs, L.Dense(3)(L.Concatenate()([x, *codes])))
    network.export("saved", verbose=False)
    images = np.random.default_rng(0).uniform(0, 255, (3, 8, 8, 3)).astype("float32")
    loaded = tf.saved_model.load("saved")
    native = loaded.serve(images)
    assert_gives("saved", images, native, preprocess="none")


@pytest.mark.parametrize("rows", [None, 2])
def test_a_saved_model_with_several_inputs_and_outputs(rows):
    def serve(weight, time, kind, size):
        late = tf.cast(time - 1_700_000_000, tf.float32)  # Float32 would lose these seconds.
        odd = tf.cast(kind % 2, tf.float32)[:, None]
        return {"late": late + odd, "area": weight * size**2, "text": tf.strings.as_string(kind)}

    seeds = {
        "size": np.float32([[1, 2], [3, 4], [5, 6], [7, 8]]),
        "kind": np.int64([2**24 + 1, 2, 3, 4]),
        "time": 1_700_000_000 + np.float64([[1], [2], [3], [4]]),
    }
    names = ("time", "kind", "size")
    loaded = export(
        serve, *(tf.TensorSpec((rows, *seeds[n].shape[1:]), seeds[n].dtype, n) for n in names)
    )
    native = loaded.signatures["serving_default"](**{n: tf.constant(seeds[n][:2]) for n in names})
    assert native["late"].numpy().tolist() == [[2], [2]]
    model = dx.load_model("saved", output="regression")
    sizes = {name: own[0].size for name, own in seeds.items()}
    parts = {name: dx.Space("array", (n,), 0, 2e9, scale=np.ones(n)) for name, n in sizes.items()}
    rows = np.column_stack([*seeds.values()])
    whole = dx.Seeds(dx.Space.of_parts(parts), range(len(rows)), rows.__getitem__)
    model = dx.load_model(model, seeds=whole)
    scores = model.scores(rows)
    assert [head.name for head in model.spec.heads] == ["area", "late"]
    np.testing.assert_array_equal(scores[:2], np.hstack([native["area"], native["late"]]))
    assert scores[2:].tolist() == [[50, 72, 4], [98, 128, 4]]


def test_a_saved_model_that_takes_text_is_refused():
    export(
        lambda weight, x: weight * tf.strings.to_number(x), tf.TensorSpec([None], tf.string, "x")
    )
    with pytest.raises(dx.InputError, match=r"Input 'x' .* string"):
        dx.load_model("saved")


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_a_hidden_gpu_is_not_used(monkeypatch, device):
    """What TensorFlow says on a machine with a GPU, after set_visible_devices([], "GPU")."""
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: [gpu])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: [])
    model = dx.load_model(linear(np.eye(2), [1, 1]), output="regression")
    model.loaded.adapter.place(device)
    np.testing.assert_allclose(model.scores(ROWS), ROWS + 1)
    with pytest.raises(dx.InputError, match="sees no GPU"):
        model.loaded.adapter.place("gpu")
