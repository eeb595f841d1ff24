"""Keras models from files, for inference only. Code in a file runs only when allowed."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py

from ....core.errors import InputError, brief, reading
from ....core.files import must_exist
from ....readers.files import open_archive
from ....readers.hdf5 import open_hdf5
from ..base import Loading
from .backend import keras
from .keras2 import name_module, objects, upgrade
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
            raise InputError(
                f"{path} has {code}. If you trust the file, pass --allow-code (allow_code=True in "
                "Python)."
            )


def _is_keras2(metadata: Any) -> bool:
    version = metadata.get("keras_version", "2")
    return (version.decode() if isinstance(version, bytes) else version)[:2] in ("1.", "2.", "2")


def _weights_only(path: Path) -> InputError:
    return InputError(
        f"{path} holds weights but no architecture. Give both, as architecture.json+{path.name} "
        f"or module:function+{path.name}, or save the whole model with model.save('model.keras')."
    )


def _explain(path: Path, error: Exception, remedy: str = _BUILD_IT) -> InputError:
    while error.__cause__ or error.__context__:  # Keras wraps the cause in a dump of the model.
        error = error.__cause__ or error.__context__  # type: ignore[assignment]
    cause = brief(error).partition(". Make sure")[0].partition(". Please")[0]
    return InputError(f"{path} cannot be loaded as a Keras model ({cause}). {remedy}")


def _load(path: Path, shown: Path, allow_code: bool, from_keras2: bool = False) -> Any:
    try:
        network = keras.saving.load_model(path, compile=False, safe_mode=not allow_code)
    except Exception as error:
        remedy = _EXPORT_IT if from_keras2 else _BUILD_IT
        raise _explain(shown, error, remedy) from error
    renew_statistics(network)
    return network


def _upgraded(config: dict[str, Any], shown: Path, from_keras2: bool) -> dict[str, Any]:
    with reading(shown, "a Keras model", _EXPORT_IT if from_keras2 else _BUILD_IT):
        return upgrade(config, from_keras2=from_keras2)


def load(path: Path, loading: Loading) -> tuple[Any, str]:
    """The model in a file, and the loss that it was trained with, if the file says."""
    if path.suffix.lower() == ".json":
        return _load_architecture(path, loading.weights, loading.allow_code), ""
    return _load_whole(path, loading.allow_code)


def _load_whole(path: Path, allow_code: bool) -> tuple[Any, str]:
    if zipfile.is_zipfile(path) and not h5py.is_hdf5(path):
        with open_archive(path) as archive, reading(path, "a .keras model", "Save it again."):
            config = json.loads(archive.read("config.json"))
            from_keras2 = _is_keras2(json.loads(archive.read("metadata.json")))
        _refuse_code(config, path, allow_code)
        loss = (config.get("compile_config") or {}).get("loss")
        if from_keras2:
            return _load_keras2_archive(config, path, allow_code), _loss_name(loss)
        if path.suffix == ".keras":
            return _load(path, path, allow_code), _loss_name(loss)
        with tempfile.TemporaryDirectory() as folder:
            renamed = Path(shutil.copyfile(path, Path(folder, "model.keras")))
            return _load(renamed, path, allow_code), _loss_name(loss)
    remedy = "Give a .keras, .h5, .json, .tflite or .onnx file, or a SavedModel folder."
    with reading(path, "a model", remedy), open_hdf5(path) as file:
        if "model_config" not in file.attrs:
            raise _weights_only(path)
        config = json.loads(file.attrs["model_config"])
        loss = json.loads(file.attrs.get("training_config", "{}")).get("loss")
        from_keras2 = _is_keras2(file.attrs)
    return _load_legacy(config, path, path, allow_code, from_keras2), _loss_name(loss)


def _load_keras2_archive(config: dict[str, Any], path: Path, allow_code: bool) -> Any:
    """Hand Keras a mended copy of a .keras file."""
    config = _upgraded(config, path, from_keras2=True)
    name_module(config)
    with tempfile.TemporaryDirectory() as folder:
        with (
            open_archive(path) as archive,
            reading(path, "a .keras model", "Save it again."),
            zipfile.ZipFile(mended := Path(folder, "model.keras"), "w") as copy,
        ):
            weights = Path(archive.extract(_WEIGHTS, folder))
            open_hdf5(weights, path).close()
            _rename_projections(weights)
            copy.write(weights, _WEIGHTS)
            copy.writestr("config.json", json.dumps(config))
            for name in set(archive.namelist()) - set(copy.namelist()):
                copy.writestr(name, archive.read(name))
        return _load(mended, path, allow_code, from_keras2=True)


def _rename_projections(weights: Path) -> None:
    """Keras 3 stores the parts of an attention layer without their leading underscore."""
    with h5py.File(weights, "r+") as file:
        names: list[str] = []
        file.visit(names.append)
        for parent, _, name in (name.rpartition("/") for name in names):
            if name in _PROJECTIONS:
                file[parent].move(name, name[1:])


def _loss_name(loss: Any) -> str:
    if isinstance(loss, dict):
        return str(
            loss.get("config") if loss.get("class_name") == "function" else loss.get("class_name")
        )
    return str(loss or "")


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
