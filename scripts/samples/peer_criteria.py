"""An independent implementation of the coverage criteria."""

from typing import Any

import numpy as np

import deepxplore as dx


def peer_criteria(
    low: dx.Array, high: dx.Array, deviation: dx.Array, k: int, margin: float, top: int
) -> list[Any]:
    """dnn-tip's KMNC, NBC, SNAC and TKNC. Its bounds are not strict, so they move a float out."""
    from dnn_tip import neuron_coverage as tip

    lows, highs = [np.nextafter(low, np.float32(-np.inf))], [np.nextafter(high, np.float32(np.inf))]
    lows, highs, deviations = ([own[0].astype(float)] for own in (lows, highs, [deviation]))
    return [
        tip.KMNC(lows, highs, k),
        tip.NBC(lows, highs, deviations, margin),
        tip.SNAC(highs, deviations, margin),
        tip.TKNC(top),
    ]
