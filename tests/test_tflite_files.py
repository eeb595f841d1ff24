"""TFLite files against LiteRT, called directly."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import deepxplore as dx
from helpers import notes_on

ROWS = np.random.default_rng(0).random((5, 4), np.float32)


def convert(function, *specs, owner=None, signature=True, **settings):
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    owner = (owner or tf.Module()) if signature else None
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], owner)
    for name, value in settings.items():
        setattr(converter, name, value)
    Path("m.tflite").write_bytes(converter.convert())
    return "m.tflite"


def native(path, rows):
    """The first output as the file gives it, from a new interpreter for each input."""
    results = []
    for row in rows[:, None]:
        runtime = Interpreter(str(path))
        index = runtime.get_input_details()[0]["index"]
        runtime.resize_tensor_input(index, row.shape)
        runtime.allocate_tensors()
        runtime.set_tensor(index, row)
        runtime.invoke()
        results.append(runtime.get_tensor(runtime.get_output_details()[0]["index"]))
    return np.concatenate(results)


def test_a_fused_lstm_starts_afresh_for_each_input(shared):
    path = shared / "reference/peers/trained_lstm.tflite"
    rows = np.random.default_rng(0).random((6, 28, 28), np.float32)
    assert (dx.load_model(path, output="regression").scores(rows) == native(path, rows)).all()


def test_resource_variables_start_afresh_for_each_input():
    owner = tf.Module()
    owner.total = tf.Variable([[1.0, 2, 3, 4]])
    path = convert(lambda x: owner.total.assign_add(x) * 2, tf.TensorSpec([1, 4]), owner=owner)
    scores = dx.load_model(path, output="regression").scores(ROWS)
    assert (scores == native(path, ROWS)).all()
    assert scores == pytest.approx((ROWS + np.arange(1, 5)) * 2)


@pytest.mark.parametrize("signature", [True, False])
def test_open_height_and_width_are_resized_before_allocating(signature):
    def network(x):
        found = tf.nn.conv2d(x, np.linspace(-1, 1, 50, dtype="f").reshape(5, 5, 1, 2), 1, "VALID")
        return tf.reduce_mean(tf.nn.max_pool2d(found, 2, 2, "VALID"), (1, 2))

    path = convert(network, tf.TensorSpec([None, None, None, 1]), signature=signature)
    model = dx.load_model(path, output="logits")
    for size in ((9, 12), (16, 8)):
        images = np.random.default_rng(0).random((3, *size, 1), np.float32)
        assert model.scores(images) == pytest.approx(native(path, images), abs=1e-5)


@pytest.mark.parametrize("kind", ["Flex", "custom"])
def test_an_operator_that_litert_lacks_is_named(kind):
    flex = tf.lite.TargetSpec([tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS])
    settings = {"target_spec": flex} if kind == "Flex" else {"allow_custom_ops": True}
    path = convert(lambda x: tf.math.erf(x), tf.TensorSpec([1, 4]), **settings)
    with pytest.raises(RuntimeError, match="Erf"):
        native(path, ROWS)
    with pytest.raises(dx.InputError, match=rf"m\.tflite needs .*{kind}.* operators Erf,"):
        dx.explore([path, path], ROWS)


def test_several_inputs_and_outputs_go_by_their_signature_names_and_types():
    def network(size, count):
        return {"times": size * tf.cast(count % 7, tf.float32), "less": size - 1}

    path = convert(network, tf.TensorSpec([2, 4]), tf.TensorSpec([2, 1], tf.int32))
    counts = 2**30 + np.arange(5, dtype=np.int32)[:, None]
    adapter = dx.load_model(path).loaded.adapter
    assert adapter.inputs == {"size": ((4,), np.float32), "count": ((1,), np.int32)}
    outputs = adapter.run({"count": counts, "size": ROWS}).outputs
    expected = Interpreter(path).get_signature_runner()(size=ROWS[3:], count=counts[3:])
    assert outputs.keys() == expected.keys() == {"times", "less"}
    assert all((outputs[name][3:] == expected[name]).all() for name in expected)


def test_of_several_signatures_the_default_one_runs():
    owner, spec = tf.Module(), [tf.TensorSpec([1, 4])]
    owner.first = tf.function(lambda x: x + 1, spec, autograph=False)
    owner.second = tf.function(lambda x: x * 3, spec, autograph=False)
    tf.saved_model.save(owner, "saved", {"a": owner.first, "serving_default": owner.second})
    converter = tf.lite.TFLiteConverter.from_saved_model("saved", ["a", "serving_default"])
    Path("m.tflite").write_bytes(converter.convert())
    assert (dx.load_model("m.tflite", output="regression").scores(ROWS) == ROWS * 3).all()


def test_a_plain_uint8_input_takes_pixels_as_they_are_and_refuses_fractions():
    spec = tf.TensorSpec([1, 2, 2, 1], tf.uint8)
    path = convert(lambda x: tf.reshape(tf.cast(x, tf.float32), (1, 4)), spec)
    pixels = (ROWS * 255).astype(np.uint8).reshape(5, 2, 2, 1)
    model = dx.load_model(path, output="logits")
    assert model.loaded.adapter.rescales and (model.scores(pixels) == native(path, pixels)).all()
    with pytest.raises(dx.InputError, match="uint8"):
        dx.explore([path, path], pixels, preprocess="unit")


def test_quantised_values_are_scaled_and_seeds_that_do_not_fit_are_named():
    path = convert(
        lambda x: x @ ROWS[:4],
        tf.TensorSpec([1, 4]),
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=lambda: ([row[None]] for row in ROWS),
        inference_input_type=tf.int8,
        inference_output_type=tf.int8,
    )
    runtime = Interpreter(path)
    scale, zero = runtime.get_input_details()[0]["quantization"]
    raw = native(path, (np.rint(ROWS / scale) + zero).astype(np.int8))
    scale, zero = runtime.get_output_details()[0]["quantization"]
    model = dx.load_model(path, output="regression")
    assert model.scores(ROWS) == pytest.approx((raw.astype(float) - zero) * scale)
    assert not notes_on(model)

    mostly_black = ROWS * [255, 0, 0, 0]
    for rows, cause in ((mostly_black, "most are clipped"), (ROWS / 255, "almost nothing")):
        model = dx.load_model(path, output="regression")
        model.scores(rows)
        assert cause in notes_on(model)[0]
