import struct
from pathlib import Path

import numpy as np
import onnx.parser

from deepxplore.toolkit import keras

ROOT = Path(__file__).parents[1]


def linear(kernel, bias, activation=None, shape=None, name=None):
    """A one-layer model whose outputs can be worked out by hand."""
    kernel = np.array(kernel, "float32")
    layers = [keras.Input(shape or kernel.shape[:1]), keras.layers.Flatten()]
    model = keras.Sequential([*layers, keras.layers.Dense(kernel.shape[1], activation)], name=name)
    model.set_weights([kernel, np.array(bias, "float32")])
    return model


def brightness_judge(level, shape=(8, 8, 1), name=None):
    """Says class 1 when the mean raw pixel exceeds `level`."""
    size = int(np.prod(shape))
    kernel = np.tile([0, 0.1 / size], (size, 1))
    return linear(kernel, [0, -0.1 * level], "softmax", shape, name)


def ramps(count=4, shape=(8, 8, 1)):
    """Images with a mean of exactly 100, half at 70 and half at 130."""
    size = int(np.prod(shape))
    rng = np.random.default_rng(0)
    rows = [rng.permutation(np.repeat([70, 130], size // 2)) for _ in range(count)]
    return np.reshape(rows, (count, *shape)).astype("uint8")


def idx_bytes(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


def assert_refused(result, *words):
    """Exit status 2, and one message that holds these words."""
    assert result.status == 2, result.out + result.err
    message = result.err[result.err.index("error: ") :]
    assert len(message.strip().splitlines()) == 1
    for word in words:
        assert str(word) in message


def write_judges():
    """Two brightness judges as ONNX files, with which a process starts without TensorFlow."""
    for name, level in (("a.onnx", 125.5), ("b.onnx", 175)):
        text = """<ir_version: 8, opset_import: ["": 13]>
        judge (float[n, 8, 8, 1] pixels) => (float[n, 2] logits)
        <float[2] which = {0, 1}, float[2] level = {LEVEL, 0}> {
            row = Flatten(pixels)
            mean = ReduceMean<axes = [1]>(row)
            placed = Mul(mean, which)
            logits = Add(placed, level)
        }"""
        onnx.save(onnx.parser.parse_model(text.replace("LEVEL", str(level))), name)
    return ["a.onnx", "b.onnx", "--preprocess", "none", "--output", "logits"]


def shipped(model, inputs):
    """The pickled recipe that a worker gets, which takes a device and builds the model."""
    import cloudpickle

    from deepxplore.models.built import recipe
    from deepxplore.resolve.standalone import _space_of

    model.scores(inputs)
    return cloudpickle.dumps(recipe(model, _space_of(inputs), inputs))


def listed_seeds(run):
    from samples import kills  # Child processes import this module without scripts/ on their path.

    return kills.listed_seeds(run)


def notes_on(model):
    """What running the model has shown its adapter, which a run lists in its notes."""
    return [note for _, runner in model.loaded.runners for note in runner.adapter.notes]
