"""Writes the models in this folder with Keras 2, and the outputs that Keras 2 gives for them.

pip install --no-deps --target /tmp/tfkeras tf_keras==2.22.0
PYTHONPATH=/tmp/tfkeras python tests/keras2/make.py
"""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

FOLDER = Path(__file__).parent
rng = np.random.default_rng(0)
SHAPE = (3, 4)


def functional(body):
    inputs = keras.Input(SHAPE)
    return keras.Model(inputs, body(inputs))


def hard_sigmoid():
    gates = {"recurrent_activation": "hard_sigmoid", "return_sequences": True}
    recurrent = layers.Bidirectional(layers.LSTM(2, **gates), input_shape=SHAPE)
    return keras.Sequential([recurrent, layers.Flatten(), layers.Dense(3, "hard_sigmoid")])


def nested(x):
    normalization = layers.Normalization()
    normalization.adapt(rng.normal(3, 5, (50, *SHAPE)))
    inner = functional(lambda x: layers.Dense(4)(normalization(x)))
    each = layers.TimeDistributed(keras.Sequential([layers.BatchNormalization()]))
    head = keras.Sequential([each, layers.Flatten(), layers.Dense(3)])
    return head(inner(inner(x, training=False)))


def attention(x):
    x = layers.MultiHeadAttention(2, 2)(x, layers.SpatialDropout1D(0.5)(x), use_causal_mask=True)
    x = layers.LayerNormalization(axis=[1, 2])(layers.Attention()([x, x]) + x)
    return layers.Flatten()(layers.Softmax(axis=[1, 2])(x))


def arithmetic(x):
    x = layers.RandomFlip()(layers.Reshape((*SHAPE, 1))(x)) / 2.5 - 1
    x = layers.RandomCrop(2, 2)(x)
    return layers.Flatten()(layers.ThresholdedReLU(0.5)((1 - x) * (x + 3)))


def main():
    models = {"hard_sigmoid": hard_sigmoid()}
    models.update({body.__name__: functional(body) for body in (nested, attention, arithmetic)})
    inputs, outputs = rng.normal(0, 2, (4, *SHAPE)).round(2), {}
    for name, model in models.items():
        for weight in model.trainable_weights:
            weight.assign(rng.normal(0, 0.7, weight.shape))
        model.save(FOLDER / f"{name}.h5")
        model.save(FOLDER / f"{name}.keras")
        outputs[name] = model.predict(inputs, verbose=0).tolist()
    (FOLDER / "hard_sigmoid.json").write_text(models["hard_sigmoid"].to_json())

    plain = functional(lambda x: tf.math.cumsum(layers.Dense(3)(layers.Flatten()(x)), axis=1))
    plain.save(FOLDER / "cumsum.h5")
    tf.saved_model.save(plain, str(FOLDER / "cumsum"))
    outputs["cumsum"] = plain.predict(inputs, verbose=0).tolist()
    record = {"version": keras.__version__, "inputs": inputs.tolist(), "outputs": outputs}
    (FOLDER / "outputs.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
