"""Wherever a file keeps reduced weights, a sound copy is `rounding`, and a faulty one `broken`."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import deepxplore as dx
from deepxplore.models.adapters.inspection import jitter, jitter_packed
from samples import convert

pytestmark = pytest.mark.slow
node, FLOAT = helper.make_node, TensorProto.FLOAT
_random = np.random.default_rng(0)
SEEDS = _random.normal(size=(24, 32)).astype("float32")
FIRST, SECOND = (_random.normal(0, 0.2, s).astype("float32") for s in ((32, 64), (64, 4)))


def check(source, copy, seeds=SEEDS):
    return dx.check(source, copy, seeds, output="logits", min_agreement=0, report=False)


def tensors(**arrays):
    return [numpy_helper.from_array(np.asarray(values), name) for name, values in arrays.items()]


def codes(weights, top, dtype):
    step = np.abs(weights).max() / np.float32(top)
    scaled = weights / step
    return (scaled if "float" in np.dtype(dtype).name else scaled.round()).astype(dtype), step


def nibbles(values):
    values = values.astype(np.uint8) & 15
    return values[..., ::2] | values[..., 1::2] << 4


MATMUL = node("MatMul", ["x", "w"], ["h"], "first")
DEQUANTISE = node("DequantizeLinear", ["q", "s"], ["w"])


def dequantised(top, dtype):
    def build(weights):
        q, s = codes(weights, top, dtype)
        return [DEQUANTISE, MATMUL], tensors(q=q, s=s)

    return build


def cast_from(dtype):
    cast = node("Cast", ["q"], ["w"], to=FLOAT)
    return lambda weights: ([cast, MATMUL], tensors(q=weights.astype(dtype)))


def unsigned(weights):
    q, s = codes(weights, 7, np.int8)
    stored = tensors(q=(q + 8).astype(ml_dtypes.uint4), s=s, z=np.array(8, ml_dtypes.uint4))
    return [node("DequantizeLinear", ["q", "s", "z"], ["w"]), MATMUL], stored


def cast_and_scaled(weights):
    q, s = codes(weights, 127, np.int8)
    nodes = [node("Cast", ["q"], ["c"], to=FLOAT), node("Mul", ["c", "s"], ["w"]), MATMUL]
    return nodes, tensors(q=q, s=s)


def rounded_at_load(weights):
    stored = tensors(f=weights, s=codes(weights, 127, np.int8)[1], z=np.int8(0))
    return [node("QuantizeLinear", ["f", "s", "z"], ["q"]), DEQUANTISE, MATMUL], stored


def packed(weights):
    q, s = codes(weights.T, 7, np.int8)
    sizes = {"K": 32, "N": 64, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    stored = tensors(q=nibbles(q + 8)[:, None], s=np.full(64, s))
    return [node("MatMulNBits", ["x", "q", "s"], ["h"], "first", **sizes)], stored


def gathered(weights):
    q, s = codes(weights, 7, np.int8)
    stored = tensors(q=nibbles(q + 8), i=np.arange(32), s=np.full((32, 1), s))
    sizes = {"bits": 4, "block_size": 64, "domain": "com.microsoft"}
    return [node("GatherBlockQuantized", ["q", "i", "s"], ["w"], **sizes), MATMUL], stored


def in_constants(weights):
    nodes, stored = dequantised(127, np.int8)(weights)
    return [*(node("Constant", [], [t.name], value=t) for t in stored), *nodes], []


def in_branches(weights):
    nodes, stored = dequantised(127, np.int8)(weights)
    nodes = [nodes[0], node("MatMul", ["x", "w"], ["inner"])]
    body = helper.make_graph(nodes, "body", [], [value("inner", 64)], stored)
    return [node("If", ["c"], ["h"], "first", then_branch=body, else_branch=body)], tensors(c=True)


def in_function(weights):
    return [node("First", ["x"], ["h"], domain="local")], [], in_constants(weights)[0]


def value(name, width):
    return helper.make_tensor_value_info(name, FLOAT, ["n", width])


def write_onnx(name, nodes, stored, function=None, **saving):
    nodes = [*nodes, node("Relu", ["h"], ["r"]), node("MatMul", ["r", "v"], ["y"], "second")]
    graph = helper.make_graph(nodes, "g", [value("x", 32)], [value("y", 4)], stored)
    graph.initializer.extend(tensors(v=SECOND))
    versions = [helper.make_opsetid(*x) for x in (("", 21), ("com.microsoft", 1), ("local", 1))]
    model = helper.make_model(graph, opset_imports=versions, ir_version=10)
    if function:
        model.functions.append(
            helper.make_function("local", "First", ["x"], ["h"], function, versions[:1])
        )
    onnx.save(model, name, **saving)
    return name


FORMS = {
    "int8": (dequantised(127, np.int8), "int8"),
    "int4": (dequantised(7, ml_dtypes.int4), "int8"),
    "uint4": (unsigned, "int8"),
    "float8": (dequantised(400, ml_dtypes.float8_e4m3fn), "int8"),
    "cast float8": (cast_from(ml_dtypes.float8_e4m3fn), "int8"),
    "cast float16": (cast_from(np.float16), "float16"),
    "cast bfloat16": (cast_from(ml_dtypes.bfloat16), "bfloat16"),
    **{form.__name__: (form, "int8") for form in (cast_and_scaled, rounded_at_load, packed)},
    **{
        form.__name__: (form, "int8") for form in (gathered, in_constants, in_branches, in_function)
    },
}


@pytest.fixture
def source():
    return write_onnx("source.onnx", [MATMUL], tensors(w=FIRST))


@pytest.mark.parametrize("form", FORMS)
def test_onnx_weights(source, form):
    build, precision = FORMS[form]
    sound = check(source, write_onnx("sound.onnx", *build(FIRST)))
    assert (sound.verdict, sound.precision, sound.dynamic) == ("rounding", precision, False)
    first = next(layer for layer in sound.layers if layer.name == "first")
    # The twin's moves are as large as the rounding was: neither missing, nor of whole bytes.
    assert 0.6 < first.allowed / first.error < 1.8
    faulty = check(source, write_onnx("faulty.onnx", *build(FIRST * 1.7)))
    assert (faulty.verdict, faulty.layer) == ("broken", "first")


def test_onnx_weights_in_another_file(source):
    saving = {"save_as_external_data": True, "location": "weights", "size_threshold": 64}
    copy = write_onnx("copy.onnx", *FORMS["int4"][0](FIRST), **saving)
    assert Path("weights").stat().st_size > FIRST.size / 2
    assert check(source, copy).verdict == "rounding"


def test_an_integer_mask_is_no_reduced_weight(source):
    stored = tensors(f=FIRST, m=np.ones(FIRST.shape, np.uint8))
    nodes = [node("Cast", ["m"], ["c"], to=FLOAT), node("Mul", ["c", "f"], ["w"]), MATMUL]
    result = check(source, write_onnx("masked.onnx", nodes, stored))
    assert (result.verdict, result.precision) == ("same", "float32")


def test_a_scale_that_the_graph_computes_is_dynamic(source):
    nodes = [
        node("Abs", ["x"], ["size"]),
        node("ReduceMax", ["size"], ["top"], keepdims=0),
        node("Div", ["top", "levels"], ["s"]),
        node("QuantizeLinear", ["x", "s", "z"], ["q"]),
        node("DequantizeLinear", ["q", "s", "z"], ["rounded"]),
        node("MatMul", ["rounded", "w"], ["h"]),
    ]
    stored = tensors(w=FIRST, levels=np.float32(127), z=np.int8(0))
    result = check(source, write_onnx("dynamic.onnx", nodes, stored))
    assert (result.verdict, result.dynamic) == ("rounding", True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_floats_move_to_their_neighbours(dtype):
    weights = np.repeat(np.array([0, 1, -1, ml_dtypes.finfo(dtype).max], dtype), 200)
    moved = jitter(weights, np.random.default_rng(0)).astype(np.float64).reshape(4, -1)
    step = float(ml_dtypes.finfo(dtype).eps)
    assert {*moved[0]} == {0}
    assert {*moved[1]} == {*-moved[2]} == {1 - step / 2, 1, 1 + step}
    assert moved[3].max() == float(weights[-1])


def test_packed_integers_move_by_one_and_never_wrap():
    rng, stored = np.random.default_rng(0), np.full(400, 0x7F, np.uint8)
    signed, plain = (jitter_packed(stored, 4, rng, signed=flag) for flag in (True, False))
    assert ({*signed >> 4}, {*signed & 15}) == ({6, 7}, {14, 15, 0})
    assert ({*plain >> 4}, {*plain & 15}) == ({6, 7, 8}, {14, 15})


def dense(factor=1.0):
    import keras

    layers = [keras.layers.Dense(64, "relu", name="first"), keras.layers.Dense(4, name="second")]
    model = keras.Sequential([keras.Input((32,)), *layers])
    model.set_weights([FIRST * factor, np.zeros(64), SECOND, np.zeros(4)])
    return model


@pytest.mark.parametrize("mode", ["int8", "int4", "float8"])
def test_keras_quantize(mode):
    sound, faulty = dense(), dense(1.7)
    sound.quantize(mode)
    faulty.quantize(mode)
    before = sound.get_weights()
    result = check(dense(), sound)
    assert (result.verdict, result.precision) == ("rounding", "int8")
    assert result.dynamic == (mode == "int8")
    assert all(map(np.array_equal, before, sound.get_weights()))
    result = check(dense(), faulty)
    assert (result.verdict, result.layer) == ("broken", "first")


def linear(factor=1.0):
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(32, 64, bias=False), nn.ReLU(), nn.Linear(64, 4, bias=False))
    weights = {"0.weight": FIRST.T * factor, "2.weight": SECOND.T}
    model.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return model.eval()


def quantised_module(kind, model):
    import torch
    from torch.ao import quantization

    if kind == "dynamic":
        return quantization.quantize_dynamic(model)
    if kind == "static":
        model = torch.nn.Sequential(quantization.QuantStub(), *model, quantization.DeQuantStub())
        model.qconfig = quantization.get_default_qconfig()
        observed = quantization.prepare(model.eval())
        observed(torch.from_numpy(SEEDS))
        return quantization.convert(observed)
    if kind == "traced":
        from torch.ao.quantization import quantize_fx

        settings, examples = quantization.get_default_qconfig_mapping(), torch.from_numpy(SEEDS)
        observed = quantize_fx.prepare_fx(torch.nn.Sequential(model).eval(), settings, (examples,))
        observed(examples)
        return quantize_fx.convert_fx(observed)
    torchao = pytest.importorskip("torchao.quantization")
    torchao.quantize_(model, getattr(torchao, f"{kind}Config")())
    return model


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind",
    [
        "dynamic",
        "static",
        "traced",
        "Int8WeightOnly",
        "Float8WeightOnly",
        "Int8DynamicActivationInt8Weight",
    ],
)
def test_pytorch_weights(kind):
    result = check(linear(), quantised_module(kind, linear()))
    assert (result.verdict, result.precision) == ("rounding", "int8")
    assert result.dynamic == ("dynamic" in kind.lower())
    result = check(linear(), quantised_module(kind, linear(1.7)))
    # Tracing fuses the layer with its ReLU, so only that has a tensor.
    assert (result.verdict, result.layer) == ("broken", "1" if kind == "traced" else "0")


def with_four_bits(path):
    """Rounds the int8 weights of a file to int4."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for tensor in model.subgraphs[0].tensors:
        buffer = model.buffers[tensor.buffer]
        if tensor.type == schema.TensorType.INT8:
            buffer.data = nibbles(np.round(buffer.data.view(np.int8) * (7 / 127)).astype(np.int8))
            tensor.type = schema.TensorType.INT4
            tensor.quantization.scale = tensor.quantization.scale * np.float32(127 / 7)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


@pytest.mark.parametrize("kind", ["dynamic", "int4", "float16", "16x8"])
def test_tflite_weights(kind):
    path = convert.to_tflite(dense(), Path("copy.tflite"), kind.replace("int4", "dynamic"), SEEDS)
    if kind == "int4":
        with_four_bits(path)
    result = check(dense(), path)
    assert (result.verdict, result.dynamic) == ("rounding", kind in ("dynamic", "int4"))
    assert result.precision == ("float16" if kind == "float16" else "int8")
    first = next(layer for layer in result.layers if layer.name == "first")
    assert 0.5 < first.allowed / first.error < 2.5


def test_the_runtimes_keep_their_logs_to_themselves():
    dense().save("source.keras")
    loader = "import keras\ndef load():\n    return keras.saving.load_model('source.keras')\n"
    Path("source.py").write_text(loader)
    convert.to_tflite(dense(), Path("copy.tflite"), "dynamic", SEEDS)
    np.save("seeds.npy", SEEDS)
    words = "check source.py:load copy.tflite --seeds seeds.npy --output logits --min-agreement 0"
    fresh = {name: text for name, text in os.environ.items() if not name.startswith("TF_")}
    done = subprocess.run(
        [sys.executable, "-m", "deepxplore", *words.split()],
        env=fresh,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for word in ("oneDNN", "XNNPACK", "absl", "INFO:", "WARNING:", "Warning:", "cuda"):
        assert word not in done.stdout + done.stderr
