"""Trains two classifiers of wines, and finds measurements on which they disagree."""

import keras
from sklearn.datasets import load_wine

import deepxplore as dx


def train(units: int, rows: dx.Array, labels: dx.Array) -> keras.Model:
    scaler = keras.layers.Normalization(mean=rows.mean(axis=0), variance=rows.var(axis=0))
    hidden, head = keras.layers.Dense(units, "relu"), keras.layers.Dense(3, "softmax")
    model = keras.Sequential([keras.Input((13,)), scaler, hidden, head], name=f"units_{units}")
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(rows, labels, epochs=20, verbose=0)
    return model


def main() -> None:
    keras.utils.set_random_seed(0)
    wines = load_wine(as_frame=True).frame
    training, seeds = wines[::2], wines[1::2]
    rows, labels = training.drop(columns="target").to_numpy(), training["target"].to_numpy()
    models = [train(units, rows, labels) for units in (8, 64)]

    rules = {"alcohol": {"frozen": True}, "malic_acid": {"direction": "decrease", "min": 0.5}}
    run = dx.explore(models, seeds, constraint=dx.Features(rules))
    print(run, "verified" if dx.replay(run, models).ok else "NOT verified")
    print(run.to_dataframe().head())
    print("Open", run.folder / "report.html")


if __name__ == "__main__":
    main()
