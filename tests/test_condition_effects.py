"""Each condition changes only what it names."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import deepxplore as dx
from helpers import assert_refused

PICTURES = {
    "grass": data.grass()[:192:2, :192:2, None],
    "gravel": data.gravel()[:96, :96, None],
    "cat": data.chelsea()[80:176, 120:249],
}
each_picture = pytest.mark.parametrize("picture", PICTURES.values(), ids=PICTURES)


def changed(picture, **transform):
    transforms = dx.Camera().bind(dx.Space.image(*picture.shape)).transforms()
    return transforms.apply(picture[None].astype("float32"), transforms.listed(transform)[None])[0]


def detail(picture, radius=36):
    """The energy between neighbours, in the disc that a turn leaves in place."""
    picture, (height, width) = picture.astype(float), picture.shape[:2]
    y, x = np.ogrid[:height, :width]
    disc = np.hypot(y - (height - 1) / 2, x - (width - 1) / 2) < radius
    return sum(((picture - np.roll(picture, 1, axis)) ** 2)[disc].mean() for axis in (0, 1))


def waves(height, width, degrees=0, factor=1):
    """A texture with periods of 3 to 4 pixels, as a turned or nearer camera would see it."""
    y, x = np.ogrid[:height, :width]
    place = (x - (width - 1) / 2) - 1j * (y - (height - 1) / 2)
    place = place * np.exp(-1j * np.radians(degrees)) / factor
    return 128 + 50 * (np.sin(2 * place.real + 1) + np.sin(1.6 * place.imag))[..., None]


@pytest.mark.parametrize("shape", [(64, 64), (63, 90)])
@pytest.mark.parametrize(
    ("degrees", "factor"),
    [(d, 1) for d in (0.2, 2, -5, 15, 45, 90, -130, 180)] + [(0, f) for f in (0.8, 0.99, 1.1, 3)],
)
def test_fine_waves_come_out_as_a_moved_camera_would_see_them(shape, degrees, factor):
    found = changed(np.rint(waves(*shape)), rotation=degrees, scale=factor)
    middle = tuple(slice(side // 2 - 16, side // 2 + 16) for side in shape)
    error = (found - waves(*shape, degrees, factor))[middle]
    # Three shears take the finest waves past the pixels' limit near 45 degrees.
    assert np.sqrt(np.square(error).mean()) < (1 if abs(degrees) % 90 <= 15 else 3)


@each_picture
def test_rotation_keeps_the_sharpness(picture):
    for degrees in (0.3, 1, 2, -5, 8, -10, 15, 30):
        assert 0.87 < detail(changed(picture, rotation=degrees)) / detail(picture) < 1.1


@each_picture
def test_scale_loses_nothing_that_scaling_back_would_show(picture):
    for factor in (1.01, 1.08, 1.17, 1.25):
        back = changed(changed(picture, scale=factor), scale=1 / factor)
        assert detail(back, 30) / detail(picture, 30) == pytest.approx(1, abs=0.12)


@each_picture
def test_a_shift_moves_whole_pixels_and_mirrors_the_edge(picture):
    padded = np.pad(picture, [(9, 9), (9, 9), (0, 0)], "symmetric")
    assert (changed(picture, shift_x=9, shift_y=-9) == padded[18:, :-18]).all()


@pytest.mark.parametrize("transform", [{"rotation": 15}, {"scale": 0.8}, {"shift_x": 9}])
def test_borders_are_neither_dark_nor_smeared(transform):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(96, 96, 1)), 0.8)
    found = changed(np.rint(128 + 25 * noise / noise.std()), **transform)
    corners = np.stack([np.rot90(found, turns)[:8, :8] for turns in range(4)])
    assert np.abs(corners.mean(axis=(1, 2, 3)) - 128).max() < 25
    for axis in (1, 2):
        assert np.diff(corners, axis=axis).std(axis=(1, 2, 3)).min() > 10


@each_picture
@pytest.mark.parametrize(
    ("name", "amounts", "levels"),
    [
        ("blur", (0.4, 1, 8), 0.05),
        ("contrast", (0.4, 1.6, 6), 0.3),
        ("noise", (5, 16, 80), 0.1),
        ("jpeg", (77, 30), 1),
    ],
)
def test_the_mean_colour_stays(picture, name, amounts, levels):
    for amount in amounts:
        moved = (changed(picture, **{name: amount}) - picture).mean(axis=(0, 1))
        assert np.abs(moved).max() < levels


@each_picture
@pytest.mark.parametrize(
    "transform",
    [
        {"exposure": 1},
        {"contrast": 0.4},
        {"blur": 1},
        {"noise": 16},
        {"jpeg": 30},
        {"fog": 60},
        {"rain": 12},
    ],
    ids=str,
)
def test_nothing_moves_under_a_photometric_condition(picture, transform):
    before, after = (x.mean(axis=2) - x.mean() for x in (picture, changed(picture, **transform)))
    before -= ndimage.gaussian_filter(before, 3)
    for part in (np.s_[4:40, 4:40], np.s_[-40:-4, -40:-4]):
        matches = {
            (y, x): np.corrcoef(before[part].flat, np.roll(after, (y, x), (0, 1))[part].flat)[0, 1]
            for y in (-1, 0, 1)
            for x in (-1, 0, 1)
        }
        assert max(matches, key=matches.get) == (0, 0)


def test_a_released_run_replays_with_the_effects_that_made_it(cli):
    shutil.copytree(Path(__file__).parent / "released" / "format-2", ".", dirs_exist_ok=True)
    run = dx.Run("camera")
    used = {name for finding in run for name in finding.transform}
    assert used == {"rotation", "scale", "shift_x", "shift_y", "blur", "contrast"}
    assert dx.replay(run, allow_code=True).confirmed == list(range(8))
    today = dx.replay(run, allow_code=True, constraint=dx.Camera())
    assert len(today.problems) > 4
    assert "rotation and scale also blurred" in cli("report", "camera").out
    stored = json.loads(Path("camera/run.json").read_text())
    Path("camera/run.json").write_text(json.dumps(stored | {"complete": False}))
    assert_refused(cli("resume", "camera", "--allow-code"), "have been corrected")
