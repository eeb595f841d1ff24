"""TFLite and ONNX copies, judged by their real runtimes."""

import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import deepxplore as dx
from deepxplore.core.arrays import softmax
from helpers import assert_refused, ramps
from samples.convert import lenet_to_onnx, to_tflite, with_planted_fault


@pytest.fixture(scope="module")
def images(digits):
    return digits.load(range(100))


@pytest.mark.parametrize(
    ("kind", "batch", "error"),
    [
        ("float", None, 1e-4),
        ("float", 7, 1e-4),
        ("float16", None, 0.01),
        ("dynamic", None, 0.1),
        ("uint8", None, 0.15),
    ],
)
def test_tflite_copies_answer_like_their_source(lenets, images, kind, batch, error):
    copy = dx.load_model(
        to_tflite(lenets[0].network, Path("m.tflite"), kind, images / 255, batch), preprocess="unit"
    )
    np.testing.assert_allclose(
        softmax(copy.scores(images)), softmax(lenets[0].scores(images)), atol=error
    )
    assert copy.spec.output == "softmax"


@pytest.mark.parametrize("batch", ["batch", 1, 7])
def test_channels_first_onnx_answers_like_its_source(lenets, images, batch):
    copy = dx.load_model(lenet_to_onnx(lenets[2].network, Path("m.onnx"), batch), preprocess="unit")
    np.testing.assert_allclose(
        softmax(copy.scores(images)), softmax(lenets[2].scores(images)), atol=1e-4
    )


def test_an_int8_copy_is_split_without_ties_and_a_fault_stands_out(lenets, images):
    network, runs = lenets[2].network, {}
    for name, source in (("sound", network), ("faulty", with_planted_fault(network))):
        copy = to_tflite(source, Path(f"{name}.tflite"), "int8", images / 255)
        runs[name] = dx.explore(
            [network, copy], images, preprocess="unit", constraint=dx.Linf(epsilon=32), shrink=False
        )
    assert runs["sound"].counts["found"] > 40
    interpreter = Interpreter("sound.tflite")
    interpreter.allocate_tensors()
    for image in runs["sound"].inputs():
        interpreter.set_tensor(
            interpreter.get_input_details()[0]["index"], (image[None] - 128).astype("int8")
        )
        interpreter.invoke()
        [outputs] = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        assert outputs[np.argmax(network(image[None] / 255))] < outputs.max()
    confident = {
        name: np.mean([not finding.near_tie for finding in run]) for name, run in runs.items()
    }
    assert confident["sound"] < 0.1 and confident["faulty"] > 0.4


def test_two_onnx_files_beat_random_with_fewer_model_calls(cli, lenets, images):
    files = [lenet_to_onnx(lenets[n].network, Path(f"{n}.onnx")) for n in (0, 2)]
    np.save("seeds.npy", images)
    for method in ("guided", "random"):
        options = "--preprocess", "unit", "--constraint", "occl", "--no-shrink", "--method", method
        assert cli("run", *files, "--seeds", "seeds.npy", *options, "--out", method).status == 0
    guided, random = dx.Run("guided"), dx.Run("random")
    assert guided.counts["found"] > random.counts["found"]
    assert guided.info["model_calls"] <= random.info["model_calls"]
    assert cli("replay", "guided").status == 0


def test_callables_are_judged_on_each_input_alone():
    def plain(batch):
        return np.stack([np.full(len(batch), 125.5), batch.mean(axis=(1, 2, 3))], axis=1)

    def odd_in_batches(batch):
        return plain(batch)[:, ::-1] if len(batch) > 1 else plain(batch)

    assert dx.explore([plain, odd_in_batches], ramps(), preprocess="none").counts["not_found"] == 4
    run = dx.explore([plain, lambda batch: plain(batch - 9)], ramps(), preprocess="none")
    assert [finding.distance["linf"] for finding in run] == [26] * 4


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("m.onnx", "onnxruntime", "onnx"), ("m.tflite", "ai_edge_litert.interpreter", "tflite")],
)
def test_a_damaged_file_and_a_missing_extra(cli, monkeypatch, name, module, extra):
    Path(name).write_text("not a model")
    np.save("seeds.npy", ramps())
    assert_refused(cli("run", name, name, "--seeds", "seeds.npy"), name, "again")
    monkeypatch.setitem(sys.modules, module, None)
    assert_refused(cli("run", name, name, "--seeds", "seeds.npy"), f"'{extra}' extra")
