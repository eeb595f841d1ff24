"""What a GPU would run (XLA and placement), run on the CPU."""

import logging
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
import gpu_run
from deepxplore.core.devices import Device
from deepxplore.models.adapters.engines.tensorflow import Graph, accelerator, tf
from deepxplore.search.problem import choose_batch_size
from helpers import ROOT, assert_refused, brightness_judge, keras, ramps

pytestmark = pytest.mark.slow

COMPILING = Device(compiles=True)
no_gpu = pytest.mark.skipif(
    bool(tf.config.list_physical_devices("GPU")), reason="this machine has a GPU"
)


def judges():
    return [brightness_judge(125.5, name="a"), brightness_judge(175, name="b")]


@pytest.mark.parametrize("method", ["deepxplore", "guided"])
def test_findings_of_a_compiled_search_replay_without_xla(digits, method, caplog):
    models = dx.load_dataset("mnist").models()[:2]
    options = {"constraint": "occlusion", "method": method, "max_seeds": 16, "report": False}
    with caplog.at_level(logging.INFO, "deepxplore"):
        run = dx.explore(models, digits, device=COMPILING, **options)
    assert "compile" not in caplog.text and all(
        model.loaded.adapter.engine.device == COMPILING for model in models
    )
    assert run.counts["found"] >= 4 and dx.replay(run, models, device="cpu").ok
    assert not models[0].loaded.adapter.engine.device.compiles


def test_what_xla_cannot_compile_runs_without_it():
    def body(values):
        return [tf.strings.to_number(tf.strings.as_string(values)) * 2]

    values = np.float32([[1], [2], [3]])
    function = Graph(body, [values], COMPILING, compiled=True)
    assert function(values)[0].tolist() == [[2], [4], [6]] and function.compiled is None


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
    device, space, sizes = accelerator("CPU:0"), dx.Space.image(64, 64, 1), []
    assert device.compiles and device.activation_bytes == 2**28 / 5  # TensorFlow's figure for it.
    for memory in (2**26, 2**30):
        model.loaded.adapter.place(replace(device, activation_bytes=memory))
        built = dx.load_model(model, seeds=np.zeros((2, 64, 64, 1)))
        sizes.append((built.batching.size, choose_batch_size([built], space)))
    assert sizes == [(64, 128), (1024, 2048)]  # An input takes just over 12 × 2¹⁶ bytes.


PLACEMENT = """
import deepxplore as dx
from deepxplore.core.devices import Device
from deepxplore.models.adapters.engines.tensorflow import Graph, tf
from helpers import brightness_judge, ramps

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
run, places = Graph._run, set()

def watched(self, tensors):
    results = run(self, tensors)
    places.update((result.device[-5:], self.compiled is not None) for result in results)
    return results

Graph._run = watched
with tf.device("/CPU:1"):
    models = [brightness_judge(125.5), brightness_judge(175)]
device = Device("/CPU:1", compiles=True)
options = {"constraint": "linf", "method": "deepxplore", "report": False}
dx.explore(models, ramps(), preprocess="none", device=device, **options)
print(sorted(places))
"""


def test_every_pass_runs_on_the_chosen_device(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    done = subprocess.run([sys.executable, "-c", PLACEMENT], capture_output=True, text=True)
    assert done.stdout.strip() == "[('CPU:1', False), ('CPU:1', True)]", done.stderr


@no_gpu
def test_asking_for_a_missing_gpu(cli, capsys, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    assert_refused(cli("run", "--dataset", "mnist", "--device", "gpu"), "no GPU", "'gpu' extra")
    assert gpu_run.main([]) == 2 and "no GPU" in capsys.readouterr().err
    with pytest.raises(dx.InputError, match="auto, cpu, gpu"):
        dx.explore(judges(), ramps(), device="tpu")


def test_the_gpu_scripts_check_of_replay():
    row = gpu_run.search_and_replay("drebin", "deepxplore", 10, "cpu", Path())
    assert row["found"] == row["confirmed on the CPU"] > 0
