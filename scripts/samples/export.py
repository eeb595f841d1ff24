"""Exports a hub model that takes 224x224 pixels to ONNX: `python -m samples.export MODEL STEM`."""

import sys
from pathlib import Path
from typing import Any

import torch


def export(name: str, path: Path) -> None:
    library, _, name = name.partition(":")
    if library == "timm":
        import timm

        network = timm.create_model(name, pretrained=True)
    else:
        from transformers import AutoModelForImageClassification

        network = AutoModelForImageClassification.from_pretrained(name)
    names: dict[str, Any] = {"input_names": ["pixels"], "output_names": ["logits"]}
    axes, example = (
        {name: {0: "batch"} for name in ("pixels", "logits")},
        torch.rand(1, 3, 224, 224),
    )
    torch.onnx.export(network.eval(), (example,), path, dynamo=False, dynamic_axes=axes, **names)


if __name__ == "__main__":
    export(sys.argv[1], Path(f"{sys.argv[2]}.onnx"))
