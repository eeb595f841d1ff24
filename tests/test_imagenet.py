"""The default models come from the model hub, the one outside host that the tests reach."""

import json

import numpy as np
import pytest

import deepxplore as dx
from helpers import assert_refused, keras

pytestmark = pytest.mark.slow

IMAGENET = dx.load_dataset("imagenet")


@pytest.fixture(scope="module")
def models():
    try:
        return IMAGENET.models()
    except dx.InputError as error:
        pytest.skip(f"needs the model hub: {error}")


def test_the_models_name_embedded_photographs(models):
    seeds = IMAGENET.seeds()
    images = seeds.load([seeds.names.index(name) for name in ("coffee.png", "chelsea.png")])
    for model in models:
        coffee, cat = (model.class_names[label] for label in model.scores(images).argmax(axis=1))
        assert coffee == "espresso" and cat in ("tabby", "tiger cat", "Egyptian cat")


def test_top_1_accuracy(models, shared):
    index = json.loads((shared / "data/imagenet/imagenet_class_index.json").read_text())
    labels = {synset: int(label) for label, (synset, _) in index.items()}
    seeds = IMAGENET.seeds(shared / "data/imagenet/labelled.zip").select(range(0, 200, 5))
    truth = [labels[name.split("/")[1]] for name in seeds.names]
    for model in models:
        assert (model.scores(seeds.load(range(40))).argmax(axis=1) == truth).mean() >= 0.7


def test_real_seeds_leave_out_the_labelled_images(shared):
    names = IMAGENET.seeds(shared / "data").names
    assert len(names) == 200 and names[0] == "seeds/ILSVRC2012_test_00000001.JPEG"


def test_the_papers_models_with_random_weights(monkeypatch):
    from deepxplore_datasets.imagenet import models as module

    def untrained(build):
        return lambda: build(weights=None)

    monkeypatch.setattr(module, "PAPER", [untrained(build) for build in module.PAPER])
    monkeypatch.setattr(module.hub, "class_names", list)
    models, seeds = IMAGENET.models(model_set="paper"), IMAGENET.seeds()
    run = dx.explore(models, seeds, max_seeds=1, method=dx.DeepXplore(iterations=1))
    assert [entry["seeds"]["total"] for entry in run.coverage["models"][:2]] == [14_888, 16_168]
    images = seeds.load([0, 1])  # oneDNN takes a minute over a batch of one.
    expected = models[2].network(keras.applications.resnet50.preprocess_input(images.copy()))
    assert (models[2].scores(images).argmax(axis=1) == np.argmax(expected, axis=1)).all()


def test_offline_names_what_it_may_not_download(cli, monkeypatch):
    monkeypatch.setenv("DEEPXPLORE_OFFLINE", "1")
    result = cli("run", "--dataset", "imagenet", "--models", "paper")
    assert_refused(result, "DEEPXPLORE_OFFLINE", "VGG16")
