"""Whole commands, from the start of the process to its end, in turns with an earlier release."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import deepxplore as dx

from .common import ROOT, Row, Setup, measure_process, print_phases

RESNET, VIT = "timm:resnet18.a1_in1k", "hf:google/vit-base-patch16-224"
COMMANDS = {
    "help": "--help",
    "missing": "check missing.onnx other.onnx --seeds .",
    "fairness": f"fairness {ROOT}/examples/loans.py:new --seeds loans.csv --protected sex",
    "camera": "run old.keras new.keras --seeds photos --preprocess unit --labels folders "
    "--constraint camera",
    "resnet": f"check {RESNET} resnet.onnx --seeds photographs",
    "vit": f"check {VIT} vit.onnx --seeds photographs",
    "imagenet": "run --dataset imagenet --models modern --max-seeds 40",
    "paper": "lighting 1 0.1 10 20 50 0 --models hub",
}


def _prepare(name: str, folder: Path, setup: Setup) -> None:
    if example := {"fairness": "loans.py", "camera": "images.py"}.get(name):
        measure_process([ROOT / "examples" / example], cwd=folder)
    if name not in ("resnet", "vit"):
        return
    if setup.photos is None or not setup.photos.is_dir():
        raise dx.InputError("This benchmark needs photographs. Give a folder with --photos.")
    (folder / "photographs").mkdir(exist_ok=True)
    for path in sorted(setup.photos.rglob("*.JPEG"))[:32]:
        shutil.copy(path, folder / "photographs")
    measure_process(["-m", "samples.export", RESNET if name == "resnet" else VIT, folder / name])


def _install(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder / "clone", check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "release", folder / "clone"], check=True)
    return folder / "release"


def _once(name: str, folder: Path, release: Path | None) -> tuple[Row, Path]:
    out = Path(tempfile.mkdtemp(dir=folder))
    program = [ROOT / "ImageNet/gen_diff.py"] if name == "paper" else ["-m", "deepxplore"]
    words = [*program, *COMMANDS[name].split(), *(["--out", out] if name != "help" else [])]
    environment = os.environ | ({"PYTHONPATH": str(release)} if release else {})
    seconds, memory, _ = measure_process(
        words, 2 * (name == "missing"), cwd=folder, env=environment
    )
    row: Row = {"seconds": seconds, "peak MB": memory}
    if name in ("imagenet", "paper"):
        run = dx.Run(out)
        row["found"] = run.counts["found"]
        row["findings a minute"] = 60 * row["found"] / run.info["seconds"]["search"]
        row["median change"] = statistics.median([one.distance["linf"] for one in run] or [0])
    return row, out


def _outcomes(folder: Path) -> set[tuple[str, str, str]]:
    kinds = ("findings", "not_found", "already_disagreed")
    lines = ((k, x) for k in kinds for x in (folder / f"{k}.jsonl").read_text().splitlines())
    return {(kind, (row := json.loads(x))["seed"], row.get("reason", "")) for kind, x in lines}


def run(setup: Setup) -> list[Row]:
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        versions: dict[str, Path | None] = {"this": None}
        versions |= {setup.release: _install(setup.release, folder)} if setup.release else {}
        for name in setup.only or COMMANDS:
            _prepare(name, folder, setup)
            turns = [
                {version: _once(name, folder, path) for version, path in versions.items()}
                for _ in range(setup.repeats)
            ]
            for version in versions:
                rows = [turn[version][0] for turn in turns]
                figures = {key: [row[key] for row in rows] for key in rows[0]}
                table.append({"command": name, "version": version, **figures})
            if (info := turns[0]["this"][1] / "run.json").exists():
                print(name, end="\n\n")
                print_phases(json.loads(info.read_text()))
            if name == "paper" and setup.release:
                ours, theirs = (_outcomes(out) for _, out in turns[0].values())
                print(f"{len(ours & theirs)} of {len(ours)} seeds have the same outcome.\n")
    return table
