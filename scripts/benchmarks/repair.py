"""Repairs ONNX Runtime's default int8 copies of two timm models, beside NNCF if it is installed.

Half of the photographs go to the tools. Agreement is measured on the others, in ONNX Runtime with
timm's preprocessing, and without DeepXplore.
"""

import os
import statistics
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from onnxruntime.quantization import quantize_static
from PIL import Image

import deepxplore as dx

from .common import Row, Setup

MODELS = ("resnet18.a1_in1k", "mobilenetv3_small_100.lamb_in1k")
CALIBRATING = 32


class _Reader:
    def __init__(self, inputs: dx.Array) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, dx.Array] | None:
        values = next(self._inputs, None)
        return None if values is None else {"input": values[None]}


def _photographs(photos: Path | None, folder: Path) -> list[Path]:
    if photos is None:
        raise dx.InputError("This benchmark needs photographs. Give a folder with --photos.")
    if photos.is_file():
        with zipfile.ZipFile(photos) as archive:
            archive.extractall(photos := folder / "photos")
    return sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def _answers(model: Path | bytes, inputs: dx.Array) -> tuple[dx.Array, float]:
    """With the median milliseconds per photograph."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session, answers, seconds = onnxruntime.InferenceSession(model, options), [], []
    for values in inputs:
        began = time.perf_counter()
        answers.append(session.run(None, {"input": values[None]})[0].argmax())
        seconds.append(time.perf_counter() - began)
    return np.array(answers), 1000 * statistics.median(seconds)


def _with_nncf(source: Path, inputs: dx.Array, to: Path) -> str:
    """Its accuracy control needs labels, and gets the source's answers."""
    os.environ["NNCF_CI"] = "1"  # No telemetry.
    import nncf

    def validate(model: Any, items: Any) -> tuple[float, list[float]]:
        values, labels = map(np.array, zip(*items, strict=True))
        right = _answers(model.SerializeToString(), values)[0] == labels
        return float(right.mean()), right.astype(float).tolist()

    items = [*zip(inputs, _answers(source, inputs)[0], strict=True)]
    data = nncf.Dataset(items, lambda item: {"input": item[0][None]})
    model = nncf.quantize_with_accuracy_control(
        onnx.load(source), data, data, validate, max_drop=0.05, subset_size=len(items)
    )
    onnx.save(model, to)
    return "quantize_with_accuracy_control"


def _rows(name: str, photos: list[Path], folder: Path) -> Iterator[Row]:
    module = timm.create_model(name, pretrained=True).eval()
    config = timm.data.resolve_data_config({}, model=module)
    transform = timm.data.create_transform(**config)
    inputs = np.stack([transform(Image.open(path).convert("RGB")).numpy() for path in photos])
    given, others = inputs[::2], inputs[1::2]
    source, copy = folder / f"{name}.onnx", folder / f"{name}-int8.onnx"
    example = (torch.from_numpy(given[:1]),)
    torch.onnx.export(module, example, source, input_names=["input"], dynamo=False)
    quantize_static(source, copy, _Reader(given[:CALIBRATING]))
    expected = _answers(source, others)[0]

    def row(label: str, path: Path) -> Row:
        answers, latency = _answers(path, others)
        figures = {"agreement %": 100 * float(np.mean(answers == expected))}
        return {
            "model": name,
            "file": label,
            **figures,
            "MB": path.stat().st_size / 1e6,
            "ms": latency,
        }

    def with_repair(source: Path, inputs: dx.Array, to: Path) -> str:
        pixels = np.moveaxis(inputs, 1, -1) * config["std"] + config["mean"]
        seeds = np.rint(255 * pixels).astype(np.uint8)
        result = dx.repair(source, copy, seeds, to, preprocess="torch")
        return f"{result.outcome}: {result.recipe}"

    yield from (row("float32", source), row("default int8", copy))
    tools: dict[str, Callable[[Path, dx.Array, Path], str]] = {"repair": with_repair}
    if find_spec("nncf"):
        tools["NNCF"] = _with_nncf
    for label, tool in tools.items():
        began, cpu = time.perf_counter(), time.process_time()
        how = tool(source, given, to := folder / f"{name}-{label}.onnx")
        spent = {"seconds": time.perf_counter() - began, "CPU seconds": time.process_time() - cpu}
        yield row(label, to) | spent | {"how": how}


def run(setup: Setup) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        photos = _photographs(setup.photos, Path(folder))[: 64 if setup.quick else 400]
        names = MODELS[:1] if setup.quick else MODELS
        return [row for name in names for row in _rows(name, photos, Path(folder))]
