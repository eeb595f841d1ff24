"""ONNX files. Importing this package imports no framework."""
