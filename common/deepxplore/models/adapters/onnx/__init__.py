"""ONNX files, in ONNX Runtime."""

from .adapter import Onnx
