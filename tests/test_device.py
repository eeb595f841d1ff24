"""What a GPU would run (XLA, the whole step as one program, placement), run on the CPU."""

import logging
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
import gpu_run
from deepxplore.core import devices as hardware
from deepxplore.judging.batch import Batch
from deepxplore.judging.gate import Gate
from deepxplore.judging.tracker import Tracker
from deepxplore.methods.compiled_step import CompiledStep, Draws
from deepxplore.models.adapters.keras.backend import GPUS, keras, tf
from deepxplore.models.adapters.keras.tensorflow import GraphFunction
from deepxplore.search.problem import choose_batch_size
from helpers import ROOT, assert_refused, brightness_judge, linear, ramps

COMPILING = hardware.Device(compiles=True)
IMAGE = dx.Space.image(8, 8, 1)
TABLE = dx.Space("table", (4,), np.zeros(4), np.full(4, 255.0), np.eye(4)[0], np.arange(1.0, 5))
no_gpu = pytest.mark.skipif(bool(GPUS), reason="this machine has a GPU")


def judges():
    return [brightness_judge(125.5, name="a"), brightness_judge(175, name="b")]


@pytest.mark.parametrize(
    ("constraint", "space"),
    [
        (dx.Lighting(), IMAGE),
        (dx.Occlusion((3, 2)), IMAGE),
        (dx.Occlusion((3, 2), (1, 4), epsilon=5), dx.Space.image(8, 8, 3)),
        (dx.Blackout((2, 3)), IMAGE),
        (dx.Linf(), IMAGE),
        (dx.Features({"1": {"frozen": True}, "2": {"direction": "increase"}}), TABLE),
        (dx.Additions([0, 2, 3]), dx.Space.binary(list("abcde"))),
    ],
)
def test_the_compiled_step_equals_numpys(constraint, space):
    rng = np.random.default_rng(0)
    seeds = np.rint(rng.uniform(0, space.high, (11, *space.shape))).astype(space.dtype)
    models = []
    for _ in range(2):
        kernel = rng.normal(0, 0.002, (space.size, 3))
        models.append(dx.load_model(linear(kernel, [0] * 3, "softmax", space.shape)))
        models[-1].place(COMPILING)
    batch = Batch.start(np.arange(11), seeds, np.stack([model.scores(seeds) for model in models]))
    gate = Gate(models, dx.Labels(), constraint.bind(space))
    stepper = dx.DeepXplore().start(gate, Tracker(models, [dx.NeuronCoverage()] * 2), rng)
    stepper.admit(batch)
    inputs = seeds
    for turn in range(3):
        objectives = [stepper.objective(batch, index) for index in range(2)]
        ours = stepper.compiled(seeds, inputs, objectives, np.random.default_rng(turn))
        expected = stepper.advance(
            seeds,
            inputs,
            lambda x, own=objectives: [m.gradient(x, o) for m, o in zip(models, own, strict=True)],
            Draws(np.random.default_rng(turn).random((11, 2))),
        )
        for got, wanted in zip(*map(tf.nest.flatten, (ours, expected)), strict=True):
            assert got.dtype == wanted.dtype
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
        inputs = ours.moved
    assert (inputs != seeds).any()
    [function] = stepper.compiled.functions.values()
    assert function.compiled is not None


@pytest.mark.parametrize("method", ["deepxplore", "guided"])
def test_findings_of_a_compiled_search_replay_without_xla(digits, method, caplog):
    models = dx.load_dataset("mnist").models()[:2]
    options = {"constraint": "occlusion", "method": method, "max_seeds": 16, "report": False}
    with caplog.at_level(logging.INFO, "deepxplore"):
        run = dx.explore(models, digits, device=COMPILING, **options)
    assert "compile" not in caplog.text and all(model.device == COMPILING for model in models)
    assert run.counts["found"] >= 4 and dx.replay(run, models, device="cpu").ok
    assert not models[0].device.compiles


def test_a_constraint_that_cannot_be_traced_steps_on_the_host(caplog):
    class TopHalf(dx.Constraint):
        def project(self, seeds, inputs):
            inputs[:, 4:] = seeds[:, 4:]
            return inputs

    options = {"constraint": TopHalf(), "method": dx.DeepXplore(target=0, lambda1=50, lambda2=0)}
    with caplog.at_level(logging.INFO, "deepxplore"):
        run = dx.explore(judges(), ramps(), preprocess="none", device=COMPILING, **options)
    assert caplog.text.count("cannot be compiled whole") == 1 and run.counts["found"] == 4
    assert (run.inputs()[:, 4:] == run.seeds()[:, 4:]).all()


def test_what_xla_cannot_compile_runs_without_it():
    def body(values):
        return [tf.strings.to_number(tf.strings.as_string(values)) * 2]

    values = np.float32([[1], [2], [3]])
    function = GraphFunction(body, [values], COMPILING, compiled=True)
    assert function([values], 4)[0].tolist() == [[2], [4], [6]] and function.compiled is None


def test_a_compiled_step_that_runs_out_of_memory_is_halved(monkeypatch):
    run_whole, sizes = CompiledStep._run, []

    def cramped(self, arrays, objectives):
        if len(arrays[0]) > 4:
            raise tf.errors.ResourceExhaustedError(None, None, "out of memory")
        sizes.append(len(arrays[0]))
        return run_whole(self, arrays, objectives)

    monkeypatch.setattr(CompiledStep, "_run", cramped)
    method = dx.DeepXplore(target=0, lambda1=50, lambda2=0)
    run = dx.explore(judges(), ramps(14), preprocess="none", method=method, device=COMPILING)
    assert sizes[:4] == [4, 4, 4, 2] and run.counts["found"] == 14


def test_tf32_is_off_while_a_model_runs_and_only_then():
    seen = []

    def spy(values):
        seen.append(tf.config.experimental.tensor_float_32_execution_enabled())
        return values

    def preprocess(batch):
        return tf.ensure_shape(tf.numpy_function(spy, [batch], tf.float32), batch.shape)

    dx.load_model(brightness_judge(100), preprocess=preprocess).scores(ramps())
    assert seen and not any(seen) and tf.config.experimental.tensor_float_32_execution_enabled()


def test_batches_follow_the_devices_memory():
    layers = [keras.Input((64, 64, 1)), keras.layers.Conv2D(15, 1), keras.layers.MaxPool2D(64)]
    model = dx.load_model(keras.Sequential(layers), output="regression")
    device, space, sizes = hardware.accelerator("CPU:0"), dx.Space.image(64, 64, 1), []
    assert device.compiles and device.activation_bytes == 2**28 / 5  # TensorFlow's figure for it.
    for memory in (2**26, 2**30):
        model.place(replace(device, activation_bytes=memory))
        model.prepare(np.zeros((2, 64, 64, 1)))
        sizes.append((model.batch_size, choose_batch_size([model], space)))
    assert sizes == [(64, 128), (1024, 2048)]  # An input takes just over 12 × 2¹⁶ bytes.


PLACEMENT = """
import deepxplore as dx
from deepxplore.models.adapters.keras.backend import tf
from deepxplore.core.devices import Device
from deepxplore.models.adapters.keras.tensorflow import GraphFunction
from helpers import brightness_judge, ramps

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
run, places = GraphFunction._run, set()

def watched(self, tensors):
    results = run(self, tensors)
    places.update((result.device[-5:], self.compiled is not None) for result in results)
    return results

GraphFunction._run = watched
with tf.device("/CPU:1"):
    models = [brightness_judge(125.5), brightness_judge(175)]
device = Device("/CPU:1", compiles=True)
dx.explore(models, ramps(), preprocess="none", method="deepxplore", device=device, report=False)
print(sorted(places))
"""


def test_every_pass_runs_on_the_chosen_device(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    done = subprocess.run([sys.executable, "-c", PLACEMENT], capture_output=True, text=True)
    assert done.stdout.strip() == "[('CPU:1', False), ('CPU:1', True)]", done.stderr


@no_gpu
def test_asking_for_a_missing_gpu(cli, capsys):
    assert_refused(cli("run", "--dataset", "mnist", "--device", "gpu"), "no GPU", "'gpu' extra")
    assert gpu_run.main([]) == 2 and "no GPU" in capsys.readouterr().err
    with pytest.raises(dx.InputError, match="auto, cpu, gpu"):
        dx.explore(judges(), ramps(), device="tpu")


def test_the_gpu_scripts_check_of_replay():
    row = gpu_run.search_and_replay("drebin", "deepxplore", 10, "cpu", Path())
    assert row["found"] == row["confirmed on the CPU"] > 0
