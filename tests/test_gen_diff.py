"""The MNIST command line, as a user meets it."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.cli.parsing import pair
from helpers import ROOT, assert_refused, idx_bytes

pytestmark = pytest.mark.slow

GOOD = ["lighting", "1", "0.1", "10", "20", "50", "0"]


def test_the_main_job_in_a_new_process_with_no_data():
    command = [sys.executable, ROOT / "MNIST/gen_diff.py", *GOOD]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "mlxtend" in done.stderr and "deepxplore fetch mnist" in done.stderr
    assert not any(
        noise in done.stderr for noise in ("WARNING", "oneDNN", "cuda", "I0000", "E0000")
    )
    [folder] = Path("generated_inputs").iterdir()
    info = json.loads((folder / "run.json").read_text())
    assert info["format"] == 3 and info["data"]["embedded"] and info["counts"]["seeds"] == 20
    assert f"{info['counts']['found']} findings" in done.stdout and info["counts"]["found"] > 0
    assert (folder / "contact_sheet.png").is_file()
    replayed = subprocess.run(
        [sys.executable, "-m", "deepxplore", "replay", folder], capture_output=True
    )
    assert replayed.returncode == 0


@pytest.mark.parametrize(
    "words", [["--help"], ["lighting", "x"], ["occl", *GOOD[1:], "-occl_size", "99x2"]]
)
def test_help_and_argument_errors_import_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", ROOT / "MNIST/gen_diff.py", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"tensorflow", "keras", "pandas", "scipy"}
    assert done.returncode == (0 if words == ["--help"] else 2)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["sunset", *GOOD[1:]], "lighting, occl or blackout"),
        (GOOD[:-1], "six numbers"),
        (["light", "nan", *GOOD[2:]], "λ1 must be"),
        (["light", "1", "0.1", "-10", "20", "50", "0"], "step must be"),
        (["light", "1", "0.1", "10", "2.5", "50", "0"], "seeds must be"),
        ([*GOOD[:-1], "1"], "threshold must be"),
        ([*GOOD, "-t", "3"], "0, 1 or 2"),
        ([*GOOD, "-occl_size", "5,5"], "does not use -occl_size"),
        (["blackout", *GOOD[1:], "-sp", "1,1"], "does not use -sp"),
        (["occl", *GOOD[1:], "-occl_size", "0,5"], "at least 1"),
        (["occl", *GOOD[1:], "-sp", "20,20"], "does not fit the 28x28"),
        ([*GOOD, "--data", "nowhere"], "nowhere does not exist"),
        ([*GOOD, "--out", "taken"], "never overwritten"),
        ([*GOOD, "--out", "taken/file/run"], "cannot be written"),
        ([*GOOD, "--weights", "taken"], "Model1.h5"),
    ],
)
def test_bad_arguments(cli, words, expected):
    Path("taken").mkdir()
    Path("taken/file").touch()
    assert_refused(cli(*words, dataset="mnist"), expected)
    assert not Path("generated_inputs").exists()


@pytest.mark.parametrize("text", ["5,4", "5x4", "(5,4)", "(5, 4)"])
def test_sizes(text):
    assert pair(text) == [5, 4]


@pytest.mark.parametrize("form", ["idx", "gzip", "gzip without suffix", "npz"])
def test_data_formats(digits, form):
    images = digits.load(range(7)).astype("uint8")[..., 0]
    Path("data").mkdir()
    if form == "npz":
        np.savez_compressed("data/mnist.npz", x_train=images[:2], x_test=images)
    else:
        content = idx_bytes(images) if form == "idx" else gzip.compress(idx_bytes(images))
        Path("data/t10k-images-idx3-ubyte" + ".gz" * (form == "gzip")).write_bytes(content)
    seeds = dx.load_dataset("mnist").seeds("data")
    assert (seeds.load(range(len(seeds)))[..., 0] == images).all() and not seeds.stand_in


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"<html>", lambda b: gzip.compress(b)[:40]]
)
def test_damaged_data(cli, damage):
    path = Path("cache/mnist/t10k-images-idx3-ubyte")
    path.parent.mkdir(parents=True)
    path.write_bytes(damage(idx_bytes(np.ones((3, 28, 28), "uint8"))))
    assert_refused(cli(*GOOD, dataset="mnist"), path.name)


@pytest.mark.parametrize("damage", ["truncated", "swapped"])
def test_damaged_weights(cli, damage):
    shutil.copytree(ROOT / "MNIST/weights", "weights")
    second = Path("weights/Model2.safetensors")
    third = Path("weights/Model3.safetensors").read_bytes()
    second.write_bytes(third if damage == "swapped" else third[:999])
    assert_refused(cli(*GOOD, "--weights", "weights", dataset="mnist"), second, "LeNet-4")


def test_train_then_search_with_those_weights(cli):
    seeds = dx.load_dataset("mnist").embedded_seeds(None)
    images, labels = seeds.load(range(5000)).astype("uint8")[..., 0], seeds.labels
    split = {
        "x_train": images[::2],
        "y_train": labels[::2],
        "x_test": images[1::10],
        "y_test": labels[1::10],
    }
    np.savez("mnist.npz", **split)
    assert cli("train", "mnist", "--data", "mnist.npz", "--epochs", 2).status == 0
    measured = json.loads(Path("trained/mnist/metrics.json").read_text())
    for model in dx.load_dataset("mnist").models("trained/mnist"):
        accuracy = (model.scores(images[1::10, ..., None]).argmax(axis=1) == labels[1::10]).mean()
        assert accuracy == pytest.approx(measured[model.name]["test_accuracy"]) and accuracy > 0.6
