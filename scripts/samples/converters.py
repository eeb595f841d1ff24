"""The converters at their default and common settings. Nothing is planted.

Each takes a subject and a path without a suffix, and gives what it was given and what it made.
Files that exist are kept.
"""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import convert
from .trained import Subject

Pair = tuple[Any, Any]


def _written(path: Path, write: Callable[[Path], Any]) -> Path:
    if not path.exists():
        unfinished = path.with_stem(f"{path.stem}-unfinished")
        write(unfinished)
        unfinished.rename(path)
    return path


def _exported(subject: Subject, stem: Path, *, dynamo: bool) -> Pair:
    import torch

    def write(path: Path) -> None:
        example = (torch.from_numpy(subject.calibration[:1]),)
        options: dict[str, Any] = {"external_data": False, "verbose": False}
        if not dynamo:
            options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(subject.model, example, path, dynamo=dynamo, **options)

    return subject.model, _written(stem.with_suffix(".onnx"), write)


def _from_onnx(reduce: Callable[..., Any], subject: Subject, stem: Path, **options: Any) -> Pair:
    _, source = _exported(subject, stem.with_name("onnx-torchscript"), dynamo=False)
    write = partial(reduce, subject, source, **options)
    return source, _written(stem.with_suffix(".onnx"), write)


def _static(subject: Subject, source: Path, path: Path, **options: Any) -> None:
    from onnxruntime import quantization

    for name, choices in (
        ("activation_type", quantization.QuantType),
        ("quant_format", quantization.QuantFormat),
    ):
        if name in options:
            options[name] = choices[options[name]]
    feeds = ({"x": row[None]} for row in subject.calibration)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantization.quantize_static(source, path, reader, **options)


def _dynamic(subject: Subject, source: Path, path: Path, **options: Any) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, path, **options)


def _four_bits(subject: Subject, source: Path, path: Path, form: str) -> None:
    import onnx
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(source), quant_format=QuantFormat[form])
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def _float16(subject: Subject, source: Path, path: Path) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)


def _torch_ao(subject: Subject, stem: Path, kind: str) -> Pair:
    import torch

    reduced = torch.ao.quantization.quantize_dynamic(subject.model, dtype=getattr(torch, kind))
    return subject.model, reduced


def _torch_ao_static(subject: Subject, stem: Path) -> Pair:
    import torch
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    examples, settings = torch.from_numpy(subject.calibration), get_default_qconfig_mapping()
    observed = quantize_fx.prepare_fx(copy.deepcopy(subject.model), settings, (examples,))
    observed(examples)
    return subject.model, quantize_fx.convert_fx(observed)


def _torchao(subject: Subject, stem: Path, config: str) -> Pair:
    from torchao import quantization

    reduced = copy.deepcopy(subject.model)
    quantization.quantize_(reduced, getattr(quantization, config)())
    return subject.model, reduced


def _tflite(subject: Subject, stem: Path, kind: str) -> Pair:
    write = partial(convert.to_tflite, subject.model, kind=kind, examples=subject.calibration)
    return subject.model, _written(stem.with_suffix(".tflite"), write)


def _published(subject: Subject, stem: Path, which: int) -> Pair:
    """A PyTorch subject was made from the float file, so that file is the source."""
    source = subject.published[0] if hasattr(subject.model, "forward") else subject.model
    return source, subject.published[which]


def _skl2onnx(subject: Subject, stem: Path, **options: Any) -> Pair:
    from skl2onnx import to_onnx

    def write(path: Path) -> None:
        model = to_onnx(subject.model, subject.calibration[:1], options=options or None)
        path.write_bytes(model.SerializeToString())

    return subject.model, _written(stem.with_suffix(".onnx"), write)


_ort_static = partial(_from_onnx, _static)
CONVERTERS: dict[str, Callable[[Subject, Path], Pair]] = {
    "onnx": partial(_exported, dynamo=True),
    "onnx-torchscript": partial(_exported, dynamo=False),
    "ort-float16": partial(_from_onnx, _float16),
    "ort-dynamic": partial(_from_onnx, _dynamic),
    "ort-dynamic-matmul": partial(_from_onnx, _dynamic, op_types_to_quantize=["MatMul"]),
    "ort-static": _ort_static,
    "ort-static-per-channel": partial(_ort_static, per_channel=True),
    "ort-static-16-bit": partial(_ort_static, per_channel=True, activation_type="QInt16"),
    "ort-static-operators": partial(
        _ort_static, quant_format="QOperator", activation_type="QUInt8", reduce_range=True
    ),
    "ort-int4": partial(_from_onnx, _four_bits, form="QOperator"),
    "ort-int4-qdq": partial(_from_onnx, _four_bits, form="QDQ"),
    "torch-ao-int8": partial(_torch_ao, kind="qint8"),
    "torch-ao-float16": partial(_torch_ao, kind="float16"),
    "torch-ao-static": _torch_ao_static,
    "torchao-weights": partial(_torchao, config="Int8WeightOnlyConfig"),
    "torchao-dynamic": partial(_torchao, config="Int8DynamicActivationInt8WeightConfig"),
    **{
        f"tflite-{kind}": partial(_tflite, kind=kind)
        for kind in ("float", "float16", "dynamic", "int8", "16x8")
    },
    "published-float": partial(_published, which=0),
    "published-int8": partial(_published, which=1),
    "skl2onnx": _skl2onnx,
    "skl2onnx-no-zipmap": partial(_skl2onnx, zipmap=False),
}
