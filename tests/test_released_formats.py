"""What users stored with a released version still opens. tests/released/ is never rewritten.

The files are as the release wrote them, except that the paths in run.json were made relative, the
system's name was shortened, and reports and contact sheets were left out.

In 0.1.0/, every image of x.npy has a mean of 100. a.keras says class 1 above a mean of 125.5, and
b.keras above 175. Their first filter gives each quarter's mean, and the second 120 less that.
young.keras says class 1 once age + income / 100 passes 50.5, and old.keras once it passes 90.5.
In format-2/, lender.py treats the sexes differently at incomes from 41 to 60, which 3 rows have.
"""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import deepxplore as dx
from deepxplore import toolkit
from helpers import assert_refused

STORED = Path(__file__).parent / "released"
# For each run of 0.1.0: its models, its seeds that already disagreed, were found and were not
# found, and whether it is complete.
RUNS = {
    "images": (["a.keras", "b.keras"], [0, 2, 0], True),
    "table": (["young.keras", "old.keras"], [1, 3, 1], True),
    "maxplore": (["a.keras"], [0, 8, 0], True),
    "functions": (["mean", "capped"], [0, 2, 0], True),
    "interrupted": (["a.keras", "b.keras"], [0, 2, 0], False),
    "interrupted-pdf": (["PDF-1", "PDF-2", "PDF-3"], [0, 1, 0], False),
}
STATUSES = ("already_disagreed", "found", "not_found")


@pytest.fixture
def format_1(isolated):
    shutil.copytree(STORED / "format-1", ".", dirs_exist_ok=True)


@pytest.fixture
def format_2(isolated):
    shutil.copytree(STORED / "format-2", ".", dirs_exist_ok=True)


@pytest.fixture
def stored(isolated):
    shutil.copytree(STORED / "0.1.0", ".", dirs_exist_ok=True)


def listed_seeds(run):
    return sorted(row["seed"] for status in STATUSES for row in run.rows(status))


def test_an_interrupted_run_of_format_1_says_how_to_go_on(cli, format_1):
    assert len(dx.Run("run").inputs()) == 2 and "incomplete" in cli("report", "run").out
    assert cli("replay", "run").status == 0
    assert_refused(cli("resume", "run"), "Start the run again", dx.Run("run").record.command)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("robustness", "takes at least 8 labelled seeds, and there are 2"),
        ("fairness", "depends on sex in 3 of 12 real rows"),
        ("check", "Broken"),
    ],
)
def test_a_run_of_format_2_reports_and_replays(cli, format_2, name, answer):
    before = Path(name, "run.json").read_text()
    assert answer in cli("report", name).out and answer in Path(name, "report.html").read_text()
    run, result = dx.Run(name), dx.replay(name, allow_code=True)
    assert run.question.name == name and json.loads(before).keys() <= run.info.keys()
    assert result.ok and result.total == json.loads(before)["counts"]["found"]
    assert result.total or name == "check"
    assert Path(name, "run.json").read_text() == before


@pytest.mark.parametrize(("name", "seeds"), [("interrupted", 4), ("interrupted-fairness", 12)])
def test_a_run_of_format_2_resumes(cli, format_2, name, seeds):
    before = dx.Run(name).findings
    assert cli("resume", name, "--allow-code").status == 0
    run = dx.Run(name)
    assert run.complete and listed_seeds(run) == list(range(seeds))
    assert run.findings[: len(before)] == before and dx.replay(run, allow_code=True).ok


def test_a_profile(format_1):
    profile = dx.Profile.load("neurons.profile")
    np.testing.assert_array_equal([profile.low, profile.high], [[1, -2], [3, 4]])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(stored, name):
    run, (models, counts, complete) = dx.Run(name), RUNS[name]
    assert (run.model_names, run.complete) == (models, complete)
    assert [run.counts[status] for status in STATUSES] == counts
    assert json.loads(Path(name, "run.json").read_text()).keys() <= run.info.keys()
    lines = map(json.loads, Path(name, "findings.jsonl").read_text().splitlines())
    for finding, line in zip(run.findings, lines, strict=True):
        for key, value in line.items():
            assert (finding.extra[key] if key in finding.extra else getattr(finding, key)) == value
    change = np.abs(run.inputs() - run.seeds())
    assert change.shape == (counts[1], *run.space.shape)
    assert [own.max() for own in change] == pytest.approx(list(run.to_dataframe()["linf"]))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reports_and_replays(cli, stored, name):
    models, counts, complete = RUNS[name]
    result = cli("report", name)
    assert result.status == 0 and ("incomplete" in result.out) != complete
    page = Path(name, "report.html").read_text(encoding="utf-8")
    assert all(model in page and model in result.out for model in models)
    result = cli("replay", name, "--json", *["--allow-code"] * (name == "functions"))
    assert result.status == 0 and json.loads(result.out)["confirmed"] == list(range(counts[1]))


def test_images_and_their_coverage(stored):
    run = dx.Run("images")
    assert (run.seeds() == np.load("x.npy")[[3, 2]]).all() and (
        run.inputs() == run.seeds() + 26
    ).all()
    assert run.coverage == json.loads(Path("images/run.json").read_text())["coverage"]
    both = np.concatenate([run.seeds(), run.inputs()])
    for own in run.coverage["models"]:
        now = dx.coverage(own["model"], both, dx.NeuronCoverage(0.25), preprocess="none")
        assert now.layers == own["with_findings"]["layers"]


def test_a_table_keeps_its_columns_and_rules(stored):
    run = dx.Run("table")
    assert list(run.space.names) == ["age", "income", "city_paris", "city_rome"]
    assert run.inputs().tolist() == [[46, 500, 1, 0], [41, 1000, 1, 0], [36, 1500, 0, 1]]
    Path("features.csv").unlink()
    row = Path("table", run.findings[0].file)
    row.write_text(row.read_text().replace("500", "600"))  # Income is frozen.
    result = dx.replay(run)
    assert (list(result.problems), result.confirmed) == ([0], [1, 2])


def test_a_new_range_is_checked_against_its_stored_bound(stored):
    run = dx.Run("maxplore")
    assert {finding.kind for finding in run} == {"new_range"}
    shutil.copy(Path("maxplore", run.findings[0].seed_file), Path("maxplore", run.findings[0].file))
    assert dx.replay(run).confirmed == list(range(1, 8))


def test_stored_code_runs_only_when_allowed(cli, stored):
    result = cli("replay", "functions")
    assert result.status == 2 and "--allow-code" in result.err


@pytest.mark.parametrize(("granularity", "neurons"), [("channel", 4), ("position", 10)])
def test_a_profile_still_belongs_to_its_model(cli, stored, granularity, neurons):
    old = dx.Profile.load(f"{granularity}.profile")
    new = dx.profile("a.keras", "x.npy", granularity, preprocess="none")
    assert (old.layers, old.count, old.granularity) == (new.layers, 6, granularity)
    for name in ("low", "high", "mean", "deviation"):
        np.testing.assert_allclose(getattr(old, name), getattr(new, name), atol=1e-4)

    np.save("extremes.npy", np.uint8([np.zeros((8, 8, 1)), np.full((8, 8, 1), 255)]))
    words = ["--inputs", "extremes.npy", "--preprocess", "none", "--criterion", "snac", "--json"]
    words += ["--profile", f"{granularity}.profile"]
    result = json.loads(cli("coverage", "a.keras", *words).out)
    assert result["covered"] == result["total"] == neurons
    result = cli("coverage", "b.keras", *words)
    assert result.status == 2 and f"{granularity}.profile" in result.err


@pytest.mark.parametrize(("folder", "error"), [("weights", 0), ("weights-half", 1e-3)])
def test_weights(stored, folder, error):
    saved = keras.saving.load_model("a.keras")
    [network] = toolkit.load_networks(Path(folder), [lambda: keras.models.clone_model(saved)])
    for found, wanted in zip(network.get_weights(), saved.get_weights(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=error)
