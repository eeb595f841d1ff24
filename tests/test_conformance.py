"""Framework x kind of output x kind of input x file form: we see the differences that exist.

Each pair is two small linear models with a head. The second has other weights, so that natively
some seeds differ and others do not. test_conformance_tables.py does the same for estimators.
"""

import re
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from scipy.special import expit, softmax

import deepxplore as dx
from helpers import keras

pytestmark = pytest.mark.slow
COUNT, SIZE, TOLERANCE = 40, 16, 0.6
RNG = np.random.default_rng(0)
KERNELS = [kernel := 3 * RNG.normal(size=(SIZE, 5)), kernel + RNG.normal(size=(SIZE, 5))]
PIXELS = RNG.integers(0, 256, (COUNT, 4, 4, 1), np.uint8)
ROWS = (PIXELS.reshape(COUNT, SIZE) / 127.5 - 1).astype("float32")


def top(values):
    return values[0].argmax(axis=1)


# For each kind: what a model returns for z, its answer from that, and what a user would say.
HEADS = {
    "softmax": (lambda z: [softmax(z, axis=1)], top, None),
    "logits": (lambda z: [z], top, "logits"),
    "sigmoid": (lambda z: [expit(z[:, :1])], lambda v: v[0] > 0.5, None),
    "one logit": (lambda z: [z[:, :1]], lambda v: v[0] > 0, "logits"),
    "multilabel": (lambda z: [expit(z)], lambda v: v[0] > 0.5, None),
    "label": (lambda z: [z.argmax(axis=1)], lambda v: v[0], None),
    "label and scores": (lambda z: [z.argmax(axis=1), softmax(z, axis=1)], lambda v: v[0], None),
    "top two": (lambda z: [np.argsort(-z, axis=1)[:, :2]], lambda v: v[0], None),
    "values": (lambda z: [z[:, :2] / 5], None, "regression"),
}
IN_TORCH = {
    "softmax": lambda z: z.softmax(1),
    "logits": lambda z: z,
    "sigmoid": lambda z: z[:, :1].sigmoid(),
    "one logit": lambda z: z[:, :1],
    "multilabel": lambda z: z.sigmoid(),
    "label": lambda z: z.argmax(1),
    "label and scores": lambda z: (z.argmax(1), z.softmax(1)),
    "top two": lambda z: z.topk(2).indices,
    "values": lambda z: z[:, :2] / 5,
}
IN_KERAS = {
    "softmax": lambda z: keras.layers.Softmax()(z),
    "logits": lambda z: z,
    "sigmoid": lambda z: keras.ops.sigmoid(z[:, :1]),
    "label and scores": lambda z: [keras.ops.argmax(z, axis=1), keras.layers.Softmax()(z)],
    "top two": lambda z: keras.ops.top_k(z, 2)[1],
    "values": lambda z: z[:, :2] / 5,
}


class Net(torch.nn.Module):
    def __init__(self, kernel, head):
        super().__init__()
        self.linear, self.head = torch.nn.Linear(SIZE, 5, bias=False), IN_TORCH[head]
        self.linear.weight.data = torch.tensor(kernel.T, dtype=torch.float32)

    def forward(self, x):
        return self.head(self.linear(x.flatten(1)))


def listed(result):
    return [np.asarray(one) for one in (result if isinstance(result, list | tuple) else [result])]


def function(kernel, head, name, x):
    def model(batch):
        return tuple(HEADS[head][0](batch.reshape(len(batch), -1) @ kernel))

    return model, listed(model(x))


def module(kernel, head, name, x):
    net = Net(kernel, head).eval().requires_grad_(False)
    return net, listed(net(torch.tensor(x)))


def exported(kernel, head, name, x):
    net, shapes = Net(kernel, head).eval(), ({0: torch.export.Dim("n")},)
    torch.export.save(
        torch.export.export(net, (torch.tensor(x),), dynamic_shapes=shapes), f"{name}.pt2"
    )
    return f"{name}.pt2", module(kernel, head, name, x)[1]


def onnx_file(kernel, head, name, x):
    names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    torch.onnx.export(
        Net(kernel, head).eval(), torch.tensor(x), f"{name}.onnx", dynamo=False, **names
    )
    return f"{name}.onnx", onnxruntime.InferenceSession(f"{name}.onnx").run(None, {"x": x})


def keras_model(kernel, head, name, x):
    inputs, dense = keras.Input(x.shape[1:]), keras.layers.Dense(5, use_bias=False)
    model = keras.Model(inputs, IN_KERAS[head](dense(keras.layers.Flatten()(inputs))))
    dense.set_weights([kernel])
    return model, listed(model(x))


def keras_file(kernel, head, name, x):
    model, results = keras_model(kernel, head, name, x)
    model.save(f"{name}.keras")
    return f"{name}.keras", results


def tflite_file(kernel, head, name, x):
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_keras_model(keras_model(kernel, head, name, x)[0])
    Path(f"{name}.tflite").write_bytes(converter.convert())
    runner = Interpreter(f"{name}.tflite").get_signature_runner()
    results = runner(**dict.fromkeys(runner.get_input_details(), x))
    return f"{name}.tflite", [results[key] for key in sorted(results)]


def seeds_as(form):
    if form == "npy":
        np.save("x.npy", ROWS)
    elif form == "csv":
        pandas.DataFrame(ROWS).add_prefix("v").to_csv("x.csv", index=False)
    elif form == "png":
        Path("x.png").mkdir()
        for number, pixels in enumerate(PIXELS):
            Image.fromarray(pixels[..., 0]).save(f"x.png/{number:02d}.png")
    return ROWS if form == "array" else f"x.{form}"


CASES = [
    *product([function, module, onnx_file], HEADS, ["array", "npy", "csv", "png"]),
    *product([exported], ["softmax", "label and scores", "top two"], ["npy"]),
    *product([keras_model, keras_file], IN_KERAS, ["png"]),
    *product([tflite_file], ["softmax", "top two"], ["npy"]),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("make", "head", "form"), CASES)
def test_the_seeds_that_we_say_differ_are_those_that_do(make, head, form):
    x = ROWS.reshape(PIXELS.shape) if form == "png" else ROWS
    (old, theirs), (new, ours) = (make(KERNELS[at], head, f"m{at}", x) for at in (0, 1))
    _, answer, output = HEADS[head]
    differ = answer(theirs) != answer(ours) if answer else abs(theirs[0] - ours[0]) > TOLERANCE
    expected = np.flatnonzero(differ.reshape(COUNT, -1).any(axis=1)).tolist()
    assert 0 < len(expected) < COUNT
    options = {
        "method": dx.Random(iterations=1),
        "shrink": False,
        "criterion": None,
        "report": False,
    }
    options |= {"preprocess": "tf"} if form == "png" else {}
    options |= {"tolerance": TOLERANCE} if head == "values" else {}
    seeds = seeds_as(form)
    try:
        run = dx.explore([old, new], seeds, **options)
    except dx.InputError as error:
        assert output and "--output" in str(error)
        run = dx.explore([old, new], seeds, output=output, **options)
    names = [str(line["seed"]).removesuffix(".png") for line in run.rows("already_disagreed")]
    assert sorted(map(int, names)) == expected


@pytest.mark.parametrize(
    "name", [*filter(re.compile("U?INT|BOOL|STRING").match, TensorProto.DataType.keys())]
)
def test_an_onnx_output_of_any_type_beside_equal_scores_stops_the_pass(name):
    kind = TensorProto.DataType.Value(name)
    for path, sign in (("a.onnx", "Greater"), ("b.onnx", "Less")):
        nodes = [
            helper.make_node("Softmax", ["x"], ["p"]),
            helper.make_node(sign, ["x", "zero"], ["side"]),
            helper.make_node("Cast", ["side"], ["number"], to=TensorProto.INT32),
            helper.make_node("Cast", ["number"], ["extra"], to=kind),
        ]
        ends = [("x", 1), ("p", 1), ("extra", kind)]
        x, *outputs = (helper.make_tensor_value_info(*end, ["n", SIZE]) for end in ends)
        graph = helper.make_graph(
            nodes, "g", [x], outputs, [numpy_helper.from_array(ROWS[0, 0] * 0, "zero")]
        )
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10),
            path,
        )
    options = {"max_seeds": 4, "report": False}
    try:
        assert not dx.explore(["a.onnx", "b.onnx"], ROWS, **options).all_clear
        assert not dx.check("a.onnx", "b.onnx", ROWS, **options)
        assert dx.explore(["a.onnx", "a.onnx"], ROWS, **options).all_clear
    except dx.InputError:
        assert name.lstrip("U") in ("INT2", "INT4"), (
            "only types of under a byte, which NumPy lacks, may be refused"
        )
