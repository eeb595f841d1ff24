"""A run that is cut short, or whose model misbehaves, loses nothing else."""

import errno
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import deepxplore as dx
from deepxplore.runs import disk, layout
from helpers import assert_refused, brightness_judge, ramps, write_judges
from samples.kills import kill_and_resume, listed_seeds

pytestmark = pytest.mark.slow

RUN = ["run", "a.keras", "b.keras", "--seeds", "x.npy", "--preprocess", "none", "--batch-size", 4]


@pytest.fixture
def cut_short(cli, monkeypatch):
    brightness_judge(125.5).save("a.keras")
    brightness_judge(175).save("b.keras")
    np.save("x.npy", ramps(20))

    def run(error):
        encode, calls = dx.Space.encode, iter(range(15))
        with monkeypatch.context() as patch:

            def failing(*arguments):
                if next(calls, None) is None:
                    raise error
                return encode(*arguments)

            patch.setattr(dx.Space, "encode", failing)
            return cli(*RUN, "--out", "run")

    return run


@pytest.mark.parametrize(
    ("error", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space"), 2)]
)
def test_resume_accounts_for_every_seed_once(cli, cut_short, error, status):
    result = cut_short(error)
    assert result.status == status and "deepxplore resume run" in result.err
    with Path("run/findings.jsonl").open("a") as journal:
        journal.write('{"id": 7, "se')
    assert dx.Run("run").counts["found"] == 7 and "incomplete" in cli("report", "run").out
    assert (
        cli("resume", "run").status
        == cli("replay", "run").status
        == cli(*RUN, "--out", "whole").status
        == 0
    )
    run = dx.Run("run")
    assert run.complete and sorted(f.seed for f in run) == [f.id for f in run] == list(range(20))
    assert run.coverage == dx.Run("whole").coverage


def test_resume_refuses_changes_and_a_second_writer(cli, cut_short):
    cut_short(KeyboardInterrupt())
    with FileLock("run/.lock"):
        assert_refused(cli("resume", "run"), "Another process")
    seeds = ramps(20)
    seeds[13, 0, 0] += 1
    np.save("x.npy", seeds)
    shutil.copy("a.keras", "b.keras")
    assert_refused(cli("resume", "run"), "model b.keras, seed 13 changed")


@pytest.mark.parametrize("trouble", ["raises", "nan", "memory"])
def test_a_misbehaving_model_costs_only_its_seeds(trouble):
    def moody(batch):
        marked = batch[:, 0, 0, 0] == 0
        if trouble == "memory" and len(batch) > 3:
            raise MemoryError
        if trouble == "raises" and marked.any():
            raise RuntimeError("cannot do this one")
        means = np.where(marked & (trouble == "nan"), np.nan, batch.mean(axis=(1, 2, 3)))
        return np.column_stack([np.full(len(batch), 125.5), means])

    seeds = ramps(12)
    seeds[5, 0, 0] = 0
    run = dx.explore([moody, brightness_judge(175)], seeds, preprocess="none")
    failed = [(row["seed"], row["failed"]) for row in run.rows("already_disagreed")]
    assert failed == [(5, [0])] * (trouble != "memory")
    assert run.counts["found"] == 12 - len(failed)


def test_twenty_kills_lose_and_double_nothing():
    np.save("x.npy", ramps(2000))
    words = [*write_judges(), "--seeds", "x.npy", "--batch-size", 2]
    result = kill_and_resume(words, Path("run"), 2000, 20)
    assert result.pop("kills") == 20 and set(result.values()) == {2000}


def test_a_journal_that_the_disk_cuts_short(cli):
    np.save("x.npy", ramps(100))
    command = [sys.executable, "-m", "deepxplore", "run", *write_judges(), "--seeds", "x.npy"]
    done = subprocess.run(
        [*command, "--out", "run"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert done.returncode == 2 and "make room" in done.stderr and "Traceback" not in done.stderr
    assert not Path("run/findings.jsonl").read_text().endswith("\n")
    assert cli("resume", "run").status == 0
    assert listed_seeds(dx.Run("run")) == list(range(100))


@pytest.mark.parametrize("file", [layout.DOMAIN, layout.SEED_HASHES, layout.INFO, layout.REPORT])
def test_a_crash_before_the_first_seed_or_after_the_last(cli, monkeypatch, file):
    np.save("x.npy", ramps())
    put_in_place = Path.replace

    def crashing(partial, path):
        if path.name == file and Path("run", layout.INFO).exists():
            raise SystemExit
        put_in_place(partial, path)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", crashing)
        cli("run", *write_judges(), "--seeds", "x.npy", "--out", "run")
    assert dx.Run("run").counts["found"] == 4 * (file in (layout.INFO, layout.REPORT))
    assert cli("resume", "run").status == 0
    assert listed_seeds(dx.Run("run")) == [0, 1, 2, 3] and Path("run/report.html").exists()


def test_a_time_limit_leaves_a_run_that_can_be_resumed(cli):
    np.save("x.npy", ramps(200))
    words = ["run", *write_judges(), "--seeds", "x.npy", "--batch-size", 4, "--time-limit"]
    assert_refused(cli(*words, "soon"), "30m")
    result = cli(*words, "0.000001s", "--out", "run")
    assert result.status == 1 and "incomplete (time limit reached)" in result.out
    assert dx.Run("run").counts["seeds"] < 200 and Path("run/report.html").exists()
    assert cli("resume", "run").status == 0
    assert listed_seeds(dx.Run("run")) == list(range(200))
    assert "incomplete" not in Path("run/report.html").read_text()
    assert cli(*words, "2h", "--out", "whole").status == 0 and dx.Run("whole").complete


def test_a_folder_cannot_name_the_cluster_to_resume_on(cli, cut_short):
    cut_short(KeyboardInterrupt())
    info = dx.Run("run").info
    info["command"] += " --ray-address nowhere --workers 64"
    info["request"].update(ray_address="nowhere", on_cluster=True, workers=64)
    layout.write_json(Path("run/run.json"), info)
    result = cli("resume", "run")
    assert result.status == 0 and "Pass --ray-address" in result.err


def explore_with_a_full_disk(monkeypatch, writes, *arguments, **options):
    """The run, resumed after the disk has taken this many files and lines."""
    write, calls = disk._write, iter(range(writes))

    def failing(file, content):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, "No space")
        write(file, content)

    with monkeypatch.context() as patch, pytest.raises(dx.InputError, match="make room"):
        patch.setattr(disk, "_write", failing)
        dx.explore(*arguments, out=f"run{writes}", report=False, **options)
    return dx.explore(*arguments, out=f"run{writes}", report=False, resume=True, **options)


@pytest.mark.parametrize(
    "options", [{"coverage_goal": 0.3}, {"method": "deepxplore"}, {"method": "random"}]
)
def test_a_short_run_resumes_to_the_lines_of_an_unbroken_one(lenets, monkeypatch, options):
    seeds = dx.load_dataset("mnist").embedded_seeds(None).select(range(0, 5000, 125))
    whole = dx.explore(lenets, seeds, report=False, **options)
    for writes in (10, 30):
        run = explore_with_a_full_disk(monkeypatch, writes, lenets, seeds, **options)
        assert whole.counts["found"] and run.coverage == whole.coverage
        for journal in layout.JOURNALS.values():
            assert (run.folder / journal).read_text() == (whole.folder / journal).read_text()


def mean_above(threshold):
    return lambda batch: np.column_stack(
        [np.full(len(batch), threshold), batch.mean(axis=(1, 2, 3))]
    )


def test_a_long_run_loses_no_lucky_findings(monkeypatch):
    """Few draws succeed, so a finding that had to be made again would most likely be missed."""
    arguments = [mean_above(150.2), mean_above(151.2)], ramps(1).repeat(600, axis=0)
    options = {"preprocess": "none", "output": "logits", "batch_size": 16}
    options["method"] = dx.Random(iterations=10)
    whole = dx.explore(*arguments, report=False, **options)
    run = explore_with_a_full_disk(monkeypatch, 400, *arguments, **options)
    early = [[row for row in each.rows("found") if row["visit"] < 300] for each in (run, whole)]
    assert early[0] == early[1] != []


def test_a_model_that_failed_on_the_full_disk_is_asked_again(monkeypatch):
    def needs_the_disk(batch):
        if disk._write.__name__ == "failing" and (batch.mean(axis=(1, 2, 3)) > 140).any():
            raise OSError(errno.ENOSPC, "No space")
        return mean_above(150)(batch)

    arguments = [needs_the_disk, mean_above(175)], ramps(20)
    run = explore_with_a_full_disk(monkeypatch, 10, *arguments, preprocess="none", output="logits")
    assert run.counts["found"] == 20
