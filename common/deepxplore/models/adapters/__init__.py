"""Adapters: the only code that imports a framework, and only once it has a model for it."""

from .base import Adapter
from .function import Function
from .jax import JaxFunction
from .keras.adapter import Keras
from .onnx.adapter import Onnx
from .pytorch.exported.adapter import Exported
from .pytorch.hub.adapter import Hub
from .pytorch.module import PyTorch
from .saved_model import SavedModel
from .tabular.boosters import LightGBM, XGBoost
from .tabular.estimator import Estimator
from .text.gguf import Gguf
from .text.transformer import Transformer
from .tflite.adapter import TFLite

ADAPTERS: list[type[Adapter]] = [
    Onnx,
    TFLite,
    SavedModel,
    Exported,
    Gguf,
    Transformer,
    Hub,
    XGBoost,
    LightGBM,
    Estimator,
    Keras,
    PyTorch,
    JaxFunction,
    Function,
]
"""The first that recognises a source gets it. A Keras model may be a PyTorch module as well."""
