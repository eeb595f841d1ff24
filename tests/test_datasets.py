"""What all data sets have in common."""

import json
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.toolkit import publishers
from helpers import ROOT, assert_refused

pytestmark = pytest.mark.slow

COMMAND = ["lighting", 1, 0.1, 10, 20, 50, 0, "--out", "run"]


@pytest.mark.parametrize("name", ["driving", "pdf", "drebin"])
def test_the_main_command_with_no_data(cli, name):
    result = cli(*COMMAND, dataset=name)
    run = dx.Run("run")
    assert result.status == 0 and run.counts["found"] > 0 and run.info["data"]["generated"]
    for text in (result.out + result.err, Path("run/report.html").read_text()):
        assert "generated seeds" in text and f"deepxplore fetch {name}" in text
    assert ("its own constraint" in result.err) == (name != "driving")
    assert cli("replay", "run").status == 0


@pytest.mark.parametrize(
    ("name", "words", "least"),
    [
        ("driving", ["occl", 1, 0.1, 10, 40, 50, 0], 0.5),
        ("pdf", [2, 0.1, 0.1, 300, 50, 0], 0.5),
        ("drebin", [1, 0.5, 300, 50, 0], 0.9),
    ],
)
def test_yield_on_real_seeds_with_the_papers_defaults(cli, shared, name, words, least):
    assert cli(*words, "--data", shared / "data", "--out", "run", dataset=name).status == 0
    run = dx.Run("run")
    assert not run.info["data"]["embedded"]
    assert run.counts["found"] >= least * (run.counts["found"] + run.counts["not_found"])
    assert dx.replay(run).ok


@pytest.mark.parametrize(
    ("name", "neurons"),
    [("driving", [1560, 1560, 844]), ("pdf", [404, 604, 804]), ("drebin", [404, 104, 214])],
)
def test_neuron_counts(name, neurons):
    dataset = dx.load_dataset(name)
    assert [dx.coverage(m, dataset.seeds().select([0])).total for m in dataset.models()] == neurons


@pytest.mark.parametrize("name", ["driving", "imagenet", "pdf", "drebin"])
def test_a_folder_without_the_data_is_an_error(cli, name):
    Path("empty").mkdir()
    assert_refused(cli(*COMMAND, "--data", "empty", dataset=name), "empty")


def test_data_set_folders_use_only_public_names():
    for path in (
        file for command in ROOT.glob("*/gen_diff.py") for file in command.parent.glob("*.py")
    ):
        for line in path.read_text().splitlines():
            if line.strip().startswith(("from deepxplore.", "import deepxplore.")):
                is_toolkit = line.startswith("from deepxplore.toolkit import ")
                assert is_toolkit or line == "from deepxplore.cli import gen_diff", path


def test_fetch_checks_files_against_gits_own_hashes(cli, server, monkeypatch):
    monkeypatch.setattr(publishers, "GITHUB_API", server.url)
    monkeypatch.setattr(publishers, "GITHUB_FILES", server.url)
    place, commit = "peikexin9/deepxplore", "7ab6a0246c9244195f11ce37ed60b35a1132208e"
    hello = (
        "ce013625030ba8dba906f756967f9e9ca394464a"  # From `echo hello | git hash-object --stdin`.
    )
    tree = [
        {"path": path, "type": "blob", "sha": hello} for path in ("ImageNet/seeds/a.JPEG", "README")
    ]
    server.files[f"/repos/{place}/git/trees/{commit}?recursive=1"] = json.dumps(
        {"tree": tree}
    ).encode()
    server.files[f"/{place}/{commit}/ImageNet/seeds/a.JPEG"] = b"jello\n"
    assert_refused(cli("fetch", "imagenet"), "checksum")
    assert dx.load_dataset("imagenet").find_data() is None
    server.files[f"/{place}/{commit}/ImageNet/seeds/a.JPEG"] = b"hello\n"
    assert cli("fetch", "imagenet").status == 0
    assert Path("cache/imagenet/seeds/a.JPEG").read_bytes() == b"hello\n"


def test_fetch_from_figshare(cli, server, monkeypatch):
    monkeypatch.setattr(publishers, "FIGSHARE_API", server.url)
    file = {
        "name": "drebin.csv",
        "download_url": server.url + "/1",
        "computed_md5": "b1946ac92492d2347c6235b4d2611184",
    }
    server.files.update(
        {"/articles/5854653": json.dumps({"files": [file]}).encode(), "/1": b"hello\n"}
    )
    assert cli("fetch", "drebin").status == 0
    assert Path("cache/drebin/drebin.csv").read_bytes() == b"hello\n"


@pytest.mark.parametrize(("name", "least"), [("pdf", 0.94), ("drebin", 0.95)])
def test_shipped_detectors_are_accurate(shared, name, least):
    dataset = dx.load_dataset(name)
    if name == "pdf":
        seeds = dataset.seeds(shared / "data")
        rows, labels = seeds.load(range(10_000)), seeds.labels
    else:
        from deepxplore_datasets.drebin.data import is_held_out, read_corpus

        corpus = read_corpus(shared / "data/drebin")
        test = is_held_out(corpus.keys())
        rows = np.array([np.isin(np.arange(215), app) for app in corpus.apps])
        assert not set(map(bytes, rows[test])) & set(map(bytes, rows[~test]))
        rows, labels = rows[test], corpus.labels[test]
    for model in dataset.models():
        assert (model.scores(rows).argmax(axis=1) == labels).mean() >= least
