"""The three networks that get faults, with their seeds and calibration images."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import deepxplore as dx

from ..graph import Graph, from_keras, from_timm_resnet
from .native import channels_first

_TIMM_SOURCE = """import timm
import torch


def build():
    network = timm.create_model("resnet18.a1_in1k").eval()
    network.load_state_dict(torch.load(__file__.removesuffix("py") + "pt", weights_only=True))
    return network
"""


def photographs(archive: Path, count: int, side: int) -> dx.Array:
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.endswith(".JPEG"))[:count]
        images = [Image.open(files.open(name)).convert("RGB") for name in names]
    return np.stack([np.asarray(ImageOps.fit(image, (side, side))) for image in images])


def digits(data: Path, count: int) -> dx.Array:
    return dx.load_dataset("mnist").seeds(data / "mnist").load(range(count)).astype(np.uint8)


@dataclass
class Subject:
    """A Keras network. `scalable` is a ReLU between two layers with weights."""

    name: str
    network: Any
    graph: Graph
    preprocess: str
    seeds: dx.Array
    calibration: dx.Array
    fault_count: int
    scalable: str
    formats: tuple[str, ...] = ("tflite", "onnx")

    def predict(self, inputs: dx.Array) -> dx.Array:
        return np.asarray(self.network(inputs))

    def save(self, folder: Path, name: str, graph: Graph) -> str:
        """Writes the source with this graph's weights, and says how to load it."""
        import keras

        network = keras.models.clone_model(self.network)
        for layer in network.layers:
            if layer.weights:
                layer.set_weights(graph[layer.name].weights)
        network.save(folder / f"{name}.keras")
        return f"{name}.keras"


class TimmSubject(Subject):
    def predict(self, inputs: dx.Array) -> dx.Array:
        import torch

        with torch.no_grad():
            return self.network(torch.from_numpy(channels_first(inputs))).numpy()

    def save(self, folder: Path, name: str, graph: Graph) -> str:
        import torch

        state = self.network.state_dict()
        for layer, step in graph.items():
            if step.kind == "conv":
                state[f"{layer}.weight"] = torch.tensor(step.weights[0].transpose(3, 2, 0, 1))
            elif step.kind == "norm":
                state[f"{layer}.weight"], state[f"{layer}.bias"] = map(
                    torch.tensor, step.weights[:2]
                )
        torch.save(state, folder / f"{name}.pt")
        (folder / f"{name}.py").write_text(_TIMM_SOURCE)
        return f"{name}.py:build"


def load(name: str, data: Path, reference: Path) -> Subject:
    if name == "lenet":
        network, images = dx.load_dataset("mnist").models()[2].network, digits(data, 264)
        graph = from_keras(network)
        return Subject(name, network, graph, "unit", images[:64], images[64:], 31, "fc1_relu")
    seeds, others = data / "imagenet/seeds.zip", data / "imagenet/labelled.zip"
    if name == "cifar":
        import keras

        network = keras.models.load_model(reference / "peers/pretrainedResnet.h5", compile=False)
        sets = photographs(seeds, 64, 32), photographs(others, 200, 32)
        return Subject(name, network, from_keras(network), "none", *sets, 36, "activation_3")
    import timm

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    graph = from_timm_resnet(network, 128)
    sets = photographs(seeds, 16, 128), photographs(others, 200, 128)[::4]
    return TimmSubject(name, network, graph, "torch", *sets, 20, "layer3.1.act1", ("onnx",))
