import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from deepxplore_datasets.mnist import data as mnist_data

import deepxplore as dx
from deepxplore import toolkit

BODY = np.random.default_rng(0).bytes(200_000)


def checksum(body):
    return "sha256:" + hashlib.sha256(body).hexdigest()


@pytest.fixture
def remote(server):
    server.files["/file"] = BODY
    return toolkit.Remote("file.bin", server.url + "/file", checksum(BODY))


def test_a_broken_download_resumes_and_never_shows_half_a_file(server, remote):
    server.cut_after = 100_000
    with pytest.raises(dx.InputError, match="again to go on"):
        toolkit.download([remote], Path("data"))
    assert not Path("data/file.bin").exists()
    toolkit.download([remote], Path("data"))
    toolkit.download([remote], Path("data"))
    assert [path.read_bytes() for path in Path("data").iterdir()] == [BODY]
    assert len(server.requests) == 2 and int(server.requests[1][1][6:-1]) > 50_000


def test_a_wrong_checksum_keeps_nothing(remote):
    with pytest.raises(dx.InputError, match="checksum"):
        toolkit.download([replace(remote, checksum=checksum(b""))], Path("data"))
    assert not list(Path("data").iterdir())


def test_offline_forbids_downloads(server, remote, monkeypatch):
    monkeypatch.setenv("DEEPXPLORE_OFFLINE", "1")
    with pytest.raises(dx.InputError, match="DEEPXPLORE_OFFLINE"):
        toolkit.download([remote], Path("data"))
    assert not server.requests


def test_fetched_digits_become_the_seeds(server, cli, monkeypatch):
    np.savez("source.npz", x_test=np.full((3, 28, 28), 7, "uint8"))
    body = server.files["/mnist.npz"] = Path("source.npz").read_bytes()
    remote = toolkit.Remote("mnist.npz", server.url + "/mnist.npz", checksum(body))
    monkeypatch.setattr(mnist_data, "REMOTE", [remote])
    result = cli("fetch", "mnist")
    assert result.status == 0 and "100%" in result.err
    assert dx.load_dataset("mnist").seeds().load([2]).mean() == 7
