"""Rewrites an old model configuration so that Keras 3 computes what the saved model did."""

from collections.abc import Iterator
from typing import Any

from .backend import keras

_KERNEL = ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint")
# Keras 2 wrote these arguments, which do not affect inference, and Keras 3 refuses them.
_LEFTOVERS = {
    "DepthwiseConv": _KERNEL,
    "SeparableConv": _KERNEL,
    "Conv1DTranspose": ("groups",),
    "Conv2DTranspose": ("groups",),
    "Conv3DTranspose": ("groups",),
    "Discretization": ("trainable",),
    "MultiHeadAttention": ("query_shape", "key_shape", "value_shape"),
    "Random": ("rng_type",),
    "SpatialDropout": ("trainable", "noise_shape"),
}
_ONLY_WHEN_OFF = ("time_major", "softmax_robust_masking")
_ARITHMETIC = {
    "__operators__.add": "add",
    "math.add": "add",
    "math.subtract": "subtract",
    "math.multiply": "multiply",
    "math.truediv": "divide",
    "math.divide": "divide",
}
_MODELS = ("Functional", "Model", "Sequential")


@keras.saving.register_keras_serializable("DeepXplore")  # type: ignore[untyped-decorator]
def keras2_hard_sigmoid(x: Any) -> Any:
    """Keras 3's has the slope 1/6."""
    return keras.ops.clip(x * 0.2 + 0.5, 0.0, 1.0)


@keras.saving.register_keras_serializable("DeepXplore")
class Arithmetic(keras.layers.Layer):
    """What Keras 2 saved as a TFOpLambda for `x + y`, `x / 127.5` and the like."""

    def __init__(self, function: str, **options: Any) -> None:
        super().__init__(**options)
        self.function = function

    def call(self, *, x: Any, y: Any) -> Any:
        x, y = (keras.ops.cast(keras.ops.convert_to_tensor(v), self.compute_dtype) for v in (x, y))
        return getattr(keras.ops, _ARITHMETIC[self.function])(x, y)


def objects(config: Any) -> Iterator[dict[str, Any]]:
    """Every serialised object in a model's configuration."""
    if isinstance(config, dict):
        if "class_name" in config:
            yield config
        config = list(config.values())
    for item in config if isinstance(config, list) else ():
        yield from objects(item)


def upgrade(config: dict[str, Any], *, from_keras2: bool) -> dict[str, Any]:
    """Mend a configuration in place. Those of Keras 3's .h5 files need some of this too."""
    for item in objects(config):
        kind = item["class_name"]
        if kind == "Sequential" and isinstance(item["config"], list):
            item["config"] = {"name": "sequential", "layers": item["config"]}
        settings = item.get("config")
        if not isinstance(settings, dict):
            continue
        if kind == "Sequential":
            _declare_input(settings["layers"])
        for prefix, names in _LEFTOVERS.items():
            for name in names if kind.startswith(prefix) else ():
                settings.pop(name, None)
        for name in _ONLY_WHEN_OFF:
            if settings.get(name) is False:
                del settings[name]
        if from_keras2:
            _keep_meaning(item, settings)
    for item in objects(config):
        settings = item["config"] if isinstance(item.get("config"), dict) else {}
        # Keras's reader of old layers drops an `axis` that lists several, takes the score mode
        # "dot" for a function, and is not used for what another layer wraps.
        axes = settings["axis"] if isinstance(settings.get("axis"), list) else []
        if item["class_name"] == "Attention" or len(axes) > 1:
            name_module(item)
        inner = [*map(settings.get, ("layer", "backward_layer", "cell"))]
        for wrapped in (*inner, *settings.get("cells", ())):
            if isinstance(wrapped, dict) and "class_name" in wrapped:
                name_module(wrapped)
    return config


def name_module(item: dict[str, Any]) -> None:
    """Have a built-in layer or model read as if Keras 3 had written it."""
    kind, settings = item["class_name"], item["config"]
    if "module" in item:
        return
    if kind in _MODELS:
        item.update(module="keras", class_name=kind.replace("Functional", "Model"))
        item.pop("registered_name", None)
    elif hasattr(keras.layers, kind):
        item["module"] = "keras.layers"
        settings.pop("batch_input_shape", None)
        if "axis" in settings:
            settings["axis"] = _unwrapped(settings["axis"])


def _declare_input(layers: list[dict[str, Any]]) -> None:
    """Keras 2 put the input shape on the first layer, where Keras 3 misreads it."""
    for layer in [layer for layer in layers if layer["class_name"] != "InputLayer"]:
        shape = layer["config"].pop("batch_input_shape", None)
        if shape and layer is layers[0]:
            config = {"batch_input_shape": shape, "name": layer["config"]["name"] + "_input"}
            layers.insert(0, {"class_name": "InputLayer", "config": config})


def _keep_meaning(item: dict[str, Any], settings: dict[str, Any]) -> None:
    kind = item["class_name"]
    if str(item.get("module")).partition(".")[0] in ("keras", "tf_keras"):
        del item["module"]
        item.pop("build_config", None)
    for key in ("activation", "recurrent_activation"):
        if settings.get(key) == "hard_sigmoid":
            settings[key] = keras.saving.serialize_keras_object(keras2_hard_sigmoid)
    if kind == "ThresholdedReLU":
        item["class_name"], settings["threshold"] = "ReLU", settings.pop("theta")
    if kind == "RandomCrop":  # Outside training, Keras 2 resizes, and Keras 3 does nothing.
        item["class_name"], settings["crop_to_aspect_ratio"] = "Resizing", True
        settings.pop("seed", None)
    if kind in ("TFOpLambda", "SlicingOpLambda"):
        if settings["function"] not in _ARITHMETIC:
            raise ValueError(f"Keras 3 has no {kind} layer for tf.{settings['function']}")
        item["class_name"] = keras.saving.get_registered_name(Arithmetic)
    if kind in _MODELS and "output_layers" in settings:
        _rewire(settings)


def _is_reference(value: Any) -> bool:
    """Keras 2 names a tensor [layer, call, output], and may add the keywords of the next call."""
    types = [*map(type, value[:2])] if isinstance(value, list) else []
    return types == [str, int] and len(value) in (3, 4)


def _references(value: Any) -> Iterator[list[Any]]:
    if _is_reference(value):
        yield value
    value = list(value.values()) if isinstance(value, dict) else value
    for item in value if isinstance(value, list) else ():
        yield from _references(item)


def _tensors(value: Any) -> Any:
    if _is_reference(value):
        if value[0] == "_CONSTANT_VALUE":
            return value[2]
        config = {"shape": [], "dtype": "float32", "keras_history": value[:3]}
        return {"class_name": "__keras_tensor__", "config": config}
    if isinstance(value, dict):
        return {key: _tensors(item) for key, item in value.items()}
    return [*map(_tensors, value)] if isinstance(value, list) else value


def _rewire(graph: dict[str, Any]) -> None:
    """Write the calls in Keras 3's form: it misses tensors among the old form's keywords."""
    layers, outputs = graph["layers"], [*_references(graph["output_layers"])]
    references = [*outputs, *_references([layer["inbound_nodes"] for layer in layers])]
    for layer in (layer for layer in layers if layer["class_name"] in _MODELS):
        # Keras 2 mostly counts a nested model's calls from 1. Keras 3 counts from 0, except
        # where a functional model gives an output.
        to_model = [reference for reference in references if reference[0] == layer["name"]]
        first = min(reference[1] for reference in to_model)
        for reference in to_model:
            is_output = any(reference is output for output in outputs)
            reference[1] += (is_output and layer["class_name"] != "Sequential") - first
    for layer in layers:
        layer["inbound_nodes"] = [_call(layer, node) for node in layer["inbound_nodes"]]
    for key in ("input_layers", "output_layers"):
        graph[key] = _unwrapped(graph[key])


def _unwrapped(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _call(layer: dict[str, Any], node: Any) -> dict[str, Any]:
    first, reference = _tensors(_unwrapped(node)), next(_references(node))
    keywords = _tensors(reference[3]) if len(reference) == 4 else {}
    if layer["class_name"] == "TFOpLambda":
        return {"args": [], "kwargs": {"x": first, "y": keywords.get("y")}}
    return {"args": [first], "kwargs": keywords}
