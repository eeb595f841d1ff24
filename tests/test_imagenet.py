"""These models come from the model hub, the one outside host that the tests reach."""

import json

import numpy as np
import pytest

import deepxplore as dx
from helpers import ROOT, assert_refused, keras

pytestmark = pytest.mark.slow

IMAGENET = dx.load_dataset("imagenet")


@pytest.fixture(scope="module")
def models():
    try:
        return IMAGENET.models(model_set="modern")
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
    models, seeds = IMAGENET.models(), IMAGENET.seeds()
    run = dx.explore(models, seeds, max_seeds=1, method=dx.DeepXplore(iterations=1))
    assert [entry["seeds"]["total"] for entry in run.coverage["models"][:2]] == [14_888, 16_168]
    images = seeds.load([0, 1])  # oneDNN takes a minute over a batch of one.
    expected = models[2].network(keras.applications.resnet50.preprocess_input(images.copy()))
    assert (models[2].scores(images).argmax(axis=1) == np.argmax(expected, axis=1)).all()


def test_a_host_that_cannot_be_reached_names_the_hubs_weights(monkeypatch):
    from deepxplore_datasets.imagenet import models as module

    def unreachable():
        raise OSError("no route")

    monkeypatch.setattr(module, "PAPER", [unreachable])
    with pytest.raises(dx.InputError, match="--models hub"):
        IMAGENET.models()


def test_the_hubs_weights_give_their_own_libraries_logits():
    import timm
    import torch
    import transformers

    try:
        vgg, *_, resnet = IMAGENET.models(model_set="hub")
    except dx.InputError as error:
        pytest.skip(f"needs the model hub: {error}")
    images = IMAGENET.seeds().load([0, 1])
    given = torch.tensor((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    theirs = {
        vgg: timm.create_model("vgg16.tv_in1k", pretrained=True).eval(),
        resnet: transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"),
    }
    for (model, native), neurons in zip(theirs.items(), (14_888, 94_059), strict=True):
        logits = native.requires_grad_(False)(given.float().permute(0, 3, 1, 2))
        np.testing.assert_allclose(
            model.scores(images), getattr(logits, "logits", logits), atol=1e-3
        )
        assert sum(model.neurons.layers().values()) == neurons  # As in the paper's Table 1.


def test_a_run_of_the_release_keeps_the_models_that_were_the_default():
    from deepxplore.runs.migration import migrate_info

    info = json.loads((ROOT / "tests/released/0.1.0/interrupted-pdf/run.json").read_text())
    info["dataset"]["name"] = "imagenet"
    assert migrate_info(info, "run.json")["dataset"]["models"] == "modern"


def test_offline_names_what_it_may_not_download(cli, monkeypatch):
    monkeypatch.setenv("DEEPXPLORE_OFFLINE", "1")
    result = cli("run", "--dataset", "imagenet")
    assert_refused(result, "DEEPXPLORE_OFFLINE", "VGG16")
