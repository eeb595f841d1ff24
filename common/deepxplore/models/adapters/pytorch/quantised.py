"""The layers that `torch.ao.quantization` makes, and the weights that torchao makes."""

import copy
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.ao.nn.quantized import dynamic

from ....core.arrays import Generator
from ..inspection import jitter, jitter_packed

_RECURRENT = (dynamic.LSTM, dynamic.GRU)
_LEVELS = 127  # PyTorch rounds a layer's input to 7 bits, so that sums cannot overflow.


def _is_packed(layer: Any) -> bool:
    is_layer = "quantized" in type(layer).__module__ and "Packed" not in type(layer).__name__
    return is_layer and hasattr(layer, "set_weight_bias")


def _torchao_weights(module: Any) -> list[Any]:
    return [weight for weight in module.parameters() if hasattr(weight, "qdata")]


def is_dynamic(module: Any) -> bool:
    """Whether any layer rounds its input to the range that this input has."""
    settings = ("act_quant_kwargs", "activation_quantization")
    if any(getattr(w, name, None) for w in _torchao_weights(module) for name in settings):
        return True
    layers = (layer for layer in module.modules() if ".dynamic." in type(layer).__module__)
    return any("int8" in precisions(layer) for layer in layers)


def packed_weights(layer: Any) -> dict[str, Any]:
    """Those of one layer, which are not among its parameters."""
    if not _is_packed(layer):
        return {}
    if hasattr(layer, "get_weight"):
        return {**layer.get_weight(), **layer.get_bias()}
    return {"weight": layer.weight(), "bias": layer.bias()}


def precisions(module: Any) -> set[str]:
    """Weights that are packed in float16 come back as float32."""
    if _torchao_weights(module):
        return {"int8"}
    return {
        "int8" if next(iter(weights.values())).is_quantized else "float16"
        for weights in map(packed_weights, module.modules())
        if weights
    }


def jittered(module: Any, rng: Generator) -> Any:
    """A copy whose weights are moved by `jitter`, and whose layers round their input at random."""
    twin = copy.deepcopy(module)
    for weight in _torchao_weights(twin):
        weight.qdata = _moved_codes(weight.qdata, weight.numel(), rng)
    for layer in filter(_is_packed, [*twin.modules()]):
        weights = {
            name: _moved(tensor, rng) if name.startswith("weight") else tensor
            for name, tensor in packed_weights(layer).items()
        }
        if "weight" in weights:
            layer.set_weight_bias(weights["weight"], weights["bias"])
        elif isinstance(layer, _RECURRENT):
            layer.set_weight_bias(weights)
        else:  # A recurrent cell.
            layer.set_weight_bias({"weight": weights, "bias": weights})
        if is_dynamic(layer):
            layer.register_forward_pre_hook(partial(_dither, rng))
    return twin


def _moved_codes(codes: Any, count: int, rng: Generator) -> Any:
    stored = codes.contiguous().view(torch.uint8).numpy(force=True)
    kind = str(codes.dtype).removeprefix("torch.")
    if stored.size < count:
        moved = jitter_packed(stored, 4, rng, signed=kind == "int8")
    else:
        moved = jitter(stored.view(getattr(ml_dtypes, kind, kind)), rng).view(np.uint8)
    return torch.empty_like(codes).copy_(torch.from_numpy(moved).view(codes.dtype))


def _moved(weight: Any, rng: Generator) -> Any:
    if not weight.is_quantized:
        return torch.from_numpy(jitter(weight.half().numpy(force=True), rng)).float()
    steps = torch.from_numpy(jitter(weight.int_repr().numpy(), rng))
    if weight.qscheme() == torch.per_tensor_affine:
        return torch._make_per_tensor_quantized_tensor(
            steps, weight.q_scale(), weight.q_zero_point()
        )
    grid = weight.q_per_channel_scales(), weight.q_per_channel_zero_points()
    return torch._make_per_channel_quantized_tensor(steps, *grid, weight.q_per_channel_axis())


def _dither(rng: Generator, layer: Any, arguments: Any) -> Any:
    """In NumPy, so that an inspector hears the same calls as in the original."""
    if not arguments or not torch.is_tensor(arguments[0]):
        return arguments
    values = arguments[0].numpy(force=True)
    step = (values.max(initial=0) - values.min(initial=0)) / _LEVELS
    moves = step * rng.uniform(-0.5, 0.5, values.shape) * (values != 0)  # Zero is kept exactly.
    return torch.from_numpy((values + moves).astype(np.float32)), *arguments[1:]
