"""Trains two texture classifiers, and finds changes of lighting on which they disagree.

It leaves old.keras, new.keras and photos/ in the current folder, to try the command line on.
"""

from pathlib import Path

import keras
import numpy as np
from PIL import Image
from skimage import data

import deepxplore as dx

TEXTURES = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}


def patches(count: int, columns: range, rng: np.random.Generator) -> tuple[dx.Array, dx.Array]:
    labels, photographs = np.arange(count) % 3, list(TEXTURES.values())
    corners = zip(labels, rng.integers(448, size=count), rng.choice(columns, count), strict=True)
    cut = [
        photographs[label][top : top + 64 : 2, left : left + 64 : 2] for label, top, left in corners
    ]
    return np.stack(cut)[..., None], labels


def train(filters: int, images: dx.Array, labels: dx.Array) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((32, 32, 1)),
            # The textures are faint. Without this, the smaller model may learn nothing.
            keras.layers.Normalization(axis=None, mean=0.45, variance=0.02),
            keras.layers.Conv2D(filters, 3, activation="relu", name="conv1"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(filters, 3, activation="relu", name="conv2"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(3, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(images / 255, labels, epochs=10, verbose=0)
    return model


def main() -> None:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    training = patches(1500, range(300), rng)
    train(8, *training).save("old.keras")
    train(16, *training).save("new.keras")
    for number, (image, label) in enumerate(zip(*patches(150, range(364, 448), rng), strict=True)):
        folder = Path("photos", list(TEXTURES)[label])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / f"{number}.png")

    run = dx.explore(["old.keras", "new.keras"], "photos", preprocess="unit")
    print(run, "verified" if dx.replay(run).ok else "NOT verified")
    print("Open", run.folder / "report.html")


if __name__ == "__main__":
    main()
