"""The three LeNets. Layer names are those in the DeepXplore authors' weights files."""

from collections.abc import Sequence
from functools import partial

from deepxplore.toolkit import keras

layers = keras.layers


def lenet(name: str, filters: Sequence[int], units: Sequence[int] = ()) -> keras.Model:
    """A LeNet on pixels in [0, 1]."""
    inputs = values = keras.Input((28, 28, 1))
    for block, count in enumerate(filters, 1):
        values = layers.Conv2D(
            count, 5, padding="same", activation="relu", name=f"block{block}_conv1"
        )(values)
        values = layers.MaxPooling2D(name=f"block{block}_pool1")(values)
    values = layers.Flatten(name="flatten")(values)
    for number, count in enumerate(units, 1):
        values = layers.Dense(count, activation="relu", name=f"fc{number}")(values)
    values = layers.Dense(10, name="before_softmax")(values)
    return keras.Model(inputs, layers.Activation("softmax", name="predictions")(values), name=name)


BUILDERS = (
    partial(lenet, "LeNet-1", (4, 12)),
    partial(lenet, "LeNet-4", (6, 16), (84,)),
    partial(lenet, "LeNet-5", (6, 16), (120, 84)),
)
