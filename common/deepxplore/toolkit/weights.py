"""Weights files of a data set's three models: ours, Keras 3's, and the authors' Keras 2 files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..readers.hdf5 import open_hdf5

_REMEDY = "Point --weights at the right folder, or replace the file."


def _weights_file(folder: Path, number: int) -> Path:
    names = [f"Model{number}{suffix}" for suffix in (".safetensors", ".weights.h5", ".h5")]
    for name in names:
        if (folder / name).is_file():
            return folder / name
    cause = f"holds none of {', '.join(names)}" if folder.is_dir() else "is not a folder"
    raise InputError(f"{folder} {cause}. Point --weights at a folder with all three models.")


def load_networks(folder: Path, builders: Sequence[Callable[[], Any]]) -> list[Any]:
    """Build each network and fill it from Model1, Model2, ... in `folder`."""
    paths = [_weights_file(folder, number + 1) for number in range(len(builders))]
    networks = [build() for build in builders]
    for network, path in zip(networks, paths, strict=True):
        with reading(path, f"weights of {network.name}", _REMEDY):
            if path.name.endswith(".weights.h5"):
                open_hdf5(path).close()
                network.load_weights(path)
            else:
                read = _read_safetensors if path.suffix == ".safetensors" else read_keras2_weights
                assign_weights(network, read(path), path)
    return networks


def assign_weights(network: Any, stored: dict[str, list[Array]], path: Path) -> None:
    """Set each layer's weights from the arrays stored under its name."""
    from ..models.adapters.keras.statistics import renew_statistics

    layers = {layer.name: layer for layer in network.layers if layer.weights}
    for name in sorted(layers.keys() | stored.keys()):
        wanted = [tuple(weight.shape) for weight in layers[name].weights] if name in layers else []
        found = [array.shape for array in stored.get(name, [])]
        if found != wanted:
            raise InputError(
                f"{path} does not fit {network.name}: layer {name} needs weights of shape "
                f"{wanted or 'none'}, but the file has {found or 'none'}. {_REMEDY}"
            )
        if not all(np.isfinite(array).all() for array in stored[name]):
            raise InputError(f"{path} holds NaN or infinite weights in layer {name}. {_REMEDY}")
        layers[name].set_weights([array.astype(np.float32, copy=False) for array in stored[name]])
    renew_statistics(network)


def read_keras2_weights(path: Path) -> dict[str, list[Array]]:
    def texts(values: Any) -> list[str]:
        return [value.decode() if isinstance(value, bytes) else str(value) for value in values]

    with open_hdf5(path) as file:
        root = file.get("model_weights", file)
        stored = {
            layer: [root[layer][name][()] for name in texts(root[layer].attrs["weight_names"])]
            for layer in texts(root.attrs["layer_names"])
        }
    return {layer: arrays for layer, arrays in stored.items() if arrays}


def _read_safetensors(path: Path) -> dict[str, list[Array]]:
    from safetensors.numpy import load_file

    tensors = load_file(path)
    stored: dict[str, list[Array]] = {}
    for key in sorted(tensors):
        stored.setdefault(key.rpartition("/")[0], []).append(tensors[key])
    return stored


def save_network(network: Any, folder: Path, number: int, *, half: bool = False) -> None:
    """Write Model<number>.safetensors, with a tensor "<layer>/<index>" per weight."""
    from safetensors.numpy import save_file

    tensors = {
        f"{layer.name}/{index}": np.asarray(array, np.float16 if half else np.float32, order="C")
        for layer in network.layers
        for index, array in enumerate(layer.get_weights())
    }
    save_file(tensors, folder / f"Model{number}.safetensors")
