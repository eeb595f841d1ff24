"""`check` on copies in which the fault, and its layer, are known."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import deepxplore as dx
from helpers import assert_refused, write_judges
from samples import convert
from samples.graph import evaluate, from_keras
from samples.zoo import faults


@pytest.fixture(scope="module")
def images(digits):
    return digits.load(range(0, 100, 3))


@pytest.fixture(scope="module")
def lenet(lenets):
    return lenets[2].network


@pytest.fixture
def copy_of(lenet, digits, images):
    examples = digits.load(range(100)).astype("float32") / 255

    def write(name, kind="float", fault=None, site=None, calibration=1.0):
        graph, path = from_keras(lenet), Path(name)
        if fault:
            values = evaluate(graph, images.astype("float32") / 255)
            peaks = {name: float(np.abs(own).max()) for name, own in values.items()}
            graph = faults.plant(graph, fault, site, peaks)
        if path.suffix == ".tflite":
            return convert.graph_to_tflite(graph, path, kind, examples * calibration)
        convert.graph_to_onnx(graph, path, (28, 28, 1))
        return convert.reduce_onnx(path, kind, examples * calibration)

    return write


def check(source, copy, seeds, **options):
    return dx.check(source, copy, seeds, **{"preprocess": "unit", "report": False, **options})


@pytest.mark.parametrize(
    ("name", "kind", "verdict", "precision"),
    [
        ("a.onnx", "float", "same", "float32"),
        ("a.onnx", "float16", "rounding", "float16"),
        ("a.tflite", "int8", "rounding", "int8"),
    ],
)
def test_sound_copies_pass_with_every_layer_compared(
    lenet, copy_of, images, name, kind, verdict, precision
):
    result = check(lenet, copy_of(name, kind), images)
    assert result
    assert (result.verdict, result.layer, result.record.precision) == (verdict, None, precision)
    weighted = {layer.name for layer in lenet.layers if layer.weights}
    assert weighted <= {layer.name for layer in result.record.layers}


@pytest.mark.parametrize(
    ("name", "kind"), [("a.onnx", "float16"), ("a.onnx", "int8"), ("a.tflite", "float")]
)
def test_a_fault_is_placed_at_its_layer(lenet, copy_of, images, name, kind):
    result = check(lenet, copy_of(name, kind, "transposed-filters", "block2_conv1"), images)
    assert (result.verdict, result.layer) == ("broken", "block2_conv1")
    with pytest.raises(AssertionError, match="departs from its source at block2_conv1"):
        assert result


def test_a_dormant_fault_is_woken_by_an_input_that_shows_it_natively(cli, lenet, copy_of, images):
    import onnxruntime
    from PIL import Image

    copy = copy_of("a.onnx", "float", "dormant-clip", "fc1_relu")
    session = onnxruntime.InferenceSession(copy)

    def difference(batch):
        batch = batch.astype("float32") / 255
        [theirs] = session.run(None, {session.get_inputs()[0].name: batch.transpose(0, 3, 1, 2)})
        return np.abs(np.log(theirs + 1e-30) - np.log(np.array(lenet(batch)) + 1e-30)).max()

    assert difference(images) < 1e-3
    lenet.save("a.keras")
    np.save("seeds.npy", images)
    words = ["a.keras", copy, "--seeds", "seeds.npy", "--preprocess", "unit", "--out", "out"]
    result = cli("check", *words, "--json")
    answer = json.loads(result.out)
    assert (result.status, answer["verdict"], answer["layer"]) == (1, "broken", "fc1")
    assert answer["agreement"] == 1
    assert "No seed shows it" in answer["cause"]
    shown = np.array(Image.open(Path("out", answer["evidence"][0]["file"])))
    assert difference(shown[None, :, :, None]) > 0.05
    assert cli("replay", "out").status == 0
    Path("out/report.html").unlink()
    assert cli("report", "out").status == 0
    assert "departs from its source at fc1" in Path("out/report.html").read_text()


def test_relu6_is_named_in_int8(lenet, copy_of, images):
    result = check(lenet, copy_of("a.tflite", "int8", "relu6", "fc1_relu"), images)
    assert (result.verdict, result.layer) == ("broken", "fc1")
    assert "ReLU6" in result.cause


def test_a_narrow_calibration_is_named(lenet, copy_of, images):
    result = check(lenet, copy_of("a.onnx", "int8", calibration=0.5), images // 2)
    assert (result.verdict, result.layer) == ("broken", "block1_conv1")
    assert "No seed shows it" in result.cause
    assert "calibration range is too narrow" in result.cause


@pytest.fixture
def colour_net():
    torch.manual_seed(0)
    nn = torch.nn
    layers = [nn.Conv2d(3, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(6 * 6 * 6, 4)]
    return nn.Sequential(*layers).eval()


@pytest.fixture
def pictures():
    return np.random.default_rng(0).integers(0, 256, (16, 8, 8, 3), "uint8")


class Around(torch.nn.Module):
    def __init__(self, network, before=None, after=None):
        super().__init__()
        self.network, self.before, self.after = network, before, after

    def forward(self, batch):
        outputs = self.network(self.before(batch) if self.before else batch)
        return self.after(outputs) if self.after else outputs


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ({"before": lambda x: x.flip(1)}, "BGR"),
        ({"before": lambda x: x / 255}, "pixels from 0 to 255"),
        ({"before": lambda x: x.transpose(2, 3)}, "height and width swapped"),
        ({"after": lambda y: y[:, [1, 0, 2, 3]]}, "classes in another order"),
        ({"after": lambda y: y.softmax(1)}, "softmax that the source lacks"),
    ],
)
def test_the_usual_suspects_are_named(colour_net, pictures, slip, words):
    result = check(colour_net, Around(colour_net, **slip).eval(), pictures, layout="first")
    assert result.verdict == "broken"
    assert words in result.cause


def test_an_onnx_file_can_be_the_source(copy_of, images):
    faulty = copy_of("b.onnx", "float", "dropped-bias", "fc2")
    result = check(source := copy_of("a.onnx"), faulty, images)
    [node] = [
        own for own in onnx.load(source).graph.node if result.layer in (own.name, *own.output)
    ]
    assert (result.verdict, node.op_type) == ("broken", "Gemm")


def test_a_tflite_file_can_be_the_source(copy_of, images):
    source = copy_of("a.tflite")
    assert check(source, copy_of("b.onnx"), images).verdict == "same"
    result = check(source, copy_of("c.onnx", "float", "dropped-bias", "fc2"), images)
    assert result.verdict == "broken"
    assert result.layer


def linear_function(noise=0.0, nan_above=np.inf):
    weights = np.random.default_rng(0).normal(size=(192, 3))

    def model(batch):
        rows = batch.reshape(len(batch), -1) - 0.5
        logits = rows @ weights + noise * np.sin(1e4 * rows[:, :3])
        return np.where(rows.mean(axis=1, keepdims=True) > nan_above, np.nan, logits)

    return model


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [({}, "same"), ({"noise": 0.05}, "unproven"), ({"nan_above": 0.08}, "broken")],
)
def test_functions_are_judged_on_their_outputs(pictures, changes, verdict):
    result = check(linear_function(), linear_function(**changes), pictures, output="logits")
    assert (result.verdict, bool(result)) == (verdict, verdict == "same")
    assert "Judged on the outputs alone" in str(result)


def test_a_check_that_ran_out_of_time_proves_nothing(pictures):
    pair = linear_function(), linear_function()
    assert check(*pair, pictures, output="logits", time_limit=1e-6).verdict == "unproven"


def test_the_least_agreement_is_a_fraction(cli, pictures):
    np.save("seeds.npy", pictures[..., :1])
    result = cli("check", *write_judges(), "--seeds", "seeds.npy", "--min-agreement", "99")
    assert_refused(result, "fraction", "99")
