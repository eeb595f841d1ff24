import numpy as np


def model():
    def decide(table):
        grant = table["income"] + 20 * (table["sex"] == "male") > 60
        return np.column_stack([0.9 - 0.8 * grant, 0.1 + 0.8 * grant])

    return decide
