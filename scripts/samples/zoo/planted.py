"""Builds the sound and faulty copies of one network."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx

from .. import convert
from ..graph import Graph, evaluate
from . import faults, manifest, native
from .subjects import Subject

PRECISIONS = ("float32", "float16", "int8")
LEVELS = 32
FLOAT16_MAX = 65504


def _ground(images: dx.Array) -> int:
    """What images fade to: photographs to grey, and digits to black."""
    return 128 if images.shape[-1] == 3 else 0


def low_contrast(images: dx.Array) -> dx.Array:
    return np.rint((images.astype(float) + _ground(images)) / 2).astype(np.uint8)


def _error(outputs: dx.Array, expected: dx.Array, precision: str) -> float:
    """The mean difference. NaN counts as the largest number."""
    if expected.min() >= 0 and precision != "int8":  # A confident softmax hides its changes.
        outputs, expected = np.log(outputs + 1e-6), np.log(expected + 1e-6)
    differences = np.nan_to_num(np.abs(outputs - expected), nan=float(np.finfo(np.float32).max))
    return float(differences.mean(dtype=float))


@dataclass
class Builder:
    subject: Subject
    folder: Path

    def __post_init__(self) -> None:
        subject, self.graph = self.subject, self.subject.graph
        values = evaluate(self.graph, self.scaled(subject.seeds))
        self.peaks = {name: float(np.abs(value).max()) for name, value in values.items()}
        self.first = next(iter(self.graph))
        self.source = subject.save(self.folder, f"{subject.name}/source", self.graph)
        self.seeds = {"seeds": subject.seeds, "dim-seeds": low_contrast(subject.seeds)}
        for name, seeds in self.seeds.items():
            np.save(self.folder / subject.name / f"{name}.npy", seeds)
            expected = subject.predict(self.scaled(seeds))
            np.save(self.folder / subject.name / f"{name}-expected.npy", expected)
        np.testing.assert_allclose(
            values[list(self.graph)[-1]], subject.predict(self.scaled(subject.seeds)), atol=1e-3
        )

    def scaled(self, images: dx.Array) -> dx.Array:
        return native.scaled(images, self.subject.preprocess)

    def entry(
        self, label: str, format: str, precision: str, seeds: str = "seeds"
    ) -> manifest.Entry:
        home = self.subject.name
        name = f"{home}/{label}-{format}-{precision}"
        files = self.source, f"{name}.{format}", f"{home}/{seeds}.npy"
        expected = f"{home}/{seeds}-expected.npy"
        return manifest.Entry(
            name, home, *files, expected, self.subject.preprocess, format, precision
        )

    def write(
        self, entry: manifest.Entry, graph: Graph, kind: str = "", dim: bool = False, **options: Any
    ) -> None:
        images = self.subject.calibration
        examples = self.scaled(low_contrast(images) if dim else images)
        path, kind = self.folder / entry.copy, kind or entry.precision.removesuffix("32")
        if kind == "int8":
            options = {"per_channel": True, **options}
        if entry.format == "tflite":
            convert.graph_to_tflite(graph, path, kind, examples, **options)
        else:
            convert.graph_to_onnx(graph, path, examples.shape[1:])
            convert.reduce_onnx(path, kind, examples, **options)

    def with_sound(self, entry: manifest.Entry, images: dx.Array) -> list[dx.Array]:
        """The outputs of this copy, and of the sound one of its format and precision."""
        label = "sound-casts" if entry.fault == "dormant-overflow" else "sound"
        pair = entry, self.entry(label, entry.format, entry.precision)
        return [native.run(self.folder / each.copy, self.scaled(images)) for each in pair]

    def sound(self) -> None:
        from onnxruntime.quantization import QuantFormat, QuantType

        operators = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
        for format in self.subject.formats:
            dynamic = {"weight_type": QuantType.QUInt8} if format == "onnx" else {}
            recipes: list[tuple[manifest.Entry, dict[str, Any]]] = [
                *[(self.entry("sound", format, precision), {}) for precision in PRECISIONS],
                (self.entry("sound-per-tensor", format, "int8"), {"per_channel": False}),
                (self.entry("sound-dynamic", format, "int8"), {"kind": "dynamic", **dynamic}),
                (self.entry("sound-dim-seeds", format, "int8", "dim-seeds"), {}),
            ]
            if format == "onnx":
                recipes.append((self.entry("sound-qoperator", format, "int8"), operators))
                recipes.append((self.entry("sound-casts", format, "float16"), {"kind": "casts"}))
            for entry, options in recipes:
                if not manifest.is_built(self.folder, entry.name):
                    self.write(entry, self.graph, **options)
                    manifest.save(self.folder, entry)

    def awake(self) -> None:
        """Kinds, formats, precisions and depths take turns, so that nothing is picked by result."""
        sites, formats = faults.sites(self.graph, self.peaks), self.subject.formats
        for number in range(self.subject.fault_count):
            lap, place = divmod(number, len(sites))
            kind, turn = list(sites)[place], place + lap
            entry = self.entry(kind, formats[turn % len(formats)], PRECISIONS[turn % 3])
            if not manifest.is_built(self.folder, entry.name):
                depth = (number * 0.618 + 0.3) % 1  # The golden ratio spreads depths evenly.
                site = sites[kind][int(depth * len(sites[kind]))]
                self.write(entry, faults.plant(self.graph, kind, site, self.peaks))
                self.finish(entry, kind, site)
        for format in formats:
            entry = self.entry("dim-calibration", format, "int8")
            if not manifest.is_built(self.folder, entry.name):
                self.write(entry, self.graph, dim=True)
                self.finish(entry, "dim-calibration", self.first)

    def dormant(self) -> None:
        relus = [name for name, step in self.graph.items() if step.kind == "relu"]
        targets = [(format, each) for format in self.subject.formats for each in PRECISIONS[:2]]
        for number, target in enumerate(targets):
            entry = self.entry("dormant-clip", *target)
            if not manifest.is_built(self.folder, entry.name):
                site = relus[int((number + 0.5) / len(targets) * len(relus))]
                self.write(entry, faults.plant(self.graph, "dormant-clip", site, self.peaks))
                self.finish(entry, "dormant-clip", site, self.excite(site))

        for format in self.subject.formats:
            entry = self.entry("dormant-calibration", format, "int8", "dim-seeds")
            if not manifest.is_built(self.folder, entry.name):
                self.write(entry, self.graph, dim=True)
                self.finish(entry, "dormant-calibration", self.first, self.stretch())

        entry, site = self.entry("dormant-overflow", "onnx", "float16"), self.subject.scalable
        if not manifest.is_built(self.folder, entry.name):
            graph = faults.rescaled(self.graph, site, FLOAT16_MAX / (1.05 * self.peaks[site]))
            entry.source = self.subject.save(self.folder, f"{self.subject.name}/rescaled", graph)
            self.write(entry, graph, "casts")
            self.finish(entry, "dormant-overflow", site, self.excite(site))

    def excite(self, site: str) -> dx.Array:
        """Seeds changed so as to raise this activation's peak."""
        import tensorflow as tf

        def peaks(inputs: Any) -> Any:
            return tf.reduce_max(tf.reshape(evaluate(self.graph, inputs)[site], (16, -1)), 1)

        return self.ascend(peaks, self.subject.seeds[:16], 0)

    def stretch(self) -> dx.Array:
        """Dim seeds changed so that what lies beyond their range matters to the outputs."""
        import tensorflow as tf

        seeds, last = self.seeds["dim-seeds"][:16], list(self.graph)[-1]
        limits = self.scaled(low_contrast(np.multiply.outer([0, 255], np.ones(seeds.shape[1:]))))

        def loss(inputs: Any) -> Any:
            # A quantiser's range always holds zero.
            clipped = tf.clip_by_value(inputs, min(0.0, limits.min()), limits.max())
            return (evaluate(self.graph, inputs)[last] - evaluate(self.graph, clipped)[last]) ** 2

        return self.ascend(loss, seeds, np.where(seeds < _ground(seeds), -LEVELS, LEVELS))

    def ascend(self, objective: Callable[[Any], Any], seeds: dx.Array, change: Any) -> dx.Array:
        import tensorflow as tf

        seeds = seeds.astype(np.float32)
        for _ in range(8):
            inputs = tf.constant(self.scaled(seeds + change))
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                value = objective(inputs)
            change = np.clip(change + 8 * np.sign(tape.gradient(value, inputs)), -LEVELS, LEVELS)
            change = change.clip(-seeds, 255 - seeds)
        return seeds + change

    def finish(
        self, entry: manifest.Entry, kind: str, site: str, woken: dx.Array | None = None
    ) -> None:
        """Records a fault, once its own runtime has shown that it is what it is meant to be."""
        entry.fault, entry.planted, entry.dormant = kind, site, woken is not None
        entry.layers = faults.fair_layers(self.graph, site)
        seeds = np.load(self.folder / entry.seeds)
        if woken is None:
            noise = np.random.default_rng(0).integers(0, 256, (4, *seeds.shape[1:]))
            faulty, sound = self.with_sound(entry, np.concatenate([seeds, noise]))
            if np.array_equal(faulty, sound):
                entry.left_out = "it gives the sound copy's outputs"
        else:
            expected = np.load(self.folder / entry.expected)
            own, sound = self.with_sound(entry, seeds)
            own_woken, sound_woken = self.with_sound(entry, woken)
            found = entry.evidence = {
                "error": _error(own, expected, entry.precision),
                "sound error": _error(sound, expected, entry.precision),
                "apart": _error(own, sound, entry.precision),
                "apart once woken": _error(own_woken, sound_woken, entry.precision),
            }
            if found["error"] > 2 * found["sound error"]:
                entry.left_out = "it shows on the seeds"
            elif found["apart once woken"] <= 2 * found["apart"]:
                entry.left_out = "it does not wake"
            np.save(self.folder / f"{entry.name}-woken.npy", woken.astype(np.uint8))
        manifest.save(self.folder, entry)
