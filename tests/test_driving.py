import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from deepxplore_datasets.driving import data
from PIL import Image

import deepxplore as dx
from helpers import assert_refused

pytestmark = pytest.mark.slow

DRIVING = dx.load_dataset("driving")


@pytest.mark.parametrize(
    ("angles", "disagree"),
    [
        ([0.15, -0.1, 0.1], True),
        ([0.05, -0.1, 0.0], False),
        ([0.1, 0.9, 0.2], False),
        ([0.0, 0.5, 0.5], False),
    ],
)
def test_the_steering_rule(angles, disagree):
    assert (dx.Steering().margin(np.reshape(angles, (3, 1, 1))) > 0).tolist() == [disagree]


def test_shipped_models_beat_steering_straight(shared):
    seeds = DRIVING.seeds(shared / "data")
    images = seeds.load(range(len(seeds)))
    for model in DRIVING.models():
        error = model.scores(images)[:, 0] - seeds.labels
        assert np.sqrt(np.mean(error**2)) <= 0.75 * np.sqrt(np.mean(seeds.labels**2))


def test_held_out_frames_are_not_next_to_training_frames(shared):
    frames = data.read_frames(shared / "data/driving")
    training, held_out = (np.array(frames.names, np.int64)[part] for part in data.split(frames))
    assert len(frames) == 5614 and len(held_out) > 900
    assert np.abs(training[:, None] - held_out).min() >= 0.5e9


@pytest.mark.parametrize("name", ["final_example.csv", "CH2_final_evaluation.csv"])
def test_the_example_submission_is_recognised(cli, shared, name):
    shutil.copytree(
        shared / "data/driving/full-size", "drive/center", copy_function=shutil.copyfile
    )
    shutil.copyfile(shared / "data/driving/final_example.csv", f"drive/{name}")
    assert_refused(cli("train", "driving", "--data", "drive"), "example submission")


def test_training_on_the_publishers_layout(cli):
    rows = ["index,timestamp,frame_id,filename,angle"]
    for camera, angle in (("center", 0.25), ("left", 9)):
        Path("drive", camera).mkdir(parents=True)
        for second in range(0, 50, 2):
            name = f"{camera}/{(1_479_424_200 + second) * 10**9 + 10**8}.jpg"
            Image.new("RGB", (64, 48), (second, 0, 0)).save(f"drive/{name}")
            rows.append(f"x,0,{camera}_camera,{name},{angle}")
    Path("drive/interpolated.csv").write_text("\n".join(rows))
    assert cli("train", "driving", "--data", "drive", "--epochs", 1).status == 0
    measured = json.loads(Path("trained/driving/metrics.json").read_text())
    assert (measured["held_out_frames"], measured["rmse_of_steering_straight"]) == (5, 0.25)
    seeds = DRIVING.seeds("drive")
    for model in DRIVING.models("trained/driving"):
        error = np.sqrt(np.mean((model.scores(seeds.load(range(5))) - 0.25) ** 2))
        assert error == pytest.approx(measured[model.name]["rmse"], rel=1e-3)


def test_weights_in_the_authors_file_format():
    ours = DRIVING.models()
    for number, model in enumerate(ours, 1):
        with h5py.File(f"Model{number}.h5", "w") as file:
            file.attrs["layer_names"] = [layer.name.encode() for layer in model.network.layers]
            for layer in model.network.layers:
                names = [f"{layer.name}/{weight.name}:0" for weight in layer.weights]
                group = file.create_group(layer.name)
                group.attrs["weight_names"] = names
                group.update(dict(zip(names, layer.get_weights(), strict=True)))
    assert [m.fingerprint() for m in DRIVING.models(".")] == [m.fingerprint() for m in ours]


def test_the_dissenter_is_the_model_that_steers_the_other_way():
    angles = np.reshape([-0.5, -0.2, 0.02], (3, 1, 1))
    assert dx.Steering().dissenter(angles, -np.ones_like(angles)).tolist() == [2]
