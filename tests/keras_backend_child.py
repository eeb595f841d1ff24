"""Prints what we see of some Keras models, on whichever back end this process has."""

import json
import sys

import numpy as np

import deepxplore as dx
from deepxplore.toolkit import keras

layers = keras.layers


class Block(layers.Layer):
    def __init__(self):
        super().__init__(name="block")
        self.step = layers.Dense(3, "relu", name="step")

    def call(self, inputs):
        return inputs + self.step(inputs)


def network():
    inputs, shared = keras.Input((4, 4, 1)), layers.Dense(3, name="twice")
    values = layers.Conv2D(2, 3, name="conv")(inputs)
    values = layers.BatchNormalization(name="norm")(values)
    values = layers.Dropout(0.5, name="drop")(layers.Flatten(name="flatten")(values))
    values = Block()(layers.Dense(3, name="narrow")(values))
    values = shared(shared(values))
    outputs = [
        layers.Dense(3, "softmax", name="kind")(values),
        layers.Dense(1, "sigmoid", name="risk")(values),
        layers.Dense(1, name="size")(values),
    ]
    model, rng = keras.Model(inputs, outputs), np.random.default_rng(0)
    model.set_weights([rng.uniform(0.1, 1, own.shape) for own in model.get_weights()])
    return model


def observe():
    images = np.random.default_rng(0).normal(0, 50, (3, 4, 4, 1)).astype("float32")
    model = dx.load_model(own := network())
    scores, neurons = model.neurons.measure(images)
    ones = np.ones((3, 1))
    objective = dx.Objective(np.ones(scores.shape), "identity", ones, ones, 1e9 * ones)
    numbers = [scores, neurons, model.gradients.of(images, objective).gradient]
    facts = [
        model.spec.output,
        list(model.neurons.layers().items()),
        model.neurons.skipped(),
        model.fingerprint(),
    ]
    own.set_weights([weight / 2 for weight in own.get_weights()])
    numbers.append(model.scores(images))
    return json.loads(json.dumps({"facts": facts, "numbers": [own.tolist() for own in numbers]}))


def refusal_of_dropout():
    inputs = keras.Input((8,))

    class Always(layers.Dropout):
        def call(self, inputs):
            return super().call(inputs, training=True)

    try:
        dx.load_model(keras.Model(inputs, Always(0.5, seed=0)(inputs))).scores(np.ones((2, 8)))
    except dx.InputError as error:
        return str(error)


if __name__ == "__main__":
    seen = {**observe(), "backend": keras.config.backend(), "refusal": refusal_of_dropout()}
    print(json.dumps({**seen, "tensorflow": "tensorflow" in sys.modules}))
