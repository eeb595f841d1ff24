"""Drebin at its real size. The real set is given out on request only, so this one is generated."""

import hashlib
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from deepxplore_datasets.drebin.data import read_corpus

from .common import ROOT, Row, Setup, measure_process

_KINDS = ("activity", "url", "url", "permission", "api_call", "service_receiver", "activity", "url")
# Leaves the classes about as hard to tell apart as the real ones (the paper has 93 to 99%).
_CLASS_CONTRAST = 0.4


def write_corpus(folder: Path, apps: int, malware: int, features: int) -> None:
    """About 47 features an app: a few rare ones, and common ones that hint at its class."""
    rng, common = np.random.default_rng(0), min(2000, features // 2)
    names = [f"{_KINDS[index % len(_KINDS)]}::generated{index}" for index in range(features)]
    popularity = 1 / np.arange(10, common + 10)
    shares = [popularity * rng.lognormal(0, _CLASS_CONTRAST, common) for _ in range(2)]
    shares = [np.minimum(0.95, 43.5 * share / share.sum()) for share in shares]
    rare = np.array_split(rng.permutation(np.arange(common, features)), apps)
    (folder / "feature_vectors").mkdir(parents=True)
    hashes = [hashlib.sha256(str(app).encode()).hexdigest() for app in range(apps)]
    for app, name in enumerate(hashes):
        own = [*np.flatnonzero(rng.random(common) < shares[app < malware]), *rare[app]]
        (folder / "feature_vectors" / name).write_text("".join(f"{names[i]}\n" for i in own))
    families = "".join(f"{name},Generated\n" for name in hashes[:malware])
    (folder / "sha256_family.csv").write_text("sha256,family\n" + families)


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
