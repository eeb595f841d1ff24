"""Models as bytes, for workers that share no disk with us.

Code in a model is allowed on the way back: the process that sent it already runs it.
"""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from inspect import isfunction
from pathlib import Path
from typing import Any

from .base import Model


def from_files(source: Path, options: dict[str, Any]) -> Callable[[], Model]:
    """The recipe of a model file or folder."""
    paths = [path for path in (source, *source.rglob("*")) if path.is_file()]
    files = {str(path.relative_to(source.parent)): path.read_bytes() for path in paths}
    return partial(_load_files, source, files, options)


def _load_files(source: Path, files: dict[str, bytes], options: dict[str, Any]) -> Model:
    from .loading import load_model

    # The original is best where it can be seen: an ONNX file may keep its weights beside it.
    originals = {source.parent / name: content for name, content in files.items()}
    if all(path.is_file() and path.read_bytes() == own for path, own in originals.items()):
        return load_model(source, allow_code=True, **options)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        return load_model(Path(folder, source.name), allow_code=True, **options)


def from_network(network: Any, options: dict[str, Any]) -> Callable[[], Model]:
    """The recipe of a Keras model, with the custom classes and functions that it uses."""
    from .adapters.keras.taps import walk

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        network.save(path)
        content = path.read_bytes()
    return partial(_load_network, content, _custom([network, *walk(network).values()]), options)


def _custom(layers: Sequence[Any]) -> dict[str, Any]:
    from .adapters.keras.backend import keras

    # Keras keeps wrappers of a layer's methods on the instance. They are not its parts.
    parts = [
        *layers,
        *(own for layer in layers for k, own in vars(layer).items() if not hasattr(type(layer), k)),
    ]
    named: list[Any] = [part for part in parts if isfunction(part)]
    named += [type(part) for part in parts if hasattr(type(part), "get_config")]
    own = [item for item in named if not str(item.__module__).startswith("keras.")]
    return {keras.saving.get_registered_name(item): item for item in own}


def _load_network(content: bytes, custom: dict[str, Any], options: dict[str, Any]) -> Model:
    from .adapters.keras.backend import keras
    from .loading import load_model

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        path.write_bytes(content)
        network = keras.saving.load_model(path, custom, compile=False, safe_mode=False)
    return load_model(network, **options)
