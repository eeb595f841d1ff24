"""Compiled, parametrised, quantised and recurrent modules, against PyTorch's own passes."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao.nn.quantized import dynamic
from torch.ao.quantization import quantize_dynamic
from torch.overrides import TorchFunctionMode

import deepxplore as dx
from deepxplore.core.devices import Device
from deepxplore.models.adapters.engines.torch import Torch

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

ROWS = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)
QUANTISED = {nn.Linear: dynamic.Linear, nn.LSTM: dynamic.LSTM, nn.GRUCell: dynamic.GRUCell}


def dense():
    """Its first weight has as many rows as a batch."""
    torch.manual_seed(0)
    return nn.Sequential(OrderedDict(a=nn.Linear(4, 8), relu=nn.ReLU(), b=nn.Linear(8, 3))).eval()


class Between(nn.Module):
    """Has `step` between two dense layers."""

    def __init__(self, step, **parts):
        super().__init__()
        self.a, self.b, self.step = dense().a, dense().b, step
        self.parts = nn.ModuleDict(parts)
        self.eval()

    def forward(self, x):
        return self.b(self.step(self.a(x), **self.parts))


def recurrent():
    return Between(lambda h, rnn: rnn(h[:, None])[0][:, 0], rnn=nn.LSTM(8, 8, batch_first=True))


def loaded(source, module=None):
    model = dx.load_model(source, output="regression")
    expected = (module or source)(torch.tensor(ROWS)).detach()
    np.testing.assert_allclose(model.scores(ROWS), expected, atol=1e-6)
    return model


def gradient(model):
    return model.gradients.of(ROWS, dx.Objective(np.ones((len(ROWS), 3)))).gradient


def native_gradient(module):
    batch = torch.tensor(ROWS, requires_grad=True)
    return torch.autograd.grad(module(batch).sum(), batch)[0]


def inner_layers(model):
    inspector = model.inspection.open()
    return [inspector.layer_of(name) for name in inspector.run(ROWS)]


@pytest.mark.parametrize("in_place", [False, True])
def test_compiled_modules_show_layers_and_gradients(in_place):
    module = dense()
    if in_place:
        module.compile(backend="eager")
    else:
        module = torch.compile(module, backend="eager")
    model = loaded(module)
    assert model.neurons.layers() == loaded(dense()).neurons.layers()
    np.testing.assert_allclose(gradient(model), native_gradient(dense()), atol=1e-6)


def test_the_compiled_code_is_what_is_judged():
    def faulty(graph, examples):
        return lambda *arguments: [-result for result in graph(*arguments)]

    torch.compiler.reset()  # After a few compilations of one function, PyTorch stops compiling it.
    compiled = torch.compile(dense(), backend=faulty)
    np.testing.assert_allclose(loaded(compiled).scores(ROWS), -loaded(dense()).scores(ROWS))
    assert dx.check(dense(), compiled, ROWS, output="logits").verdict == "broken"


def test_a_module_may_use_the_older_tf32_settings():
    def step(h):
        assert not torch.backends.cuda.matmul.allow_tf32
        with torch.backends.cudnn.flags(enabled=False):
            return h.relu()

    torch.set_float32_matmul_precision("high")
    try:
        loaded(Between(step), dense())
        assert torch.get_float32_matmul_precision() == "high" and torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("norm", [nn.utils.parametrizations.weight_norm, nn.utils.weight_norm])
def test_computed_weights_are_no_neurons(norm, exported):
    module, plain = dense(), loaded(dense())
    norm(module.a)
    module.eval()
    source = torch.export.export(module, (torch.tensor(ROWS),)) if exported else module
    model = loaded(source, dense())
    assert model.neurons.layers() == plain.neurons.layers()
    assert inner_layers(model) == inner_layers(plain)


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(8), nn.RReLU()])
def test_a_program_exported_in_training_mode_is_refused(layer):
    module, example = nn.Sequential(dense().a, layer, nn.Dropout(0)), (torch.tensor(ROWS),)
    torch.export.save(torch.export.export(module.train(), example), "model.pt2")
    with pytest.raises(dx.InputError, match=r"Call eval\(\) before you export"):
        dx.load_model("model.pt2")
    layer.eval()
    loaded(torch.export.export(module, example), module)


def assigned(h):
    h[h < -50] = 9
    return h


def through_a_view(h):
    h[:, :4].clamp_(min=-50)
    return h


def through_a_buffer(h):
    buffer = torch.zeros(len(h), 8)
    buffer[:, :1].copy_((h[:, :1] < -50).float())
    return h + buffer


def branching(h):
    return h if h.min().item() > -50 else -h


def through_numpy(h):
    np.maximum(h.detach().numpy(), -50, out=h.detach().numpy())
    return h


@pytest.mark.parametrize(
    "step", [assigned, through_a_view, through_a_buffer, branching, through_numpy]
)
def test_equations_end_at_a_step_that_does_nothing_on_the_seeds(step):
    view = loaded(Between(step)).neurons.piecewise()
    assert list(view.sizes) == ["a"] and view.skipped


def test_no_reachable_neuron_is_proved_unreachable():
    def lifted(h):
        h[h < 0.3] = 5
        return h

    module = Between(lifted)
    module.a, module.b = nn.Linear(1, 1).eval(), nn.Linear(1, 2).eval()
    for layer, bias in ((module.a, 0.0), (module.b, -2.0)):
        nn.init.ones_(layer.weight), nn.init.constant_(layer.bias, bias)
    seed = np.full((1, 1, 1, 1), 128, np.uint8)
    assert module(torch.tensor([[0.5]])).max() < 0 < module(torch.tensor([[0.25]])).min()
    whole = nn.Sequential(nn.Flatten(), module).eval()
    options = {"preprocess": "unit", "output": "logits", "layout": "last", "report": False}
    run = dx.explore([whole], seed, method=dx.Concolic(), **options)
    assert list(run.coverage["models"][0]["seeds"]["layers"]) == ["1.a"]


def test_equations_go_on_past_plain_steps_in_place():
    view = loaded(Between(lambda h: h.view(len(h), -1).mul_(2).relu_())).neurons.piecewise()
    assert list(view.sizes) == ["a", "b"] and not view.skipped


@pytest.mark.parametrize("exported", [False, True])
def test_nothing_goes_to_a_gpu_before_the_device_is_chosen(monkeypatch, exported):
    """Without CUDA, any copy to this pretended GPU raises."""
    source = torch.export.export(dense(), (torch.tensor(ROWS),)) if exported else dense()
    monkeypatch.setattr(Torch, "find_gpu", lambda _: Device.accelerator("/GPU:0", 2**30))
    model = dx.load_model(source, output="regression")
    assert model.loaded.adapter.engine.device.kind == "gpu"
    model.loaded.adapter.place("cpu")
    loaded(model, dense())


def test_a_module_with_computed_weights_is_copied_to_its_device(monkeypatch):
    module = dense()
    nn.utils.weight_norm(module.a)
    monkeypatch.setattr(Torch, "torch_device", torch.device("meta"))
    copy = dx.load_model(module).loaded.adapter.module
    assert copy.a.weight_v.is_meta and not module.a.weight_v.is_meta


def test_recurrent_layers_give_gradients_without_cudnn():
    class Spy(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.lstm:
                seen.add((torch.is_grad_enabled(), torch.backends.cudnn.enabled))
            return func(*args, **kwargs or {})

    seen, model = set(), loaded(module := recurrent())
    with Spy():
        model.scores(ROWS)
        slopes = gradient(model)
    assert seen == {(False, True), (True, False)} and torch.backends.cudnn.enabled
    np.testing.assert_allclose(slopes, native_gradient(module), atol=1e-6)


@pytest.mark.parametrize(("dtype", "precision"), [(torch.qint8, "int8"), (torch.half, "float16")])
@pytest.mark.parametrize(
    "make", [dense, recurrent, lambda: Between(lambda h, cell: cell(h), cell=nn.GRUCell(8, 8))]
)
def test_dynamically_quantised_modules_run_and_are_inspected(make, dtype, precision):
    module = make()
    model = loaded(quantize_dynamic(module, set(QUANTISED), dtype))
    inspector, plain = model.inspection.open(), loaded(module)
    assert inspector.precision == precision and model.neurons.layers() == plain.neurons.layers()
    assert inner_layers(model) == inner_layers(plain)
    ours, twin = inspector.run(ROWS), inspector.jittered(np.random.default_rng(0)).run(ROWS)
    [output] = inspector.outputs
    assert list(twin) == list(ours) and 0 < np.abs(twin[output] - ours[output]).max() < 0.05
    np.testing.assert_array_equal(inspector.run(ROWS)[output], ours[output])
