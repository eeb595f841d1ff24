"""The two sets of ImageNet models, each model with its own normalisation."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.toolkit import keras

from . import hub
from .resnet import resnet
from .vit import vit

PAPER = (keras.applications.VGG16, keras.applications.VGG19, keras.applications.ResNet50)


def hub_models() -> list[dx.Model]:
    load = partial(dx.load_model, output="logits", class_names=hub.class_names())
    return [
        load(resnet("ResNet-18", hub.tensors("timm/resnet18.a1_in1k")), preprocess="torch"),
        load(resnet("ResNet-50", hub.tensors("timm/resnet50.a1_in1k")), preprocess="torch"),
        load(vit("ViT-B16", hub.tensors(hub.VIT)), preprocess="tf"),
    ]


def paper_models(weights: Path | None) -> list[dx.Model]:
    """VGG16, VGG19 and ResNet50, with Keras's pretrained weights unless a folder is given."""
    names: list[str] = []
    if weights is None:
        toolkit.refuse_if_offline("the weights of VGG16, VGG19 and ResNet50")
        remedy = (
            "Check the connection, or give --weights with Model1.weights.h5 to Model3.weights.h5."
        )
        with toolkit.reading("Keras's pretrained weights", "a download", remedy):
            networks = [build() for build in PAPER]
    else:
        networks = toolkit.load_networks(weights, [partial(build, weights=None) for build in PAPER])
    with suppress(dx.InputError):  # Without the hub, classes go by number.
        names = hub.class_names()
    return [
        dx.load_model(network, preprocess="caffe", output="softmax", class_names=names)
        for network in networks
    ]
