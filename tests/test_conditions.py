"""Transforms, their search and their replay; and what counts as washed out."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage
from skimage import data

import deepxplore as dx
from helpers import assert_refused, brightness_judge, ramps, write_judges

CAT = np.asarray(Image.fromarray(data.chelsea()).resize((72, 48)))
PLAIN = {"preprocess": "none", "output": "logits", "report": False}


def changed(picture, **transform):
    transforms = dx.Camera().bind(dx.Space.image(*picture.shape)).transforms()
    return transforms.apply(picture[None].astype("float32"), transforms.listed(transform)[None])[0]


def by_mean(level, sign=1):
    return lambda x: np.stack([np.zeros(len(x)), sign * (x.mean(axis=(1, 2, 3)) - level)], 1)


def rewrite(run, **fields):
    path = run.folder / "findings.jsonl"
    lines = [json.loads(line) | fields for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_conditions_mean_what_their_units_say():
    image, buffer = Image.fromarray(CAT), io.BytesIO()
    image.save(buffer, "JPEG", quality=30)
    assert (changed(CAT, jpeg=30) == np.asarray(Image.open(buffer))).all()
    turned = ndimage.rotate(CAT.astype(float), 10, reshape=False, order=5, mode="reflect")
    assert np.abs(changed(CAT, rotation=10) - turned)[12:-12, 12:-12].mean() < 1
    flatter = np.dstack([ImageEnhance.Contrast(band).enhance(0.5) for band in image.split()])
    assert np.abs(changed(CAT, contrast=0.5) - flatter).max() <= 1
    assert (changed(CAT, shift_x=3, shift_y=-2)[:-2, 3:] == CAT[2:, :-3]).all()
    blurred = ndimage.gaussian_filter(CAT.astype(float), (1, 1, 0))
    assert np.abs(changed(CAT, blur=1) - blurred)[4:-4, 4:-4].max() <= 0.51
    light = (changed(CAT, exposure=-1) / 255) ** 2.2
    assert light.mean() == pytest.approx(((CAT / 255) ** 2.2).mean() / 2, rel=0.01)
    grey = np.full((200, 200, 1), 100, "uint8")
    assert changed(grey, noise=10).std() == pytest.approx(10, rel=0.03)
    assert (changed(grey, rain=10) - 100).mean() / (0.6 * 125) == pytest.approx(0.1, rel=0.15)
    assert (changed(grey, fog=50) - 100).mean() / 115 == pytest.approx(0.5, abs=0.06)
    grey[90:110, 90:110] = 200
    assert (changed(grey, scale=1.2) > 150).sum() == 24 * 24


def test_camera_gives_the_mildest_change_and_needs_no_gradient():
    """The mean of 100 must fall below 80. Only darkening does that, at 2.2 log2(0.8) stops."""
    run = dx.explore(
        [by_mean(80)], ramps(), constraint=dx.Camera({"shift": 0, "scale": 1}), **PLAIN
    )
    assert [found.kind for found in run] == ["changed_answer"] * 4
    for finding in run:
        assert [*finding.transform] == ["exposure"]
        assert -0.78 < finding.transform["exposure"] < -0.7
        assert (finding.seed_outputs, finding.outputs) == ([1], [0])
    curve = run.robustness.curves[0]
    assert (curve.title, curve.amounts) == ("exposure (darker)", [0, -0.5, -1, -1.5])
    assert curve.shares == [[1, 1, 0, 0]]


def test_a_pair_is_found_where_no_single_condition_is_enough():
    camera = dx.Camera({"exposure": 1, "fog": 30}, only=["exposure", "fog", "blur"])
    run = dx.explore([by_mean(160)], ramps(), constraint=camera, **PLAIN)
    assert [set(found.transform) for found in run] == [{"exposure", "fog"}] * 4
    assert (np.abs(run.inputs().mean(axis=(1, 2, 3)) - 163) < 3).all()


def test_a_thin_band_between_two_models_is_found():
    run = dx.explore([by_mean(77.2), by_mean(78.2)], ramps(), constraint="exposure", **PLAIN)
    assert run.counts["found"] == 4


def test_replay_applies_the_transform_again(cli):
    np.save("seeds.npy", ramps())
    words = ["run", *write_judges(), "--seeds", "seeds.npy", "--constraint", "exposure"]
    assert cli(*words, "--limits", "exposure=0:2", "--out", "run").status == 0
    run = dx.Run("run")
    stops = run.findings[0].transform["exposure"]
    assert dx.replay(run).confirmed == [0, 1, 2, 3]
    rewrite(run, transform={"exposure": stops + 0.01})  # Like another library's rounding.
    assert dx.replay(run).ok
    for transform in ({"exposure": stops * 1.5}, {"exposure": -stops}, {"blur": 1}, {}):
        rewrite(run, transform=transform)
        assert "is not what its transform gives" in dx.replay(run).problems[0]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--constraint", "blur", "--limits", "jpeg=30"], "no 'jpeg'"),
        (["--constraint", "jpeg", "--limits", "jpeg=130"], "from 1 to 100"),
        (["--constraint", "blur", "--limits", "blur=0"], "allow no change"),
        (["--limits", "blur=2"], "does not use --limits"),
        (["--constraint", "camera", "--method", "fuzz"], "--method guided"),
    ],
)
def test_bad_settings_are_refused(cli, words, said):
    np.save("seeds.npy", ramps())
    assert_refused(cli("run", *write_judges(), "--seeds", "seeds.npy", *words), said)


@pytest.mark.parametrize("method", ["guided", "random"])
def test_a_transform_of_ones_own(method):
    def gamma(picture, power=1.0):
        return 255 * (picture / 255) ** power

    tone = dx.Transform(gamma, {"power": (0.5, 2)})
    models = [dx.load_model(by_mean(80), preprocess="none", output="logits")]
    run = dx.explore(models, ramps(), constraint=tone, method=method)
    assert run.counts["found"] == 4 and dx.replay(run, models, constraint=tone).ok
    for finding, seed, found in zip(run, run.seeds(), run.inputs(), strict=True):
        assert np.abs(gamma(seed, **finding.transform) - found).max() <= 0.501
    with pytest.raises(dx.InputError, match="one changed input"):
        dx.explore(models, ramps(), constraint=dx.Transform(lambda x, a: x[1:], {"a": (0, 1)}))


def test_conditions_work_on_floats_and_on_one_of_several_inputs():
    run = dx.explore([by_mean(0.3)], ramps() / np.float32(255), constraint="camera", **PLAIN)
    assert run.counts["found"] == 4 and run.inputs().max() <= 1
    seeds = {"image": ramps(), "age": np.arange(4.0)}
    model = dx.load_model(lambda image, age: by_mean(80)(image), preprocess="none", output="logits")
    run = dx.explore([model], seeds, constraint="exposure")
    assert run.counts["found"] == 4 and dx.replay(run, [model]).ok


def test_gen_diff_takes_conditions_with_the_guided_method(cli):
    words = ["camera", 1, 0.1, 10, 12, 50, 0]
    assert_refused(cli(*words, dataset="mnist"), "--method guided")
    assert cli(*words, "--method", "guided", "--out", "run", dataset="mnist").status == 0
    assert dx.Run("run").counts["found"] >= 6 and dx.replay("run").ok
    assert "under each condition" in Path("run/report.html").read_text()


@pytest.mark.parametrize("constraint", ["lighting", "occlusion", "blackout", "linf"])
@pytest.mark.parametrize("gradients", [True, False])
def test_one_model_under_every_constraint(constraint, gradients):
    model = brightness_judge(98) if gradients else by_mean(98)
    run = dx.explore([model], ramps(), constraint=constraint, preprocess="none", report=False)
    assert run.counts["found"] == 4 and (run.inputs().mean(axis=(1, 2, 3)) < 98).all()
    assert dx.replay(run, [model], preprocess="none").ok


def test_one_model_moves_a_value_beyond_the_tolerance():
    def mean(x):
        return x.mean(axis=(1, 2, 3))

    run = dx.explore([mean], ramps(), preprocess="none", output="regression", tolerance=7.5)
    assert [abs(found.outputs[0] - found.seed_outputs[0]) for found in run] == [8] * 4


def test_one_bright_pixel_does_not_hide_a_washed_out_picture():
    seed, space = CAT.astype("float32"), dx.Space.image(*CAT.shape)
    flat, dark = np.rint(seed / 8), (seed - np.percentile(seed, 60)).clip(0)
    flat[0, 0] = 255
    inputs, seeds = (
        np.stack([flat, dark, seed // 2, (seed + 40).clip(0, 255)]),
        np.stack([seed] * 4),
    )
    assert space.washed_out(seeds, inputs).tolist() == [True, True, False, False]
    assert not space.washed_out(seeds, inputs, rule=1).any()


def test_a_stored_run_replays_under_the_rule_that_it_was_made_with(monkeypatch):
    seeds, model = ramps(), dx.load_model(by_mean(8), preprocess="none", output="logits")
    seeds[:, 0, 0] = 255
    assert not dx.explore([model], seeds).findings
    with monkeypatch.context() as patch:
        first_rule = dx.Space.washed_out
        patch.setattr(dx.Space, "washed_out", lambda self, a, b, rule: first_rule(self, a, b, 1))
        run = dx.explore([model], seeds, out="old")
    assert "washed out" in dx.replay(run, [model]).problems[0]
    run.domain["washing_rule"] = 1
    Path("old/domain.json").write_text(json.dumps(run.domain))
    assert dx.replay("old", [model]).confirmed == [0, 1, 2, 3]
