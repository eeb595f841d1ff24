"""Adapters: the only code that imports a framework, and only once it has a model for it."""

from .base import Adapter
from .function import Function
from .keras.adapter import Keras
from .onnx import Onnx
from .pytorch.exported.adapter import Exported
from .pytorch.hub.adapter import Hub
from .pytorch.module import PyTorch
from .saved_model import SavedModel
from .tflite import TFLite

ADAPTERS: list[type[Adapter]] = [Onnx, TFLite, SavedModel, Exported, Hub, PyTorch, Keras, Function]
"""The first that recognises a source gets it."""
