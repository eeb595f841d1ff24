"""Sound copies that others' tools made: publishers' pairs, and the frameworks' own exporters."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx

from .. import convert
from . import manifest, native
from .planted import Builder
from .subjects import digits, photographs

VIT = "google/vit-base-patch16-224"


def _export(network: Any, inputs: dx.Array, path: Path) -> None:
    import torch

    example = (torch.from_numpy(native.channels_first(inputs[:1])),)
    names: dict[str, Any] = {"input_names": ["pixels"], "output_names": ["logits"]}
    axes = {name: {0: "batch"} for name in ("pixels", "logits")}
    torch.onnx.export(network, example, path, dynamo=False, dynamic_axes=axes, **names)


def exported(builder: Builder, reference: Path) -> None:
    subject, folder = builder.subject, builder.folder
    examples = builder.scaled(subject.calibration)
    for precision in ("float32", "int8"):
        entry = builder.entry("sound-exporter", subject.formats[0], precision)
        path, kind = folder / entry.copy, precision.removesuffix("32")
        if not manifest.is_built(folder, entry.name):
            if entry.format == "tflite":
                convert.to_tflite(subject.network, path, kind, examples)
            else:
                _export(subject.network, examples, path)
                convert.reduce_onnx(path, kind, examples, per_channel=True)
            manifest.save(folder, entry)
    if subject.name == "cifar":
        for precision, ending in (("float32", ""), ("int8", "_quant")):
            entry = builder.entry("sound-publisher", "tflite", precision)
            entry.source = "cifar/pretrainedResnet.h5"
            shutil.copyfile(reference / "peers/pretrainedResnet.h5", folder / entry.source)
            published = reference / f"peers/pretrainedResnet{ending}.tflite"
            shutil.copyfile(published, folder / entry.copy)
            manifest.save(folder, entry)


def peers(folder: Path, data: Path, reference: Path) -> None:
    # Five frames of 128 bands in decibels. The autoencoder turns a slope into a likely spectrum.
    random = np.random.default_rng(0)
    slopes = np.tile(np.linspace(-10, -45, 128), 5) + random.normal(0, 3, (64, 1))
    spectra = native.run(reference / "peers/ad01_fp32.tflite", slopes)
    pairs = {
        "ad01": ("ad01_fp32", (spectra + random.normal(0, 3, spectra.shape)).clip(-84, 14)),
        "trained_lstm": ("trained_lstm", digits(data, 64)[..., 0] / 255),
        "hello_world": (
            "hello_world_float",
            np.linspace(0, 2 * np.pi, 64, endpoint=False)[:, None],
        ),
    }
    for name, (source, seeds) in pairs.items():
        files = [f"{source}.tflite", f"{name}_int8.tflite", f"{name}.npy", f"{name}-expected.npy"]
        source, copy, saved, expected = (f"peers/{file}" for file in files)
        for file in (source, copy):
            shutil.copyfile(reference / file, folder / file)
        np.save(folder / saved, seeds.astype(np.float32))
        np.save(folder / expected, native.run(folder / source, seeds))
        entry = manifest.Entry(
            f"peers/{name}", "peers", source, copy, saved, expected, "none", "tflite", "int8"
        )
        entry.classifier = name == "trained_lstm"
        if name == "hello_world":
            entry.left_out = "its two files hold unrelated weights, so neither is the other's copy"
        manifest.save(folder, entry)


def vit(folder: Path, data: Path) -> None:
    if manifest.is_built(folder, "vit/sound-onnx-int8"):
        return
    import torch
    from transformers import AutoModelForImageClassification

    network = AutoModelForImageClassification.from_pretrained(VIT).eval()
    seeds = photographs(data / "imagenet/seeds.zip", 4, 224)
    inputs, files = native.scaled(seeds, "tf"), ("vit/seeds.npy", "vit/seeds-expected.npy")
    np.save(folder / files[0], seeds)
    with torch.no_grad():
        np.save(folder / files[1], network(torch.from_numpy(native.channels_first(inputs))).logits)
    whole, small = folder / "vit/sound-onnx-float32.onnx", folder / "vit/sound-onnx-int8.onnx"
    _export(network, inputs, whole)
    shutil.copyfile(whole, small)
    convert.reduce_onnx(small, "dynamic", inputs, op_types_to_quantize=["MatMul"])
    for precision in ("float32", "int8"):
        name = f"vit/sound-onnx-{precision}"
        entry = manifest.Entry(
            name, "vit", f"hf:{VIT}", f"{name}.onnx", *files, "tf", "onnx", precision
        )
        manifest.save(folder, entry)
