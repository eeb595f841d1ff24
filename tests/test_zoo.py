"""The zoo's converters are faithful, and its faults and scores are what they claim to be."""

import numpy as np
import pytest

from benchmarks.baselines import summarise
from deepxplore.toolkit import keras
from samples import convert
from samples.graph import evaluate, from_keras
from samples.zoo import faults, native
from samples.zoo.manifest import Entry

IMAGES = np.random.default_rng(0).normal(0, 5, (4, 8, 8, 3)).astype("float32")


@pytest.fixture(scope="module")
def network():
    keras.utils.set_random_seed(0)
    layers, inputs = keras.layers, keras.Input((8, 8, 3))
    values = layers.Conv2D(8, 3, 2, "same", name="stem")(inputs)
    skip = layers.Activation("relu", name="act")(layers.BatchNormalization(name="norm")(values))
    values = layers.Conv2D(8, 3, padding="same", activation="relu", name="inner")(skip)
    values = layers.MaxPooling2D(name="pool")(layers.Add(name="add")([skip, values]))
    values = layers.Dense(4, activation="softmax", name="head")(layers.Flatten(name="flat")(values))
    model = keras.Model(inputs, values)
    model.set_weights([each + 0.1 * (each.ndim == 1) for each in model.get_weights()])
    return model


def test_sound_copies_give_the_outputs_of_keras(network, tmp_path):
    graph = from_keras(network)
    for path in (
        convert.graph_to_onnx(graph, tmp_path / "copy.onnx", (8, 8, 3)),
        convert.graph_to_tflite(graph, tmp_path / "copy.tflite", "float", IMAGES),
    ):
        np.testing.assert_allclose(native.run(path, IMAGES), network(IMAGES), atol=1e-5)


def test_every_fault_changes_the_function_alike_in_both_writers(network, tmp_path):
    graph = from_keras(network)
    peaks = {name: float(np.max(value)) for name, value in evaluate(graph, IMAGES).items()}
    sites = faults.sites(graph, peaks)
    assert len(sites) == 17
    for kind, names in sites.items():
        faulty = faults.plant(graph, kind, names[0], peaks)
        outputs = native.run(convert.graph_to_onnx(faulty, tmp_path / "f.onnx", (8, 8, 3)), IMAGES)
        np.testing.assert_allclose(outputs, evaluate(faulty, IMAGES)[list(faulty)[-1]], atol=1e-4)
        assert not np.allclose(outputs, network(IMAGES), atol=1e-5), kind


def test_a_fault_may_be_placed_at_its_fused_layers_or_the_next(network):
    graph = from_keras(network)
    assert faults.fair_layers(graph, "norm") == ["stem", "norm", "act", "inner", "add"]
    assert faults.fair_layers(graph, "pool") == ["pool", "flat", "head"]


def test_the_best_threshold_passes_every_sound_copy_of_its_own_precision():
    cases = [("float16", None, 0.0), ("float16", "bgr", 0.1), ("int8", None, 0.2)]
    cases += [("int8", "bgr", 0.2), ("int8", "bgr", 0.3)]
    entries, results = [], {}
    for number, (precision, fault, changed) in enumerate(cases):
        entries.append(Entry(str(number), *[""] * 7, precision, fault=fault))
        results[str(number)] = {"top-1": {"fails": changed > 0, "scores": [changed]}}
    (row,) = summarise(entries, results)
    assert list(row.values()) == ["top-1", "1 of 2", "3 of 3", "2 of 3"]
