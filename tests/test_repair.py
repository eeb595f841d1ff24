"""`repair`, with every file that it writes run again in its native runtime."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import deepxplore as dx
from deepxplore.repairing import files, workshop
from helpers import assert_refused

pytestmark = pytest.mark.slow

SEEDS, UNSEEN = np.random.default_rng(0).normal(size=(2, 400, 12)).astype("float32")
WORDS = ("repair", "source.onnx", "copy.onnx", "--seeds", "seeds.npy", "--output", "logits", "--to")


def repair(seeds=SEEDS, to="new.onnx", output="logits", **options):
    return dx.repair("source.onnx", "copy.onnx", seeds, to, output=output, **options)


def weights(flaw, outputs=3):
    """Of five dense layers. The flaw leaves the function as it is, but not its int8 copy."""
    rng, widths = np.random.default_rng(1), [12, 16, 16, 160, 160, outputs]
    kernels = [rng.normal(size=shape) * np.sqrt(2 / shape[0]) for shape in pairwise(widths)]
    biases = [np.zeros(width) for width in widths[1:]]
    if flaw == "weights":  # A unit that never fires takes the whole range of the layer's weights.
        kernels[1][:, 0] = -100
    if flaw == "activations":
        kernels[0][:, 0] *= 300
        kernels[1][0] /= 300
    values = SEEDS
    for kernel in kernels[:-1]:
        values = np.maximum(values @ kernel, 0)
    biases[-1] = -(values @ kernels[-1]).mean(axis=0)  # So that every class occurs.
    return [
        (k.astype("float32"), b.astype("float32")) for k, b in zip(kernels, biases, strict=True)
    ]


def network(layers, *, rows="n", named=True, two_inputs=False, opset=17):
    sizes, value = {"left": 4, "right": 8} if two_inputs else {"x": 12}, "x"
    nodes, constants = (
        [helper.make_node("Concat", [*sizes], ["x"], axis=1)] if two_inputs else [],
        [],
    )
    for at, (kernel, bias) in enumerate(layers):
        constants += [numpy_helper.from_array(kernel, f"w{at}")]
        constants += [numpy_helper.from_array(bias, f"b{at}")]
        name = f"dense{at}" if named else None
        nodes.append(helper.make_node("Gemm", [value, f"w{at}", f"b{at}"], [f"sum{at}"], name))
        value = f"sum{at}"
        if at < len(layers) - 1:
            name = f"relu{at}" if named else None
            nodes.append(helper.make_node("Relu", [value], [value := f"hidden{at}"], name))
    inputs = [helper.make_tensor_value_info(name, 1, [rows, sizes[name]]) for name in sizes]
    output = helper.make_tensor_value_info(value, 1, [rows, len(bias)])
    graph = helper.make_graph(nodes, "network", inputs, [output], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def feeds(inputs, rows=4, two_inputs=False):
    batches = inputs.reshape(-1, rows, 12)
    return [{"left": x[:, :4], "right": x[:, 4:]} if two_inputs else {"x": x} for x in batches]


def quantise(model, inputs=SEEDS, two_inputs=False, **settings):
    class Reader:
        left = iter(feeds(inputs, two_inputs=two_inputs))

        def get_next(self):
            return next(self.left, None)

    onnx.save(model, "quantised.onnx")
    quantization.quantize_static("quantised.onnx", "copy.onnx", Reader(), **settings)
    Path("quantised.onnx").unlink()


def prepare(flaw, outputs=3, **options):
    onnx.save(model := network(weights(flaw, outputs), **options), "source.onnx")
    quantise(model, two_inputs=options.get("two_inputs", False))
    np.save("seeds.npy", SEEDS)


def native(path, **options):
    session = onnxruntime.InferenceSession(path)
    return np.concatenate([session.run(None, feed)[0] for feed in feeds(UNSEEN, **options)])


def agreement(path, **options):
    source, copy = (native(model, **options).argmax(axis=1) for model in ("source.onnx", path))
    return np.mean(source == copy)


def assert_settings_make(path, settings):
    """In another process, which hashes strings and numbers Keras's layers in its own way."""
    written = Path(path).read_bytes()
    Path(path).unlink()
    subprocess.run([sys.executable, "-c", settings], check=True, capture_output=True)
    assert Path(path).read_bytes() == written


def test_per_channel_weights_mend_a_static_copy(cli):
    prepare("weights")
    given = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    result = cli(*WORDS, "new.onnx", "--json", "--min-agreement", 0.9)
    data = json.loads(result.out)
    assert (result.status, data["outcome"], data["seeds"]) == (0, "repaired", 200)
    assert agreement("copy.onnx") < 0.8 and agreement("new.onnx") >= 0.9
    for key, path in (("before", "copy.onnx"), ("after", "new.onnx")):
        assert data[key]["agreement"] == pytest.approx(agreement(path), abs=0.1)
        assert data[key]["bytes"] == Path(path).stat().st_size and data[key]["latency_ms"] > 0
    assert "per_channel=True" in data["settings"] and not data["in_float"]
    assert all(path.read_bytes() == content for path, content in given.items())
    added = {path.name for path in Path().iterdir() if path.is_file() and path not in given}
    assert added == {"new.onnx", "new.calibration.npz"}
    assert_settings_make("new.onnx", data["settings"])


@pytest.mark.parametrize(
    ("options", "culprits"),
    [
        ({}, {"dense0", "dense1"}),
        ({"named": False, "rows": 4, "opset": 11}, {"sum0", "sum1"}),
    ],
)
def test_only_the_layers_that_move_the_output_stay_in_float(options, culprits):
    prepare("activations", **options)
    result = repair()
    assert result and agreement("copy.onnx") < 0.8 and agreement("new.onnx") >= 0.95
    assert {*result.in_float[:2]} == culprits and len(result.in_float) <= 3
    assert result.after.bytes < 1.3 * result.before.bytes
    assert_settings_make("new.onnx", result.settings)


def test_it_measures_on_seeds_that_it_did_not_tune_on(monkeypatch):
    prepare("weights")
    seen, opened = {}, workshop.Workshop.open

    def watched(self, path):
        model = opened(self, path)
        scores, rows = model.scores, seen.setdefault(len(seen), set())
        model.scores = lambda x, **kw: rows.update(map(bytes, np.float32(x))) or scores(x, **kw)
        return model

    monkeypatch.setattr(workshop.Workshop, "open", watched)
    assert repair(np.concatenate([SEEDS, SEEDS]), min_agreement=0.9)
    *tuned, measured = seen.values()
    calibrated = {bytes(row) for row in np.load("new.calibration.npz")["x"][:, 0]}
    assert len(measured) == 200 and calibrated < set().union(*tuned)
    assert not measured & set().union(*tuned)


@pytest.mark.parametrize(("outputs", "kind"), [(1, "regression"), (24, "embedding")])
def test_values_keep_their_signal(outputs, kind):
    prepare("weights", outputs)
    result = repair(output=kind)
    source, copy, new = map(native, ("source.onnx", "copy.onnx", "new.onnx"))
    assert result and result.before.signal_lost > 0.05 >= result.after.signal_lost
    assert np.linalg.norm(new - source) < 0.05 * np.linalg.norm(source)
    assert np.linalg.norm(copy - source) > 0.2 * np.linalg.norm(source)
    assert "Signal lost" in str(result)


def test_several_inputs_and_weights_in_another_file():
    prepare("weights", two_inputs=True)
    onnx.save(onnx.load("source.onnx"), "source.onnx", save_as_external_data=True, location="data")
    seeds = {"left": SEEDS[:, :4], "right": SEEDS[:, 4:]}
    Path("elsewhere").mkdir()
    result = repair(seeds, "elsewhere/new.onnx", min_agreement=0.9)
    assert result and agreement("elsewhere/new.onnx", two_inputs=True) >= 0.9
    assert result.unrounded.bytes > Path("data").stat().st_size


def test_a_dynamic_copy_stays_dynamic():
    prepare("activations")
    quantization.quantize_dynamic("source.onnx", "copy.onnx")
    result = repair()
    assert result and agreement("copy.onnx") < 0.9 and agreement("new.onnx") >= 0.95
    assert "DynamicQuantizeLinear" in {node.op_type for node in onnx.load("new.onnx").graph.node}
    assert result.calibration is None and not Path("new.calibration.npz").exists()
    assert_settings_make("new.onnx", result.settings)


def test_a_float16_copy_keeps_in_float32_what_it_cannot_hold():
    layers = weights(None)
    (first, bias), (second, _) = layers[:2]  # A large offset, which the next layer takes away.
    layers[:2] = (first, bias + 2000), (second, -2000 * second.sum(axis=0))
    onnx.save(network(layers), "source.onnx")
    onnx.save(convert_float_to_float16(network(layers), keep_io_types=True), "copy.onnx")
    result = repair()
    assert result, str(result)
    assert agreement("copy.onnx") < 0.9 and agreement("new.onnx") >= 0.95
    assert "dense1" in result.in_float and "dense3" not in result.in_float
    assert_settings_make("new.onnx", result.settings)


def test_a_narrow_calibration_is_mended_in_the_copys_format():
    prepare(None)
    settings = {"quant_format": quantization.QuantFormat.QOperator}
    settings["activation_type"] = settings["weight_type"] = quantization.QuantType.QUInt8
    quantise(onnx.load("source.onnx"), SEEDS / 10, **settings)
    assert dx.check("source.onnx", "copy.onnx", SEEDS, report=False).verdict == "broken"
    result = repair(min_agreement=0.9)
    assert result and agreement("new.onnx") >= 0.9 and "too narrow" in result.notes[0]
    assert "QGemm" in {node.op_type for node in onnx.load("new.onnx").graph.node}


def test_a_fault_that_is_not_rounding_is_named_and_nothing_is_written(cli):
    prepare(None)
    layers = weights(None)
    layers[1] = (layers[1][0].T.copy(), layers[1][1])
    quantise(network(layers))
    result = cli(*WORDS, "new.onnx")
    assert result.status == 1 and result.out.startswith("Broken") and "dense1" in result.out
    assert not [*Path().glob("*new*")]


def test_a_copy_that_is_good_enough_is_kept_in_one_file(cli):
    prepare(None)
    onnx.save(onnx.load("copy.onnx"), "copy.onnx", save_as_external_data=True, location="data")
    expected = native("copy.onnx")
    result = cli(*WORDS, "new.onnx", "--min-agreement", 0.8)
    Path("data").unlink()
    assert result.status == 0 and result.out.startswith("Unchanged")
    assert np.array_equal(native("new.onnx"), expected)


def test_falling_short_fails_and_keeps_the_best(cli):
    prepare("weights", 1)
    result = cli(*WORDS, "new.onnx", "--output", "regression", "--min-agreement", 0.999999)
    assert result.status == 1 and result.out.startswith("Short")
    source, new = native("source.onnx"), native("new.onnx")
    assert 1e-6 < np.linalg.norm(new - source) / np.linalg.norm(source) < 0.05


def test_seeds_that_cannot_tell_do_not_pass():
    prepare("weights")
    result = repair(SEEDS[:32], min_agreement=0.99)
    assert not result and result.outcome == "unproven" and "takes about 3" in result.cause


def test_bad_requests_are_refused(cli):
    prepare("weights")
    Path("link.onnx").symlink_to("source.onnx")
    Path("dangling.onnx").symlink_to("nowhere.onnx")
    for taken in ("source.onnx", "copy.onnx", "link.onnx", "dangling.onnx"):
        assert_refused(cli(*WORDS, taken), taken, "overwrites nothing")
    Path("other.calibration.npz").touch()
    assert_refused(cli(*WORDS, "other.onnx"), "other.calibration.npz exists")
    assert_refused(cli(*WORDS, "new.tflite"), "ends in .onnx")
    assert_refused(cli(*WORDS, "missing/new.onnx"), "folder that exists")
    assert_refused(cli(*WORDS, "new.onnx", "--min-agreement", 95), "must be a fraction")
    with pytest.raises(dx.InputError, match=r"Only 20 different seeds.*at least 32"):
        repair(np.tile(SEEDS[:20], (5, 1)))
    with pytest.raises(dx.InputError, match="float32 model first"):
        dx.repair("copy.onnx", "source.onnx", SEEDS, "new.onnx")
    with pytest.raises(dx.InputError, match=r"torch\.onnx\.export"):
        dx.repair(lambda x: x[:, :3], "copy.onnx", SEEDS, "new.onnx")
    with pytest.raises(dx.InputError, match=r"an \.onnx or \.tflite file"):
        dx.repair("source.onnx", lambda x: x[:, :3], SEEDS, "new.onnx")
    assert not [*Path().glob("*new*")]


def test_a_failed_write_leaves_no_file():
    with pytest.raises(dx.InputError, match="cannot be written"):
        files.write_all({Path("new.onnx"): b"model", Path("missing/new.npz"): b"seeds"})
    assert not [*Path().glob("*new*")]


def keras_network(flaw, two_inputs=False):
    import keras

    inputs = [keras.Input((12,), name="x")]
    if two_inputs:
        inputs = [keras.Input((8,), name="right"), keras.Input((4,), name="left")]
    values, layers = keras.ops.concatenate(inputs[::-1], axis=1), weights(flaw)
    for at, (kernel, bias) in enumerate(layers):
        layer = keras.layers.Dense(len(bias), "relu" if at < 4 else None, name=f"dense{at}")
        values = layer(values)
        layer.set_weights([kernel, bias])
    return keras.Model(inputs if two_inputs else inputs[0], values, name="network")


def to_tflite(converter, batches):
    import tensorflow as tf

    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: iter(batches)
    Path("copy.tflite").write_bytes(converter.convert())


def tflite_agreement(path, expected, two_inputs=False):
    from ai_edge_litert.interpreter import Interpreter

    run, answers = Interpreter(path).get_signature_runner(), []
    for feed in feeds(UNSEEN, 1, two_inputs):
        for name, details in run.get_input_details().items():
            if details["dtype"] == np.int8:
                scale, zero = details["quantization"]
                feed[name] = np.clip(np.rint(feed[name] / scale) + zero, -128, 127).astype("int8")
        answers += [scores.argmax() for scores in run(**feed).values()]
    return np.mean(answers == np.argmax(expected, axis=1))


def test_a_keras_model_gets_layers_left_in_float():
    import tensorflow as tf

    (model := keras_network("activations")).save("source.keras")
    to_tflite(tf.lite.TFLiteConverter.from_keras_model(model), feeds(SEEDS, 1))
    result = dx.repair("source.keras", "copy.tflite", SEEDS, "new.tflite", output="logits")
    before, after = (tflite_agreement(f"{name}.tflite", model(UNSEEN)) for name in ("copy", "new"))
    assert result and before < 0.8 and after >= 0.95
    assert result.in_float and not any("dense3" in layer for layer in result.in_float)
    assert_settings_make("new.tflite", result.settings)


def test_a_saved_model_with_two_inputs_keeps_its_integer_interface():
    import tensorflow as tf

    (model := keras_network(None, two_inputs=True)).export("source")
    converter = tf.lite.TFLiteConverter.from_saved_model("source")
    converter.inference_input_type = converter.inference_output_type = tf.int8
    to_tflite(converter, feeds(SEEDS / 4, 1, two_inputs=True))
    seeds = {"left": SEEDS[:, :4], "right": SEEDS[:, 4:]}
    result = dx.repair(
        "source", "copy.tflite", seeds, "new.tflite", output="logits", min_agreement=0.9
    )
    expected = model([UNSEEN[:, 4:], UNSEEN[:, :4]])
    assert result, str(result)
    assert tflite_agreement("copy.tflite", expected, True) < 0.8
    assert tflite_agreement("new.tflite", expected, True) >= 0.9
    assert "inference_input_type = tf.int8" in result.settings
