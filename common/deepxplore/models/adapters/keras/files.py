"""Keras models from files, for inference only. Code in a file runs only when allowed."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from ....core.errors import InputError, brief, reading
from ....core.files import must_exist
from ....readers.files import open_archive
from ..base import Loading
from .backend import keras

_BUILD_IT = "Write a function that builds and returns the model, and give it as module:function."
_WEIGHT_SUFFIXES = (".weights.h5", ".h5", "_weights.h5", ".hdf5")
# Keras 2 wrote these arguments for layers that ignored them, and Keras 3 refuses them.
_LEFTOVERS = {
    "DepthwiseConv": ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint"),
    "SeparableConv": ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint"),
    "Conv1DTranspose": ("groups",),
    "Conv2DTranspose": ("groups",),
    "Conv3DTranspose": ("groups",),
}


def _objects(config: Any) -> Iterator[dict[str, Any]]:
    """Every serialised object in a model's configuration."""
    if isinstance(config, dict):
        if "class_name" in config:
            yield config
        config = list(config.values())
    for item in config if isinstance(config, list) else ():
        yield from _objects(item)


def _refuse_code(config: Any, path: Path, allow_code: bool) -> None:
    if not allow_code and any(
        o["class_name"] in ("Lambda", "__lambda__") for o in _objects(config)
    ):
        raise InputError(
            f"{path} has a Lambda layer, which is Python code. If you trust the file, pass "
            "--allow-code (allow_code=True in Python)."
        )


def _declare_input(layers: list[dict[str, Any]]) -> None:
    """Keras 2 put the input shape on the first layer, where Keras 3 misreads it."""
    for layer in [layer for layer in layers if layer["class_name"] != "InputLayer"]:
        shape = layer["config"].pop("batch_input_shape", None)
        if shape and layer is layers[0]:
            config = {"batch_input_shape": shape, "name": layer["config"]["name"] + "_input"}
            layers.insert(0, {"class_name": "InputLayer", "config": config})


def _upgrade(config: dict[str, Any]) -> dict[str, Any]:
    """Mend, in place, what Keras 3 cannot read in a Keras 2 configuration."""
    for item in _objects(config):
        kind = item["class_name"]
        if kind == "Sequential" and isinstance(item["config"], list):
            item["config"] = {"name": "sequential", "layers": item["config"]}
        if kind == "Sequential":
            _declare_input(item["config"]["layers"])
        own = item.get("config")
        if not isinstance(own, dict):
            continue
        if str(item.get("module", "")).startswith(("keras.engine", "keras.src.engine", "tf_keras")):
            del item["module"]
        for prefix, names in _LEFTOVERS.items():
            for name in names if kind.startswith(prefix) else ():
                own.pop(name, None)
        if own.get("time_major") is False:
            del own["time_major"]
    return config


def _weights_only(path: Path) -> InputError:
    return InputError(
        f"{path} holds weights but no architecture. Give both, as architecture.json+{path.name} "
        f"or module:function+{path.name}, or save the whole model with model.save('model.keras')."
    )


def _explain(path: Path, error: Exception) -> InputError:
    while error.__cause__ or error.__context__:  # Keras wraps the cause in a dump of the model.
        error = error.__cause__ or error.__context__  # type: ignore[assignment]
    cause = brief(error).partition(". Make sure")[0].partition(". Please")[0]
    return InputError(f"{path} cannot be loaded as a Keras model ({cause}). {_BUILD_IT}")


def _load(path: Path, shown: Path, allow_code: bool) -> Any:
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=not allow_code)
    except Exception as error:
        raise _explain(shown, error) from error


def load(path: Path, loading: Loading) -> tuple[Any, str]:
    """The model in a file, and the loss that it was trained with, if the file says."""
    if path.suffix.lower() == ".json":
        return _load_architecture(path, loading.weights, loading.allow_code), ""
    return _load_whole(path, loading.allow_code)


def _load_whole(path: Path, allow_code: bool) -> tuple[Any, str]:
    if zipfile.is_zipfile(path) and not h5py.is_hdf5(path):
        with open_archive(path) as archive, reading(path, "a .keras model", "Save it again."):
            config = json.loads(archive.read("config.json"))
        _refuse_code(config, path, allow_code)
        loss = (config.get("compile_config") or {}).get("loss")
        if path.suffix == ".keras":
            return _load(path, path, allow_code), _loss_name(loss)
        with tempfile.TemporaryDirectory() as folder:
            renamed = Path(shutil.copyfile(path, Path(folder, "model.keras")))
            return _load(renamed, path, allow_code), _loss_name(loss)
    remedy = "Give a .keras, .h5, .json, .tflite or .onnx file, or a SavedModel folder."
    with reading(path, "a model", remedy), h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise _weights_only(path)
        config = json.loads(file.attrs["model_config"])
        loss = json.loads(file.attrs.get("training_config", "{}")).get("loss")
    return _load_legacy(config, path, path, allow_code), _loss_name(loss)


def _loss_name(loss: Any) -> str:
    if isinstance(loss, dict):
        return str(
            loss.get("config") if loss.get("class_name") == "function" else loss.get("class_name")
        )
    return str(loss or "")


def _load_legacy(config: dict[str, Any], weights: Path, shown: Path, allow_code: bool) -> Any:
    """Hand Keras a mended whole-model copy, since only its HDF5 loader knows the old graphs."""
    _refuse_code(config, shown, allow_code)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.h5")
        with (
            reading(weights, "Keras 2 weights", "Save them again."),
            h5py.File(weights, "r") as source,
            h5py.File(path, "w") as copy,
        ):
            source.copy(source.get("model_weights", source["/"]), copy, "model_weights")
            copy.attrs["model_config"] = json.dumps(_upgrade(config))
        return _load(path, shown, allow_code)


def _load_architecture(path: Path, weights: Path | None, allow_code: bool) -> Any:
    """The model of `model.to_json()`, with its weights."""
    with reading(path, "a model's architecture", "Write it with model.to_json()."):
        config = json.loads(path.read_text("utf-8-sig"))
        legacy = "keras_version" in config or "module" not in config
        config["class_name"]
    siblings = (path.with_name(path.stem + suffix) for suffix in _WEIGHT_SUFFIXES)
    weights = weights or next((sibling for sibling in siblings if sibling.exists()), None)
    if weights is None:
        raise InputError(f"{path} holds an architecture but no weights. Give {path}+WEIGHTS.h5.")
    if legacy:
        return _load_legacy(config, must_exist(weights), path, allow_code)
    _refuse_code(config, path, allow_code)
    try:
        network = keras.saving.deserialize_keras_object(config, safe_mode=not allow_code)
    except Exception as error:
        raise _explain(path, error) from error
    return with_weights(network, weights)


def with_weights(network: Any, weights: Path) -> Any:
    remedy = "Check that they belong to this architecture, and that the model is built."
    with reading(must_exist(weights), "this model's weights", remedy):
        network.load_weights(weights)
    return network
