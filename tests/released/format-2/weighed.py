import numpy as np


def model():
    weights = np.cos(np.arange(192)).reshape(8, 8, 3)
    return lambda pictures: (pictures * weights).mean(axis=(1, 2, 3))
