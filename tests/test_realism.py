"""The mark on findings that a change has visibly spoilt."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter
from skimage import data

import deepxplore as dx
from deepxplore.questions.differ.realism import spoilt


@pytest.fixture(scope="module", params=["digits", "photographs"])
def seeds(request):
    if request.param == "digits":
        return dx.load_dataset("mnist").embedded_seeds(None).load(range(0, 5000, 100))
    photographs = (data.chelsea(), data.astronaut(), data.coffee(), data.rocket())
    return np.stack([Image.fromarray(p).resize((96, 64)) for p in photographs]).astype("float32")


def marked(seeds, inputs):
    return spoilt(dx.Space.image(*seeds.shape[1:]), seeds, inputs.clip(0, 255).round())


def edited(seeds, edit):
    images = (Image.fromarray(seed.astype("uint8").squeeze()) for seed in seeds)
    return np.stack([edit(image) for image in images]).reshape(seeds.shape)


def test_changes_that_are_hardly_seen_are_not_marked(seeds):
    specks = seeds.copy()
    specks[:, [3, 9, 20], [5, 14, 22]] = 255
    for inputs in (
        seeds + 8,
        seeds - 8,
        seeds + np.random.default_rng(0).choice([-8, 8], seeds.shape),
        np.roll(seeds, 1, axis=2),
        specks,
        edited(seeds, lambda image: image.filter(ImageFilter.GaussianBlur(0.7))),
        edited(seeds, lambda image: image.rotate(3, Image.Resampling.BICUBIC)),
    ):
        assert not marked(seeds, inputs).any()


def test_blank_noisy_and_washed_out_pictures_are_marked(seeds):
    rng = np.random.default_rng(0)
    for inputs in (
        *(np.full_like(seeds, level) for level in (0, 100, 255)),
        *(rng.normal(100, sigma, seeds.shape) for sigma in (10, 30, 80)),
        seeds + rng.choice([-80, 80], seeds.shape),
        seeds + 128,
        edited(seeds, lambda image: ImageEnhance.Contrast(image).enhance(0.3)),
    ):
        assert marked(seeds, inputs).all()


def test_a_stronger_change_never_loses_the_mark(seeds):
    noise = np.random.default_rng(0).integers(256, size=seeds.shape)
    towards = (noise, 255 - seeds, seeds[::-1], np.roll(seeds, 5, axis=1), 128)
    for change in (255, -255, 2 * noise - 255, *(end - seeds for end in towards)):
        marks = np.array([marked(seeds, seeds + t * change) for t in np.linspace(0, 1, 33)])
        assert not marks[0].any() and (marks[1:] >= marks[:-1]).all()


def test_the_mark_does_not_depend_on_the_unit(seeds):
    space = dx.Space("array", seeds.shape[1:], low=-1.0, high=1.0)
    for offset, expected in ((20, False), (128, True)):
        inputs = (seeds + offset).clip(0, 255)
        assert (spoilt(space, seeds / 127.5 - 1, inputs / 127.5 - 1) == expected).all()


def judge(threshold):
    def scores(batch):
        means = batch.reshape(len(batch), -1).mean(axis=1)
        return np.column_stack([np.full(len(batch), threshold), means])

    return scores


def test_a_run_marks_its_strong_changes_and_counts_them_apart(cli):
    levels = np.array([20, 30, 130, 140, 145])[:, None, None, None]
    seeds = (levels + np.tile([-20, 20], (8, 4))[..., None]).astype("uint8")
    run = dx.explore([judge(150), judge(250)], seeds, preprocess="none", output="logits", out="run")
    assert sorted(found.seed for found in run if found.outside_data) == [0, 1]
    assert run.counts["found"] == 5
    assert "ranked last: 2 of" in cli("report", "run").out


def test_inputs_that_are_no_pictures_have_no_mark():
    seeds = np.random.default_rng(0).uniform(size=(30, 3))
    run = dx.explore([judge(0.5), judge(0.6)], seeds, output="logits", report=False)
    assert run.counts["found"] and not any("outside_data" in found.extra for found in run)
