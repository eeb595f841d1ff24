"""Runs copies in their own runtimes, with no part of DeepXplore in between."""

from pathlib import Path

import numpy as np

import deepxplore as dx

_MEAN_AND_DEVIATION = {
    "none": (0, 1),
    "unit": (0, 255),
    "tf": (127.5, 127.5),
    "torch": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}


def scaled(seeds: dx.Array, preprocess: str) -> dx.Array:
    mean, deviation = (np.array(own, np.float32) for own in _MEAN_AND_DEVIATION[preprocess])
    return (seeds.astype(np.float32) - mean) / deviation


def channels_first(inputs: dx.Array) -> dx.Array:
    return np.ascontiguousarray(inputs.transpose(0, 3, 1, 2))


def run(path: Path, inputs: dx.Array) -> dx.Array:
    if path.suffix == ".onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        return session.run(None, {session.get_inputs()[0].name: channels_first(inputs)})[0]

    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (first,), (last,) = interpreter.get_input_details(), interpreter.get_output_details()
    step, zero = first["quantization"]
    if step:
        limits = np.iinfo(first["dtype"])
        inputs = np.clip(np.rint(inputs / step) + zero, limits.min, limits.max)
    rows = []
    for row in inputs.astype(first["dtype"]):
        interpreter.reset_all_variables()  # An LSTM keeps its state between calls.
        interpreter.set_tensor(first["index"], row[None])
        interpreter.invoke()
        rows.append(interpreter.get_tensor(last["index"])[0])
    step, zero = last["quantization"]
    return (np.array(rows, np.float32) - zero) * (step or 1)
