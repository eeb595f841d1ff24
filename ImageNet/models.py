"""The sets of ImageNet models, each model with its own normalisation."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.toolkit import keras

from . import hub
from .resnet import in_timms_names, resnet
from .vgg import vgg
from .vit import vit

PAPER = (keras.applications.VGG16, keras.applications.VGG19, keras.applications.ResNet50)


def modern_models() -> list[dx.Model]:
    load = partial(dx.load_model, output="logits", class_names=hub.class_names())
    return [
        load(resnet("ResNet-18", hub.tensors("timm/resnet18.a1_in1k")), preprocess="torch"),
        load(resnet("ResNet-50", hub.tensors("timm/resnet50.a1_in1k")), preprocess="torch"),
        load(vit("ViT-B16", hub.tensors(hub.VIT)), preprocess="tf"),
    ]


def hub_models() -> list[dx.Model]:
    """The paper's architectures, with weights that were trained in PyTorch."""
    load = partial(dx.load_model, preprocess="torch", class_names=hub.class_names())
    models = [load(vgg("VGG-16", hub.tensors("timm/vgg16.tv_in1k")), output="softmax")]
    try:
        models.append(load(vgg("VGG-19", hub.tensors("timm/vgg19.tv_in1k")), output="softmax"))
    except dx.InputError:
        logging.getLogger("deepxplore").warning(
            "The model hub does not give VGG-19, so only VGG-16 and ResNet-50 are compared."
        )
    network = resnet("ResNet-50", in_timms_names(hub.tensors("microsoft/resnet-50")), folded=False)
    # The paper's ResNet-50 pads in a layer of its own only at the start.
    pads = [layer.name for layer in network.layers if layer.name.endswith(".pad")][1:]
    return [*models, load(network, output="logits", exclude_layers=pads)]


def paper_models(weights: Path | None) -> list[dx.Model]:
    """VGG16, VGG19 and ResNet50, with Keras's pretrained weights unless a folder is given."""
    names: list[str] = []
    if weights is None:
        toolkit.refuse_if_offline("the weights of VGG16, VGG19 and ResNet50")
        remedy = (
            "Check the connection, or pass --models hub for the same architectures with weights "
            "from the model hub."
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
