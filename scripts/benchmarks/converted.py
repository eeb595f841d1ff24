"""A model against its converted copies."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx
from samples.convert import lenet_to_onnx, to_tflite, with_planted_fault

from .common import Row, Setup, scratch_run, share_found


def _row(setup: Setup, label: str, models: list[Any], **options: Any) -> Row:
    with scratch_run(models, setup.seeds, preprocess="unit", shrink=False, **options) as result:
        return {
            "models and search": label,
            "differ on seeds": result.counts["already_disagreed"],
            "found %": share_found(result),
            "confirmed": f"{len(dx.replay(result, models).confirmed)} of {result.counts['found']}",
            "confident": sum(not finding.near_tie for finding in result),
            "widest gap": float(np.max([finding.gap for finding in result], initial=0)),
            "model calls": result.info["model_calls"],
            "seconds": result.info["seconds"]["search"],
        }


def run(setup: Setup) -> list[Row]:
    lenet1, _, lenet5 = (model.network for model in setup.models)
    examples = dx.load_dataset("mnist").embedded_seeds(None).load(range(0, 5000, 10)) / 255
    with tempfile.TemporaryDirectory() as scratch:
        folder, linf = Path(scratch), dx.Linf(epsilon=32)
        sound = to_tflite(lenet5, folder / "int8.tflite", "int8", examples)
        faulty = to_tflite(with_planted_fault(lenet5), folder / "faulty.tflite", "int8", examples)
        rows = [
            _row(setup, "int8 copy, L∞ 32, guided", [lenet5, sound], constraint=linf),
            _row(
                setup, "int8 copy, L∞ 32, random", [lenet5, sound], constraint=linf, method="random"
            ),
            _row(setup, "faulty int8 copy, L∞ 32, guided", [lenet5, faulty], constraint=linf),
            _row(setup, "itself, L∞ 32, guided", [lenet5, lenet5], constraint=linf),
        ]
        files = [
            lenet_to_onnx(network, folder / f"{network.name}.onnx") for network in (lenet1, lenet5)
        ]
        for method in ("guided", "random"):
            label = f"two ONNX files, 10x10, {method}"
            rows.append(_row(setup, label, files, constraint=dx.Occlusion((10, 10)), method=method))
    return rows
