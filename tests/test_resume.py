"""A run that is cut short, or whose model misbehaves, loses nothing else."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import deepxplore as dx
from deepxplore.runs import inputs
from helpers import assert_refused, brightness_judge, ramps

RUN = ["run", "a.keras", "b.keras", "--seeds", "x.npy", "--preprocess", "none", "--batch-size", 4]


@pytest.fixture
def cut_short(cli, monkeypatch):
    brightness_judge(125.5).save("a.keras")
    brightness_judge(175).save("b.keras")
    np.save("x.npy", ramps(20))

    def run(error):
        encode, calls = inputs.encode, iter(range(15))
        with monkeypatch.context() as patch:

            def failing(*arguments):
                if next(calls, None) is None:
                    raise error
                return encode(*arguments)

            patch.setattr(inputs, "encode", failing)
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
    lost = [(row["seed"], row["reason"]) for row in run.rows("not_found")]
    assert lost == [(5, "a model failed")] * (trouble != "memory") and run.counts[
        "found"
    ] == 12 - len(lost)
