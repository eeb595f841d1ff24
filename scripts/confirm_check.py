"""Confirms the README's check with Keras and LiteRT, and none of the library.

Run it where examples/images.py and examples/convert.py have left their files.
"""

from pathlib import Path

import keras
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image


def main() -> None:
    source = keras.saving.load_model("old.keras")
    names = ("conv1", "conv2")
    inner = keras.Model(source.inputs, [source.get_layer(name).output for name in names])
    copy = Interpreter("faulty.tflite", experimental_preserve_all_tensors=True)
    copy.allocate_tensors()
    paths, equal, errors = sorted(Path("photos").glob("*/*.png")), 0, dict.fromkeys(names, 0.0)
    for path in paths:
        image = (np.asarray(Image.open(path))[None, ..., None] / 255).astype(np.float32)
        copy.set_tensor(copy.get_input_details()[0]["index"], image)
        copy.invoke()
        answer = copy.get_tensor(copy.get_output_details()[0]["index"]).argmax()
        equal += answer == np.argmax(source(image))
        for name, expected in zip(names, inner([image]), strict=True):
            alike = [t for t in copy.get_tensor_details() if tuple(t["shape"]) == expected.shape]
            nearest = min(np.abs(copy.get_tensor(t["index"]) - expected).max() for t in alike)
            errors[name] = max(errors[name], nearest)
    print(f"Equal answers: {equal} of {len(paths)} seeds")
    for name, error in errors.items():
        print(f"The largest error at {name}: {error:.2g}")


if __name__ == "__main__":
    main()
