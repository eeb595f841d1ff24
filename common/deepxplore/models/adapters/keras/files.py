"""Keras models from files, and to bytes and back. Code in a file runs only when allowed."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from inspect import isfunction
from pathlib import Path
from typing import Any

import h5py

from ....core.errors import InputError, brief, reading
from ....core.files import must_exist
from ....readers.files import open_archive
from ....readers.hdf5 import open_hdf5
from ..base import Loading
from ..trust import untrusted
from .backend import keras
from .keras2 import name_module, objects, upgrade
from .layers import walk
from .statistics import renew_statistics

_BUILD_IT = "Write a function that builds and returns the model, and give it as module:function."
_WEIGHT_SUFFIXES = (".weights.h5", ".h5", "_weights.h5", ".hdf5")
_EXPORT_IT = (
    "It was saved by Keras 2: load it there, or with the tf_keras package, write a SavedModel "
    "with tf.saved_model.save(model, folder), and give that folder. Or give a function that "
    "builds it in Keras 3, as module:function."
)
_CODE = {
    "Lambda": "a Lambda layer, which is Python code",
    "__lambda__": "a Lambda layer, which is Python code",
    "TFSMLayer": "a TFSMLayer, which runs a SavedModel from elsewhere",
    "TorchModuleWrapper": "a TorchModuleWrapper, which is a pickle",
}
_WEIGHTS = "model.weights.h5"
_PROJECTIONS = ("_query_dense", "_key_dense", "_value_dense", "_output_dense")


def _refuse_code(config: Any, path: Path, allow_code: bool) -> None:
    for item in () if allow_code else objects(config):
        if code := _CODE.get(str(item["class_name"])):
            raise untrusted(f"{path} has {code}")


def _is_keras2(metadata: Any) -> bool:
    version = metadata.get("keras_version", "2")
    return (version.decode() if isinstance(version, bytes) else version)[:2] in ("1.", "2.", "2")


def _explain(path: Path, error: Exception, remedy: str = _BUILD_IT) -> InputError:
    while error.__cause__ or error.__context__:  # Keras wraps the cause in a dump of the model.
        error = error.__cause__ or error.__context__  # type: ignore[assignment]
    cause = brief(error).partition(". Make sure")[0].partition(". Please")[0]
    return InputError(f"{path} cannot be loaded as a Keras model ({cause}). {remedy}")


def _load(path: Path, shown: Path, allow_code: bool, from_keras2: bool = False) -> Any:
    try:
        network = keras.saving.load_model(path, compile=False, safe_mode=not allow_code)
    except Exception as error:
        raise _explain(shown, error, _EXPORT_IT if from_keras2 else _BUILD_IT) from error
    renew_statistics(network)
    return network


def _upgraded(config: dict[str, Any], shown: Path, from_keras2: bool) -> dict[str, Any]:
    with reading(shown, "a Keras model", _EXPORT_IT if from_keras2 else _BUILD_IT):
        return upgrade(config, from_keras2=from_keras2)


def load(path: Path, loading: Loading) -> tuple[Any, str]:
    """The model in a file, and the loss that it was trained with, if the file says."""
    if path.suffix.lower() == ".json":
        return _load_architecture(path, loading.weights, loading.allow_code), ""
    is_archive = zipfile.is_zipfile(path) and not h5py.is_hdf5(path)
    network, loss = (_load_archive if is_archive else _load_hdf5)(path, loading.allow_code)
    if isinstance(loss, dict):
        loss = loss.get("config" if loss.get("class_name") == "function" else "class_name")
    return network, str(loss or "")


def _load_archive(path: Path, allow_code: bool) -> tuple[Any, Any]:
    with open_archive(path) as archive, reading(path, "a .keras model", "Save it again."):
        config = json.loads(archive.read("config.json"))
        from_keras2 = _is_keras2(json.loads(archive.read("metadata.json")))
    _refuse_code(config, path, allow_code)
    loss = (config.get("compile_config") or {}).get("loss")
    if path.suffix == ".keras" and not from_keras2:
        return _load(path, path, allow_code), loss
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model.keras")  # Keras goes by the suffix.
        if from_keras2:
            _mend_archive(path, _upgraded(config, path, from_keras2), copy)
        else:
            shutil.copyfile(path, copy)
        return _load(copy, path, allow_code, from_keras2), loss


def _load_hdf5(path: Path, allow_code: bool) -> tuple[Any, Any]:
    remedy = "Give a .keras, .h5, .json, .tflite or .onnx file, or a SavedModel folder."
    with reading(path, "a model", remedy), open_hdf5(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds weights but no architecture. Give both, as "
                f"architecture.json+{path.name} or module:function+{path.name}, or save the whole "
                "model with model.save('model.keras')."
            )
        config = json.loads(file.attrs["model_config"])
        loss = json.loads(file.attrs.get("training_config", "{}")).get("loss")
        from_keras2 = _is_keras2(file.attrs)
    return _load_legacy(config, path, path, allow_code, from_keras2), loss


def _mend_archive(path: Path, config: dict[str, Any], target: Path) -> None:
    """Copy a .keras file of Keras 2 into the form that Keras 3 reads."""
    name_module(config)
    with (
        open_archive(path) as archive,
        reading(path, "a .keras model", "Save it again."),
        zipfile.ZipFile(target, "w") as copy,
    ):
        weights = Path(archive.extract(_WEIGHTS, target.parent))
        open_hdf5(weights, path).close()  # This refuses links to other files.
        _rename_projections(weights)
        copy.write(weights, _WEIGHTS)
        copy.writestr("config.json", json.dumps(config))
        for name in set(archive.namelist()) - set(copy.namelist()):
            copy.writestr(name, archive.read(name))


def _rename_projections(weights: Path) -> None:
    """Keras 3 stores the parts of an attention layer without their leading underscore."""
    with h5py.File(weights, "r+") as file:
        names: list[str] = []
        file.visit(names.append)
        for parent, _, name in (name.rpartition("/") for name in names):
            if name in _PROJECTIONS:
                file[parent].move(name, name[1:])


def _load_legacy(
    config: dict[str, Any], weights: Path, shown: Path, allow_code: bool, from_keras2: bool
) -> Any:
    """Hand Keras a mended whole-model copy, since only its HDF5 loader knows the old graphs."""
    _refuse_code(config, shown, allow_code)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.h5")
        with (
            reading(weights, "Keras 2 weights", "Save them again."),
            open_hdf5(weights) as source,
            h5py.File(path, "w") as copy,
        ):
            source.copy(source.get("model_weights", source["/"]), copy, "model_weights")
            copy.attrs["model_config"] = json.dumps(_upgraded(config, shown, from_keras2))
        return _load(path, shown, allow_code, from_keras2)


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
        return _load_legacy(config, must_exist(weights), path, allow_code, _is_keras2(config))
    _refuse_code(config, path, allow_code)
    try:
        network = keras.saving.deserialize_keras_object(config, safe_mode=not allow_code)
    except Exception as error:
        raise _explain(path, error) from error
    return with_weights(network, weights)


def with_weights(network: Any, weights: Path) -> Any:
    remedy = "Check that they belong to this architecture, and that the model is built."
    with reading(must_exist(weights), "this model's weights", remedy):
        if h5py.is_hdf5(weights):
            open_hdf5(weights).close()
        network.load_weights(weights)
    renew_statistics(network)
    return network


def packed(network: Any) -> Callable[[], Any]:
    """A function that makes the model again, with its custom objects, on any machine."""
    with tempfile.TemporaryDirectory() as folder:
        network.save(path := Path(folder, "model.keras"))
        return partial(_unpacked, path.read_bytes(), _custom_objects(network))


def _custom_objects(network: Any) -> dict[str, Any]:
    layers = [network, *walk(network).values()]
    parts = [*layers]
    for layer in layers:  # Keras keeps wrappers of methods on the instance. They are no parts.
        parts += [value for name, value in vars(layer).items() if not hasattr(type(layer), name)]
    named: list[Any] = [part for part in parts if isfunction(part)]
    named += [type(part) for part in parts if hasattr(type(part), "get_config")]
    custom = [item for item in named if not str(item.__module__).startswith("keras.")]
    return {keras.saving.get_registered_name(item): item for item in custom}


def _unpacked(content: bytes, custom: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.keras")).write_bytes(content)
        # Code in the model is allowed: the process that sent it already runs it.
        return keras.saving.load_model(path, custom, compile=False, safe_mode=False)
