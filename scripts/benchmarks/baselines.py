"""How a copy is checked without DeepXplore: top classes, `allclose` and Polygraphy."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx
from samples.zoo import native
from samples.zoo.manifest import Entry

from .common import Row

NAMES = ("top-1", "allclose", "Polygraphy")
_RELATIVE = (0.0, 1e-5, 1e-3, 1e-2, 1e-1, 1.0)
_ABSOLUTE = [0.0, *np.geomspace(1e-10, 1e3, 2047), np.inf]


def _tolerances(passes: Callable[..., Any]) -> Row:
    """The verdict at the defaults, and the least absolute tolerance for each relative one."""

    def least(rtol: float) -> float:
        place = bisect_left(_ABSOLUTE[:-1], True, key=lambda a: bool(passes(rtol=rtol, atol=a)))
        return float(_ABSOLUTE[place])

    return {"fails": not passes(), "scores": [least(rtol) for rtol in _RELATIVE]}


def _polygraphy(copy: Path, inputs: dx.Array, expected: dx.Array) -> Row:
    """Its runner runs the copy, and the source's outputs are given, as with --load-outputs."""
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.comparator import CompareFunc, IterationResult
    from polygraphy.logger import G_LOGGER

    with G_LOGGER.verbosity(G_LOGGER.CRITICAL):
        with OnnxrtRunner(SessionFromOnnx(str(copy))) as runner:
            (name,) = runner.get_input_metadata()
            outputs = runner.infer({name: native.channels_first(inputs)})
        pair = IterationResult(outputs), IterationResult(dict.fromkeys(outputs, expected))
        return _tolerances(lambda **given: all(CompareFunc.simple(**given)(*pair).values()))


def measure(folder: Path, entry: Entry) -> Row:
    inputs = native.scaled(np.load(folder / entry.seeds), entry.preprocess)
    outputs, expected = native.run(folder / entry.copy, inputs), np.load(folder / entry.expected)
    found = {"allclose": _tolerances(lambda **given: np.allclose(outputs, expected, **given))}
    if entry.classifier:
        changed = float(np.mean(outputs.argmax(1) != expected.argmax(1)))
        found["top-1"] = {"fails": changed > 0, "scores": [changed]}
    if entry.format == "onnx":  # It has no runner for TFLite.
        found["Polygraphy"] = _polygraphy(folder / entry.copy, inputs, expected)
    return found


def _caught_at_best(sound: list[Row], faulty: list[Row]) -> int:
    """The most faults that any threshold catches while it passes every sound copy."""
    if not faulty:
        return 0
    limits = np.max([each["scores"] for each in sound], axis=0)
    return int((np.array([each["scores"] for each in faulty]) > limits).sum(axis=0).max())


def summarise(entries: Sequence[Entry], results: dict[str, Row]) -> list[Row]:
    """A row per baseline, for one architecture. Each precision gets its own best threshold."""
    rows = []
    for name in NAMES:
        ran = [(each, results[each.name][name]) for each in entries if name in results[each.name]]
        sound = [(each.precision, result) for each, result in ran if not each.fault]
        faulty = [(each.precision, result) for each, result in ran if each.fault]
        best = sum(
            _caught_at_best(
                *([r for own, r in part if own == precision] for part in (sound, faulty))
            )
            for precision in {each.precision for each in entries}
        )
        if ran:
            rows.append(
                {
                    "method": name + " (ONNX copies)" * (name == "Polygraphy"),
                    "sound called broken": f"{sum(r['fails'] for _, r in sound)} of {len(sound)}",
                    "caught": f"{sum(r['fails'] for _, r in faulty)} of {len(faulty)}",
                    "caught at best threshold": f"{best} of {len(faulty)}",
                }
            )
    return rows
