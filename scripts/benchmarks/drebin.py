"""Drebin at its real size. The real set is given out on request only, so this one is generated."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from deepxplore_datasets.drebin.data import read_corpus

from samples.drebin import write_corpus

from .common import ROOT, Row, Setup, measure_process


def run(setup: Setup) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        data, weights = Path(scratch, "data"), Path(scratch, "weights")
        write_corpus(data, setup.size(129_013), setup.size(5_560), setup.size(545_333))
        began = time.perf_counter()
        corpus = read_corpus(data)
        shape = f"{len(corpus.apps):,} apps, {len(corpus.features):,} features"
        each = np.mean([len(app) for app in corpus.apps])
        rows: list[Row] = [
            {"stage": f"read {shape}, {each:.0f} each", "seconds": time.perf_counter() - began}
        ]
        seconds, memory, _ = measure_process(
            ["-m", "deepxplore", "train", "drebin", "--data", data, "--out", weights]
        )
        accuracy = json.loads((weights / "metrics.json").read_text())["Drebin-1"]["test_accuracy"]
        rows.append({"stage": f"train, to {accuracy:.1%}", "seconds": seconds, "peak MB": memory})
        for method, weight, seeds in (
            ("deepxplore", 1, 45),
            ("deepxplore", 3, 90),
            ("guided", 1, 500),
        ):
            command = [ROOT / "Drebin/gen_diff.py", weight, 0.5, setup.size(seeds), 50, 0, "--json"]
            places = [
                "--data",
                data,
                "--weights",
                weights,
                "--out",
                Path(scratch, f"{method}{weight}"),
            ]
            seconds, memory, output = measure_process(
                [*command, *places, "--method", method, "--no-shrink"]
            )
            result = json.loads(output)
            found = result["counts"]["found"]
            label = method if method == "guided" else f"{method}, λ1 = {weight}"
            stage = f"{label}: {found} findings from {found + result['counts']['not_found']} seeds"
            rate = found / result["seconds"]["search"]
            rows.append({"stage": stage, "seconds": seconds, "peak MB": memory, "findings/s": rate})
    return rows
