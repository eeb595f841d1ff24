import hashlib
import io
import tarfile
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


@pytest.fixture(autouse=True)
def waited(monkeypatch):
    monkeypatch.setattr("time.sleep", (seconds := []).append)
    return seconds


def test_a_broken_download_is_tried_again_and_a_whole_one_is_kept(server, remote):
    server.cut_after = 100_000
    toolkit.download([remote], Path("data"))
    toolkit.download([remote], Path("data"))
    assert [path.read_bytes() for path in Path("data").iterdir()] == [BODY]
    assert len(server.requests) == 2


def test_half_a_file_is_never_shown(server, remote, monkeypatch):
    server.cut_after = 100_000
    monkeypatch.setattr("time.sleep", lambda seconds: setattr(server, "cut_after", 100_000))
    with pytest.raises(dx.InputError, match="again to go on"):
        toolkit.download([remote], Path("data"))
    assert not list(Path("data").iterdir())


def test_a_damaged_file_is_replaced(remote):
    Path("file.bin").write_bytes(BODY[:-1])
    toolkit.download([remote], Path())
    assert Path("file.bin").read_bytes() == BODY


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


def test_a_busy_server_is_asked_again_when_it_says(server, remote, waited):
    server.busy = [429, 503]
    toolkit.download([remote], Path("data"))
    assert Path("data/file.bin").read_bytes() == BODY and waited.count(7) == 2


def test_many_files_come_in_one_archive_and_a_part_is_called_a_part(server):
    contents = {f"{n}.png": bytes([n]) for n in range(60)}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in [*contents.items()][:-1]:
            member = tarfile.TarInfo(f"top/{name}")
            member.size = 1
            archive.addfile(member, io.BytesIO(content))
    server.files["/all"] = buffer.getvalue()
    files = [
        toolkit.Remote(n, f"{server.url}/{n}", checksum(content), f"{server.url}/all", n)
        for n, content in contents.items()
    ]
    dataset = dx.load_dataset("imagenet")
    with pytest.raises(dx.InputError, match=r"59\.png"):
        toolkit.download(files, dataset.data_folder)
    assert {path for path, _ in server.requests} == {"/all", "/59.png"}
    assert "only a part" in dataset.seeds().notes[-1]
    server.files["/59.png"] = contents["59.png"]
    toolkit.download(files, dataset.data_folder)
    assert len(dataset.seeds()) == 60 and not dataset.seeds().notes


def test_what_a_killed_download_leaves_is_no_data():
    dataset = dx.load_dataset("mnist")
    dataset.data_folder.mkdir(parents=True)
    (dataset.data_folder / ".mnist.npz.1a2b3c4d.part").write_bytes(b"PK")
    assert dataset.seeds().stand_in


def test_a_damaged_file_of_the_hub_is_fetched_again(monkeypatch):
    from deepxplore_datasets.imagenet import hub

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").resolve()))
    names = hub.class_names()
    [file] = Path("hub").glob(f"*/snapshots/{hub.REVISIONS[hub.VIT]}/config.json")
    file.resolve().write_text("{")
    assert hub.class_names() == names and names[0] == "tench"
