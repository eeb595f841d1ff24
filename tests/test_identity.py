"""A run knows its models, seeds and lines again, and ends cleanly however it is stopped."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.tree import DecisionTreeClassifier

import deepxplore as dx
from deepxplore.api import replay as replaying
from deepxplore.core import hashing, stopping
from deepxplore.resolve import models as resolving
from deepxplore.runs import answers
from helpers import assert_refused, linear, listed_seeds, ramps, write_judges

pytestmark = pytest.mark.slow

METERS = """
import ctypes, os, time
from pathlib import Path

def means(batch):
    return batch.mean(axis=(1, 2, 3))[:, None]

def mean(words=frozenset({"hashed", "in", "any", "order"})):
    return lambda batch: means(batch) + 0 * len(words) + float(os.environ.get("SHIFT", 0))

def capped():
    def meter(batch):
        if Path("run/findings.jsonl").exists() and Path("run/findings.jsonl").stat().st_size:
            if os.environ.get("HANG") == "python":
                Path("hanging").touch()
                time.sleep(600)
            if os.environ.get("HANG") == "native":
                lock, library = ctypes.create_string_buffer(64), ctypes.CDLL(None)
                library.pthread_mutex_lock(lock)
                Path("hanging").touch()
                library.pthread_mutex_lock(lock)
        return means(batch).clip(max=120)
    return meter
"""
RUN = ["run", "meters.py:mean", "meters.py:capped", "--seeds", "x.npy", "--preprocess", "none"]
RUN += ["--output", "regression", "--tolerance", "10.5", "--batch-size", "2", "--out", "run"]
CUT_SHORT = {"out": "run", "batch_size": 2, "time_limit": 1e-6, "report": False}
RELEASED = Path(__file__).parent / "released/0.1.0"


@pytest.fixture
def meters(isolated):
    Path("meters.py").write_text(METERS)
    np.save("x.npy", ramps(12))


def means(batch):
    return batch.mean(axis=(1, 2, 3))[:, None]


def capped(batch, top=120):
    return means(batch).clip(max=top)


def explore(models=(means, capped), **options):
    options = {"preprocess": "none", "output": "regression", "tolerance": 10.5} | options
    return dx.explore(list(models), ramps(12), **options)


def edit_lines(edit, path="run/findings.jsonl"):
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in edit(rows) or rows))


def reopen(folder="run"):
    """As if it had been killed just before its end."""
    Path(folder, "run.json").write_text(json.dumps(dx.Run(folder).info | {"complete": False}))


def start(*words, grace=10, **environment):
    program = f"import deepxplore.cli as c, deepxplore.core.stopping as s; s.GRACE_SECONDS={grace}"
    command = [sys.executable, "-c", f"{program}; raise SystemExit(c.main())", *words]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    )


def finish(process):
    try:
        errors = process.communicate(timeout=90)[1]
    finally:
        process.kill()
    assert "Traceback" not in errors
    return process.returncode, errors


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.02)


class Meter:
    def __init__(self, top):
        self.top, self.calls = top, 0

    def predict(self, batch):
        self.calls += 1
        return capped(batch, self.top)


def fingerprint(model):
    return dx.load_model(model).fingerprint()


@pytest.mark.parametrize(
    "make",
    [
        lambda top: lambda batch: capped(batch, top),
        lambda top: lambda batch, top=top: capped(batch, top),
        lambda top: eval(f"lambda batch: capped(batch, {top})"),
        lambda top: eval("lambda batch: batch.clip(max=top)", {"top": np.array([top])}),
        lambda top: partial(capped, top=top),
        lambda top: Meter(top).predict,
        lambda top: DecisionTreeClassifier().fit([[0], [top]], [0, 1]).predict_proba,
    ],
)
def test_functions_that_agree_on_the_seeds_have_other_hashes(make):
    assert fingerprint(make(120)) == fingerprint(make(120)) != fingerprint(make(130))


def test_calls_leave_a_hash_as_it_was():
    count, log, cell, meter = 0, [], [0], Meter(120)

    def counting(batch):
        nonlocal count
        count += 1
        cell[0] += 1
        log.append(len(batch))
        return meter.predict(batch)

    before = fingerprint(counting)
    counting(ramps())
    assert fingerprint(counting) == before


def test_caches_in_defaults_and_logs_of_lambdas_leave_a_hash_as_it_was():
    log = []

    def caching(batch, cache={}):  # noqa: B006
        return cache.setdefault(len(batch), means(batch))

    for function in (caching, lambda batch: log.append(1) or means(batch)):
        before = hashing.stable_hash(function)
        function(ramps())
        assert hashing.stable_hash(function) == before and before.startswith("fn:")


def test_a_global_that_is_named_like_an_attribute_does_not_count():
    function = eval("lambda batch: batch.run()", variables := {})
    before = hashing.stable_hash(function)
    variables["run"] = 1
    assert hashing.stable_hash(function) == before


def test_plain_data_keeps_the_hash_that_run_folders_store():
    assert (
        hashing.data_hash([["Dense", "relu"], {"rows": (0, 8)}, np.arange(3.0)])[:16]
        == "ed7c65c26b5fa9ae"
    )


def test_a_keras_hash_sees_activations_but_no_names():
    relu, again, tanh = (linear([[1, 2]], [0, 0], own) for own in ("relu", "relu", "tanh"))
    relu.save("relu.keras")
    assert fingerprint(relu) == fingerprint(again) == fingerprint("relu.keras") != fingerprint(tanh)


def test_functions_replay_in_another_process_unless_they_changed(cli, meters):
    assert finish(start(*RUN, PYTHONHASHSEED="7"))[0] == 0
    assert "12 of 12 findings confirmed" in cli("replay", "run", "--allow-code").out
    Path("meters.py").write_text(METERS.replace("max=120", "max=119"))
    assert_refused(cli("replay", "run", "--allow-code"), "capped has changed")


def test_resume_notices_behaviour_that_no_hash_shows(cli, meters, monkeypatch):
    cli(*RUN, "--time-limit", "0.000001")
    monkeypatch.setenv("SHIFT", "1")
    assert_refused(cli("resume", "run", "--allow-code"), "model mean changed")
    monkeypatch.setenv("SHIFT", "0.00001")
    assert cli("resume", "run", "--allow-code").status == 0


def test_functions_of_format_1_are_known_by_their_answers(cli):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    source = Path("meters.py").read_text()
    Path("meters.py").write_text(source.replace("120", "119"))
    assert cli("replay", "functions", "--allow-code").status == 1
    Path("meters.py").write_text(source)
    assert dx.replay("functions", allow_code=True).confirmed == [0, 1]
    assert dx.Run("functions").info["format"] == 1
    shutil.copy("images/seeds/000001.png", "images/seeds/000000.png")
    assert list(dx.replay("images").problems) == [0]


def test_resume_keeps_the_guesses(monkeypatch):
    seeds = ramps(12) + np.arange(12, dtype="uint8")[:, None, None, None]
    dx.explore([means, capped], seeds, preprocess="none", **CUT_SHORT)
    info = dx.Run("run").info
    info["settings"]["oracle"]["tolerance"] = 20.5  # As another version might have guessed.
    Path("run/run.json").write_text(json.dumps(info))
    done = dx.Run("run").counts["found"]
    monkeypatch.setattr(resolving, "infer", None)
    run = dx.explore([means, capped], seeds, preprocess="none", out="run", resume=True)
    assert run.complete and {finding.gap for finding in run.findings[done:]} == {21}


def test_a_moved_project(cli, monkeypatch, tmp_path):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    np.save("x.npy", ramps(12))
    models = [Path(name).resolve() for name in write_judges()[:2]]
    options = CUT_SHORT | {"out": "runs/of/today", "preprocess": "none"}
    dx.explore(models, Path("x.npy").resolve(), **options)
    monkeypatch.chdir(tmp_path)
    Path("old").rename("new")
    assert cli("resume", "new/runs/of/today").status == 0
    assert "12 of 12" in cli("replay", "new/runs/of/today").out
    Path("new/a.onnx").unlink()
    assert_refused(cli("replay", "new/runs/of/today"), "a.onnx", "--models")


@pytest.mark.parametrize(
    "change",
    [
        {"outputs": [132.0, 120.0]},
        {"seed_outputs": [100.0, 101.0]},
        {"gap": 12.0},
        {"margin": 3.0},
        {"dissenter": 1},
        {"near_tie": True},
        {"distance": {"l0": 64, "l1": 1984.0, "l2": 247.0, "linf": 31.0}},
        {"seed": 99},
        {"file": "inputs/000000.png", "seed_file": "seeds/000000.png"},
    ],
)
def test_replay_notices_an_edited_line(change):
    explore(out="run", report=False)
    edit_lines(lambda rows: rows[1].update(change))
    result = dx.replay("run", [means, capped])
    assert list(result.problems) == [1] and len(result.confirmed) == 11


def test_replay_notices_repeated_lines_and_prepares_once(monkeypatch):
    explore(out="run", report=False)
    calls, build = [], replaying.build_for
    monkeypatch.setattr(replaying, "choose_batch_size", lambda *_: 2)
    monkeypatch.setattr(replaying, "build_for", lambda *a, **k: calls.append(1) or build(*a, **k))
    assert dx.replay("run", [means, capped]).ok and len(calls) == 1
    edit_lines(lambda rows: rows[:1] * 12)
    result = dx.replay("run", [means, capped])
    assert result.confirmed == [0] and result.total == 12


def test_a_folder_of_images_that_holds_its_runs(cli):
    for number, pixels in enumerate(ramps(3)):
        Image.fromarray(pixels[..., 0]).save(f"{number}.png")
    for out in ("first", "run"):
        cli("run", *write_judges(), "--seeds", ".", "--out", out)
    assert sorted(finding.seed for finding in dx.Run("run")) == ["0.png", "1.png", "2.png"]
    for folder in ("seeds", "inputs"):  # Another seed, with equal answers and distances.
        shutil.copy(f"run/{folder}/000000.png", f"run/{folder}/000001.png")
    assert list(dx.replay("run").problems) == [1]


def test_a_journal_that_lost_lines_is_named(cli):
    explore(out="run", report=False)
    edit_lines(lambda rows: rows[:10])
    for command in ("report", "replay"):
        assert_refused(cli(command, "run"), "findings.jsonl", "10 of the 12")


@pytest.mark.parametrize("folder", ["inputs", "seeds"])
def test_the_seed_of_an_empty_file_is_searched_again(cli, meters, folder):
    cli(*RUN)
    before = dx.Run("run").findings
    reopen()
    Path("run", folder, "000003.png").write_bytes(b"")
    assert cli("resume", "run", "--allow-code").status == 0
    run = dx.Run("run")
    assert run.findings == [*before[:3], *before[4:], before[3]]
    assert dx.replay(run, allow_code=True).ok


class Within(dx.Constraint):
    def __init__(self, epsilon, rows=(0, 8)):
        super().__init__(epsilon=epsilon)
        self.rows, self.calls = rows, 0

    def project(self, seeds, inputs):
        self.calls += 1
        seeds[:, slice(*self.rows)] = inputs[:, slice(*self.rows)]
        return seeds


class Apart(dx.Tolerance):
    pass


class Above(dx.Criterion):
    def __init__(self, level):
        self.level = level

    def hits(self, values):
        return (values > self.level).any(axis=0)


@pytest.mark.parametrize(
    "change",
    [
        {"constraint": Within(50)},
        {"constraint": Within(60, (0, 4))},
        {"oracle": Apart(11)},
        {"criterion": Above(2)},
    ],
)
def test_resume_refuses_changed_settings_of_own_classes(change):
    models = [linear(np.full((64, 1), n / 64), [-100 * n], shape=(8, 8, 1)) for n in (2, 1)]
    parts = {"constraint": Within(60), "oracle": Apart(10), "criterion": Above(1)}
    parts |= {"tolerance": None, "method": dx.Random(iterations=2)}
    explore(models, **parts, **CUT_SHORT)
    with pytest.raises(dx.InputError, match=f"the setting .*{next(iter(change))[:7]}"):
        explore(models, **parts | change, out="run", resume=True)
    assert explore(models, **parts, out="run", resume=True, report=False).complete


def test_large_outputs_have_files_of_their_own(monkeypatch):
    ramp = np.linspace(0, 1, 128 * 128, dtype="float32").reshape(1, 128, 128)
    models = [
        lambda batch, meter=meter: meter(batch)[..., None] * ramp for meter in (means, capped)
    ]
    run = explore(models, out="run")
    for name in ("findings.jsonl", "report.html"):
        assert Path("run", name).stat().st_size < 60_000
    assert Path("run/outputs/000000.npz").stat().st_size < 1.01 * 4 * ramp.nbytes
    first = run.findings[0]
    assert first.outputs == [(own * ramp).ravel().tolist() for own in (131, 120)]
    assert first.seed_outputs == [(100 * ramp).ravel().tolist()] * 2
    np.savez("run/outputs/000001.npz", outputs=first.seed_outputs, seed_outputs=first.seed_outputs)
    Path("run/outputs/000002.npz").write_bytes(b"")
    assert list(dx.replay(run, models).problems) == [1, 2]
    monkeypatch.setattr(answers.StoredAnswers, "load", None)
    assert [finding.id for finding in run] == list(range(12))


def test_maps_of_labels_are_stored_small():
    labels = np.repeat(np.arange(2 * 256).reshape(2, -1), 64, axis=1)
    Path("map.npz").write_bytes(answers.encode({"outputs": labels}))
    assert Path("map.npz").stat().st_size < labels.nbytes / 50
    assert (np.load("map.npz")["outputs"] == labels).all()


def assert_resumable(cli):
    assert not dx.Run("run").complete and cli("resume", "run", "--allow-code").status == 0
    assert listed_seeds(dx.Run("run")) == list(range(12))


def test_a_time_limit_ends_a_model_that_hangs(cli, meters, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stopping, "GRACE_SECONDS", 1)
        patch.setenv("HANG", "python")
        result = cli(*RUN, "--time-limit", "1")
    assert "hangs" in result.err and dx.Run("run").info["stopped"] == "time limit reached"
    assert_resumable(cli)


def test_a_time_limit_ends_a_model_that_never_answers(monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.05)
    with pytest.raises(dx.InputError, match="have not answered"):
        explore([means, lambda batch: time.sleep(600)], time_limit=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="hangs on a lock of the GNU C library")
def test_a_time_limit_ends_native_code_that_hangs(cli, meters):
    status, errors = finish(start(*RUN, "--time-limit", "1", grace=1, HANG="native"))
    assert status == 1 and "hangs in native code" in errors
    assert_resumable(cli)


@pytest.mark.parametrize(("hang", "workers"), [("python", 0), ("native", 0), ("python", 1)])
def test_sigterm(cli, meters, hang, workers):
    if workers:  # They do not share our folder.
        Path("meters.py").write_text(METERS.replace('Path("', f'Path("{Path.cwd()}/'))
    process = start(*RUN, *["--workers", "1"] * workers, grace=1, HANG=hang)
    wait_for(Path("hanging").exists, process)
    process.terminate()
    status, errors = finish(process)
    assert status == 143 and (hang == "native" or "deepxplore resume run" in errors)
    info = dx.Run("run").info
    info["request"]["workers"] = None  # Resuming is quicker without.
    Path("run/run.json").write_text(json.dumps(info))
    assert_resumable(cli)


@pytest.mark.parametrize("program", [["-m", "deepxplore"], ["gen_diff.py"]])
def test_ctrl_c_during_imports(program):
    Path("gen_diff.py").write_text("from deepxplore.cli import gen_diff")
    Path("lazy_loader.py").write_text("import time; open('importing', 'w'); time.sleep(600)")
    process = subprocess.Popen(
        [sys.executable, *program, "--help"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(Path("importing").exists, process)
    process.send_signal(signal.SIGINT)
    assert finish(process) == (130, "Interrupted.\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_standard_output_on_a_full_disk():
    explore(out="run", report=False)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "deepxplore", "report", "run"]
        process = subprocess.Popen(command, stdout=full, stderr=subprocess.PIPE, text=True)
        status, errors = finish(process)
    assert status == 2 and "No space left" in errors
