"""Real Ray processes, bound to loopback."""

import os
import pickle
import shutil
import socket
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

import deepxplore as dx
from deepxplore.cluster.hardware import Hardware
from deepxplore.cluster.pool import share_out
from deepxplore.cluster.session import kept_local
from deepxplore.cluster.shards import ShardedSearch
from deepxplore.judging.tracker import Tracker
from deepxplore.toolkit import keras
from helpers import ROOT, assert_refused, brightness_judge, ramps, shipped
from samples.kills import listed_seeds

NODE = {"num_cpus": 1, "include_dashboard": False, "resources": {"TPU": 0}}
GUARD = ROOT / "tests/loopback_only"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    contacts = tmp_path_factory.mktemp("cluster") / "contacts"
    with pytest.MonkeyPatch.context() as patch, kept_local():
        patch.setenv("PYTHONPATH", str(GUARD))
        patch.setenv("CONTACTS", str(contacts))
        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(**NODE)
    yield cluster
    cluster.shutdown()
    assert "outside" not in contacts.read_text()


@pytest.fixture
def two_nodes(cluster):
    return cluster.address


def judge(level):
    """A model that needs no TensorFlow, so that its workers start quickly."""
    return lambda batch: np.column_stack([np.full(len(batch), level), batch.mean(axis=(1, 2, 3))])


def explore(address, models=None, seeds=None, **options):
    models, seeds = models or [judge(125.5), judge(175)], ramps(40) if seeds is None else seeds
    options = {"preprocess": "none", "output": "logits", "batch_size": 4, **options}
    return dx.explore(models, seeds, ray_address=address, report=False, **options)


@pytest.mark.slow
def test_a_worker_killed_midway_costs_nothing(two_nodes, lenets, monkeypatch, caplog):
    seeds = dx.load_dataset("mnist").embedded_seeds(None).select(range(0, 5000, 10))
    deal, killed, nodes = ShardedSearch._deal, [], set()

    def whereabouts(_):
        return os.getpid(), ray.get_runtime_context().get_node_id()

    def deal_and_kill(self):
        members = self._pool.members
        if not killed and all(member.tasks for member in members):
            places = ray.get([member.actor.__ray_call__.remote(whereabouts) for member in members])
            nodes.update(node for _, node in places)
            killed.append(len(members[0].tasks))
            os.kill(places[0][0], 9)
        # One worker must not finish everything while the other still loads.
        return deal(self) if killed or all(m.room is not None for m in members) else []

    monkeypatch.setattr(ShardedSearch, "_deal", deal_and_kill)
    criteria = [dx.NeuronCoverage(0.75), dx.KMNC(dx.profile(lenets[1], seeds), 100), dx.TKNP(2)]
    options = {"method": "deepxplore", "constraint": "occlusion", "batch_size": 32}
    run = dx.explore(lenets, seeds, criterion=criteria, ray_address=two_nodes, **options)

    assert killed[0] > 0 and len(nodes) == 2 and "A worker died" in caplog.text
    assert run.complete and listed_seeds(run) == sorted(seeds.names)
    assert run.counts["found"] > 100 and dx.replay(run, lenets).ok
    assert run.info["machine"]["workers"] == 2 and run.info["model_calls"] > 3 * 500
    for model, criterion, merged in zip(lenets, criteria, run.coverage["models"], strict=True):
        found, plain = (dx.coverage(model, inputs, criterion) for inputs in (run, seeds))
        for key, own in (
            ("findings", found),
            ("seeds", plain),
            ("with_findings", found.merge(plain)),
        ):
            assert merged[key]["layers"] == own.layers


@pytest.mark.slow
def test_a_time_limit_and_resume_on_a_cluster(two_nodes):
    def read(position):
        return seeds[position] if position != 7 else dx.load_seeds("pictures").read(1)

    seeds = ramps(300)
    Path("pictures").mkdir()
    keras.utils.save_img("pictures/a.png", seeds[0])
    Path("pictures/b.png").write_text("no picture")
    source = dx.Seeds(dx.Space.image(8, 8, 1), range(300), read)
    run = explore(two_nodes, seeds=source, time_limit=1e-3, out="run")
    assert not run.complete and run.counts["seeds"] < 299
    run = explore(two_nodes, seeds=source, out="run", resume=True)
    assert listed_seeds(run) == list(range(300)) and run.counts["found"] == 299


@pytest.mark.slow
def test_seeds_that_kill_every_worker_end_the_run_resumably(two_nodes):
    driver = os.getpid()

    def fatal(batch):
        if os.getpid() != driver and (batch[:, 0, 0, 0] == 0).any():
            os._exit(1)
        return judge(125.5)(batch)

    seeds = ramps(12)
    seeds[11, 0, 0] = 0
    with pytest.raises(dx.InputError, match="died 5 times on the same seeds"):
        explore(two_nodes, [fatal, judge(175)], seeds, out="run", workers=1)
    run = explore(None, [fatal, judge(175)], seeds, out="run", resume=True)
    assert listed_seeds(run) == list(range(12))


@pytest.mark.slow
def test_a_model_that_changes_on_the_way_is_refused(two_nodes):
    driver = os.getpid()

    def homesick(batch):
        return judge(125.5 if os.getpid() == driver else 20)(batch)

    with pytest.raises(dx.InputError, match="homesick gives other outputs on a worker"):
        explore(two_nodes, [homesick, judge(175)], out="run")
    assert not Path("run").exists()


@pytest.mark.slow
def test_losing_a_whole_node(cluster, two_nodes, monkeypatch):
    """The last test on the cluster, since the node stays lost."""
    deal, lost = ShardedSearch._deal, []

    def deal_and_lose(self):
        if not lost and all(member.tasks for member in self._pool.members):
            lost.extend(cluster.worker_nodes)
            cluster.remove_node(lost[0], allow_graceful=False)
        return deal(self) if lost or all(m.room is not None for m in self._pool.members) else []

    monkeypatch.setattr(ShardedSearch, "_deal", deal_and_lose)
    run = explore(two_nodes, seeds=ramps(100))
    assert lost and run.counts["found"] == 100 and listed_seeds(run) == list(range(100))


@pytest.mark.slow
def test_local_workers_stay_on_this_machine(monkeypatch):
    brightness_judge(125.5).save("a.keras")
    brightness_judge(175).save("b.keras")
    np.save("x.npy", ramps(20))
    monkeypatch.setenv("PYTHONPATH", str(GUARD))
    monkeypatch.setenv("CONTACTS", str(Path("contacts").resolve()))
    words = (
        "-m deepxplore run a.keras b.keras --seeds x.npy --preprocess none --workers 2 --out run"
    )
    driver, listening, children = psutil.Popen([sys.executable, *words.split()]), set(), set()
    while driver.poll() is None:
        time.sleep(0.2)
        try:
            children.update(driver.children(recursive=True))
            sockets = [
                own for p in (driver, *children) if p.is_running() for own in p.net_connections()
            ]
        except psutil.Error:
            continue
        listening.update(own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN)
    contacts = Path("contacts").read_text()
    assert driver.returncode == 0 and dx.Run("run").counts["found"] == 20
    assert "worker.py" in contacts and "outside" not in contacts and "dashboard.py" not in contacts
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_an_address_that_does_not_answer(cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert_refused(cli("run", "--dataset", "mnist", "--ray-address", address), address)
    assert_refused(cli("run", "--dataset", "mnist", "--ray-address", "head"), "HOST:PORT")


def test_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert_refused(cli("run", "--dataset", "mnist", "--workers", 2), "'ray' extra")


@pytest.mark.parametrize(
    ("nodes", "hardware", "expected"),
    [
        ([{"CPU": 2}], Hardware(workers=2), (2, 1, 0)),
        ([{"CPU": 2}], Hardware(workers=3), (3, 0.666, 0)),
        ([{"CPU": 16}, {"CPU": 8}, {}], Hardware(), (2, 8, 0)),
        ([{"CPU": 16}, {"CPU": 8}], Hardware(workers=6), (6, 4, 0)),
        ([{"CPU": 4}, {"CPU": 32, "GPU": 4}], Hardware(), (4, 8, 1)),
        ([{"CPU": 32, "GPU": 4}], Hardware("cpu", 8), (8, 4, 0)),
    ],
)
def test_sharing_out_cores_and_gpus(nodes, hardware, expected):
    assert share_out(nodes, hardware) == expected


def test_each_worker_needs_its_gpu():
    for nodes in ([{"CPU": 8}], [{"CPU": 8, "GPU": 1}]):
        with pytest.raises(dx.InputError, match="Each worker needs a GPU"):
            share_out(nodes, Hardware("gpu", 2))


def test_workers_stop_aiming_at_what_others_covered(lenets, digits):
    lenets[0].scores(digits.sample())
    first, second = (Tracker(lenets[:1], [dx.NeuronCoverage(0.5)]) for _ in range(2))
    first.add_findings(first.measure(lenets[:1], digits.load([0]))[1])
    second.add_findings(second.measure(lenets[:1], digits.load([90]))[1])
    own, other = (tracker.findings[0].covered.copy() for tracker in (second, first))
    second.follow(first.guidance())
    assert (other & ~own).any() and (second.findings[0].covered == own | other).all()


@pytest.mark.parametrize("kind", ["custom layers", "saved model", "tflite"])
@pytest.mark.slow
def test_a_model_travels_without_its_files(kind):
    from samples.convert import to_tflite

    class Twice(keras.layers.Layer):
        def build(self, shape):
            self.factor = self.add_weight((), keras.initializers.Constant(2))

        def call(self, values):
            return self.factor * values

    def softer(values):
        return values / 3

    source = network = brightness_judge(125.5)
    Path("files").mkdir()
    if kind == "custom layers":
        source = keras.Sequential(
            [keras.Input((8, 8, 1)), Twice(), keras.layers.Activation(softer), network]
        )
    elif kind == "saved model":
        network.export(source := "files/exported", verbose=False)
    else:
        source = to_tflite(network, Path("files/model.tflite"), "float", ramps())
    model = dx.load_model(source, preprocess=lambda batch: batch + 5, name="own")
    expected, sent = model.scores(ramps()), shipped(model, ramps())
    shutil.rmtree("files")
    copy = pickle.loads(sent)("cpu")
    np.testing.assert_allclose(copy.scores(ramps()), expected, atol=1e-6)
    assert (copy.name, copy.fingerprint(), copy.neurons.layers()) == (
        "own",
        model.fingerprint(),
        model.neurons.layers(),
    )
