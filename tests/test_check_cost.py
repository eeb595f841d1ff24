"""What `check` says of rounding, on ONNX Runtime's own int8 copies with nothing planted."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from scipy.stats import binom

import deepxplore as dx
from deepxplore.questions.check.cost import weigh_cost
from deepxplore.questions.check.outputs import Compared

LAYERS = ("first", "second", "third")


def write_pair(outlier_in=None, outlier=100.0, outputs=4):
    """One huge weight, whose input is always zero, coarsens the step of its whole layer."""
    rng, nodes, weights, value = np.random.default_rng(0), [], [], "x"
    for name, width in zip(LAYERS, (16, 16, outputs), strict=True):
        matrix = rng.normal(0, 0.4, (16, width)).astype("float32")
        matrix[0] = 0
        if name == outlier_in:
            matrix[0, -1] = outlier
        if name != "third":
            matrix[:, 0] = 0
        weights.append(numpy_helper.from_array(matrix, f"{name}.weight"))
        nodes.append(helper.make_node("MatMul", [value, f"{name}.weight"], [f"{name}.out"], name))
        value = f"{name}.out"
        if name != "third":
            nodes.append(helper.make_node("Tanh", [value], [f"{name}.act"], f"{name}.tanh"))
            value = f"{name}.act"
    shapes = {"x": 16, value: outputs}
    ends = [[helper.make_tensor_value_info(name, 1, ["n", n])] for name, n in shapes.items()]
    graph = helper.make_graph(nodes, "mlp", *ends, weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), "source.onnx")
    # Signed weights saturate on some processors, which would make the figures vary.
    quantize_dynamic("source.onnx", "copy.onnx", weight_type=QuantType.QUInt8)
    return "source.onnx", "copy.onnx"


def rows(count=300):
    values = np.random.default_rng(1).normal(size=(count, 16)).astype("float32")
    values[:, 0] = 0
    return values


def native(paths, batch):
    return [onnxruntime.InferenceSession(path).run(None, {"x": batch})[0] for path in paths]


def check(pair, seeds, **options):
    return dx.check(*pair, seeds, **{"output": "logits", "report": False, **options})


def test_cheap_rounding_passes():
    source, copy = native(pair := write_pair(), rows())
    assert (source.argmax(1) == copy.argmax(1)).mean() > 0.97
    result = check(pair, rows())
    assert (result.verdict, result.passed) == ("rounding", True)
    assert "training mode" not in str(result)


@pytest.mark.parametrize("layer", LAYERS)
def test_costly_rounding_fails_and_names_the_node(layer):
    source, copy = native(pair := write_pair(layer), rows())
    agreement = (source.argmax(1) == copy.argmax(1)).mean()
    assert agreement < 0.9
    result = check(pair, rows())
    assert (result.verdict, result.passed, result.layer) == ("lossy", False, layer)
    assert result.agreement == pytest.approx(agreement, abs=0.02)
    assert result.record.rounding[0].node in {n.name for n in onnx.load(pair[1]).graph.node}
    assert "deepxplore repair" in str(result)


def test_the_line_can_be_moved():
    assert check(write_pair("second"), rows(), min_agreement=0.3).verdict == "rounding"


def test_the_headline_gives_the_accuracy_lost_and_a_log_gets_no_progress_bar(cli):
    source, copy = native(pair := write_pair("second"), rows())
    np.save("rows.npy", rows())
    np.save("labels.npy", source.argmax(1))
    words = ["--seeds", "rows.npy", "--labels", "labels.npy", "--output", "logits", "--out", "out"]
    result = cli("check", *pair, *words)
    before, after = json.loads(Path("out/check.json").read_text())["accuracy"]
    assert (result.status, before) == (1, 1)
    assert after == pytest.approx((source.argmax(1) == copy.argmax(1)).mean(), abs=0.02)
    assert f"accuracy from 100.0% to {after:.1%}" in result.out.splitlines()[0]
    assert "%|" not in result.err
    assert "found" not in result.err


@pytest.mark.parametrize(("outlier_in", "verdict"), [(None, "rounding"), ("third", "lossy")])
def test_a_regression_is_judged_by_its_signal(outlier_in, verdict):
    source, copy = native(pair := write_pair(outlier_in, 20.0, outputs=1), rows())
    result = check(pair, rows(), output="regression")
    assert result.verdict == verdict
    lost = np.sqrt(np.mean((copy - source) ** 2)) / source.std()
    assert result.record.signal_lost == pytest.approx(lost, rel=0.2)


def test_more_seeds_are_read_where_few_cannot_tell():
    pair = write_pair("second", 8.0)
    few = check(pair, rows(10))
    assert (few.verdict, few.passed) == ("rounding", False)
    assert f"It takes about {few.record.seeds_needed:,} seeds" in str(few)
    more = check(pair, rows(2000), max_seeds=10)
    assert not more.record.seeds_needed
    assert 10 < more.record.seeds < 2000


@pytest.mark.parametrize("count", [10, 29, 50, 100, 400])
def test_a_sample_rarely_passes_a_copy_at_90_or_fails_one_at_98(count):
    def too_high(changed):
        equal, unused = np.arange(count) >= changed, np.zeros(count)
        seeds = Compared(equal, *[unused] * 6, np.ones((count, 2), bool), unused)
        return weigh_cost(seeds, None, 0.95).too_high

    changed = np.arange(count + 1)
    verdicts = np.array([*map(too_high, changed)], object)
    assert binom.pmf(changed, count, 0.10)[np.equal(verdicts, False)].sum() <= 0.05
    assert binom.pmf(changed, count, 0.02)[np.equal(verdicts, True)].sum() <= 0.05
    assert verdicts[-1] is True
    assert (verdicts[0] is False) == (count >= 29)


def test_models_on_token_ids_are_compared_as_they_are():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(50, 3)).astype("float32")
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["embedded"]),
        helper.make_node("Cast", ["mask"], ["weights"], to=1),
        helper.make_node("Einsum", ["embedded", "weights"], ["y"], equation="ntd,nt->nd"),
    ]
    inputs = [helper.make_tensor_value_info(name, 7, ["n", 6]) for name in ("ids", "mask")]
    outputs = [helper.make_tensor_value_info("y", 1, ["n", 3])]
    for path, values in {"a.onnx": table, "b.onnx": table, "c.onnx": table[::-1]}.items():
        graph = helper.make_graph(
            nodes, path, inputs, outputs, [numpy_helper.from_array(values, "table")]
        )
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    seeds = {"ids": rng.integers(50, size=(32, 6)), "mask": np.ones((32, 6), "int64")}
    assert check(("a.onnx", "b.onnx"), seeds).verdict == "same"
    assert check(("a.onnx", "c.onnx"), seeds).verdict == "broken"
