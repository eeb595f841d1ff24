"""Copies of text models, sound or with a planted fault: GGUF by llama.cpp's tools, and ONNX."""

import ctypes
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch


def convert_gguf(model: Path, to: Path, llama_cpp: Path) -> None:
    script = llama_cpp / "convert_hf_to_gguf.py"
    command = [sys.executable, script, model, "--outtype", "f16", "--outfile", to]
    subprocess.run(command, check=True, capture_output=True)  # type: ignore[arg-type]


def quantise_gguf(path: Path, to: Path, kind: str) -> None:
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(path), bytes(to), ctypes.byref(settings)):
        raise OSError(f"llama.cpp could not write {to}")


def edit_gguf(
    reader: Any,
    to: Path,
    settings: Mapping[str, Any] = {},
    tensors: Mapping[str, Callable[[Any], Any]] = {},
) -> None:
    """A setting is a value, a function of the old one, or None to drop it."""
    import gguf

    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(to, architecture)
    settings = {key.replace("*", architecture): value for key, value in settings.items()}
    for key, field in reader.fields.items():
        if key.startswith("GGUF.") or key == "general.architecture":
            continue
        value = settings.pop(key, field.contents())
        if (value := value(field.contents()) if callable(value) else value) is not None:
            writer.add_key_value(key, value, field.types[0], field.types[-1])
    for key, value in settings.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for tensor in reader.tensors:
        data = tensors.get(tensor.name, np.asarray)(tensor.data)
        writer.add_tensor(tensor.name, np.ascontiguousarray(data), raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def in_halves(heads: int) -> Callable[[Any], Any]:
    """Takes rows back to Transformers' order. It works on quantised rows too."""
    return lambda rows: (
        rows.reshape(heads, -1, 2, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)
    )


class _Exported(torch.nn.Module):
    """With the inputs and outputs that Optimum gives an export."""

    def __init__(self, model: Any, fault: str, pooling: str) -> None:
        super().__init__()
        self.model, self.fault, self.pooling = model, fault, pooling

    def forward(self, ids: Any, mask: Any, positions: Any = None, *past: Any) -> Any:
        from transformers import DynamicCache

        seen = mask * 0 + 1 if self.fault == "mask" else mask
        if positions is None:
            values, weights = self.model(ids, attention_mask=seen)[0], mask[..., None]
            pooled = {
                "cls": lambda: values[:, 0],
                "mean": lambda: (values * weights).sum(1) / weights.sum(1),
            }
            return torch.nn.functional.normalize(pooled[self.pooling]()) if self.pooling else values
        if self.fault == "positions":  # They start again at each call.
            positions = positions - positions[:, :1]
        cache: Any = DynamicCache([*zip(past[::2], past[1::2], strict=True)]) if past else None
        length = mask.shape[1]
        places = torch.arange(length)
        visible = (places <= places[length - ids.shape[1] :, None]) & (seen[:, None, None] > 0)
        bias = torch.where(visible, 0.0, -1e4)
        result = self.model(
            ids,
            attention_mask=bias,
            position_ids=positions,
            past_key_values=cache,
            use_cache=bool(past),
        )
        return result.logits, *(
            x for layer in (cache.layers if past else ()) for x in (layer.keys, layer.values)
        )


def export_onnx(
    model: Any, to: Path, *, cache: bool = False, fault: str = "", pooling: str = ""
) -> None:
    config, is_causal = model.config, model.can_generate()
    ids, axes = torch.ones(2, 5, dtype=torch.long), {0: "batch", 1: "tokens"}
    inputs = {
        "input_ids": ids,
        "attention_mask": torch.tril(torch.ones(2, 5 + 3 * cache), 6).long(),
    }
    inputs["attention_mask"][0, -1] = 0
    is_bare = not (is_causal or hasattr(model, "classifier"))
    outputs = ["sentence_embedding" if pooling else "last_hidden_state" if is_bare else "logits"]
    shapes: dict[str, Any] = {"input_ids": axes, "attention_mask": {0: "batch", 1: "all"}}
    shapes[outputs[0]] = axes if is_causal or (is_bare and not pooling) else {0: "batch"}
    if is_causal:
        inputs["position_ids"], shapes["position_ids"] = ids.cumsum(1), axes
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    for name in (
        f"{n}.{x}" for n in range(config.num_hidden_layers * cache) for x in ("key", "value")
    ):
        inputs[f"past_key_values.{name}"] = torch.rand(
            2, heads, 3, config.hidden_size // config.num_attention_heads
        )
        outputs.append(f"present.{name}")
        shapes[f"past_key_values.{name}"], shapes[outputs[-1]] = (
            {0: "batch", 2: "past"},
            {0: "batch", 2: "all"},
        )
    to.parent.mkdir(parents=True, exist_ok=True)
    names: dict[str, Any] = {
        "input_names": [*inputs],
        "output_names": outputs,
        "dynamic_axes": shapes,
    }
    model.set_attn_implementation("eager")
    torch.onnx.export(
        _Exported(model, fault, pooling).eval(), (*inputs.values(),), to, dynamo=False, **names
    )


def copy_tokenizer(model: Path, to: Path, **changes: Callable[[Any], Any]) -> None:
    """`changes` edit JSON files in place, by the stems of their names."""
    to.mkdir(parents=True, exist_ok=True)
    for path in (path for path in model.iterdir() if path.suffix in (".json", ".txt", ".jinja")):
        shutil.copyfile(path, to / path.name)
        if path.stem in changes:
            changes[path.stem](content := json.loads(path.read_text()))
            (to / path.name).write_text(json.dumps(content))
