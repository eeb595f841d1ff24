"""An adapter with its feeds: runs programs on raw inputs of one shape."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array, flat, pad_rows
from ..core.errors import InputError, brief, log
from .adapters.base import Adapter, named_tensors
from .adapters.engines.base import Body, Engine, Program
from .examination import sample_outputs
from .feeding import Feed
from .outputs import Output


class Runner:
    """Attributes:
    layers: The output shape of each measured layer. This, `convolutions`, `skipped` and the
        last `activations` are what the first pass showed.
    values: How many activations an input causes, its own values included.
    """

    def __init__(self, adapter: Adapter, feeds: Sequence[Feed]) -> None:
        self.adapter, self.feeds = adapter, feeds
        self.layers: dict[str, tuple[int, ...]] = {}
        self.convolutions: Sequence[str] = ()
        self.skipped: dict[str, str] = {}
        self.activations: dict[str, str | None] = {}
        self.values = 0
        self._with_logits: list[str] = []
        self._programs: dict[Hashable, Program] = {}

    @property
    def engine(self) -> Engine:
        return self.adapter.engine

    @property
    def channels_first(self) -> bool:
        """Whether the model gets a picture with its channels first."""
        return any(
            feed.preprocessing.channels_first
            or (
                len(shape := feed.declared.shape or ()) == 3
                and feed.shape[-1] == shape[0] != shape[2]
            )
            for feed in self.feeds
        )

    def host_step(self, inputs: Array) -> list[Array]:
        return [feed.host_step(inputs) for feed in self.feeds]

    def _fed(self, engine: Engine, batches: Sequence[Any]) -> Any:
        fed = {
            f.name: f.engine_step(engine, own) for f, own in zip(self.feeds, batches, strict=True)
        }
        return fed.get(None, fed)

    def arranged(self, inputs: Array) -> Any:
        """The inputs as the model itself takes them, in NumPy."""
        feeds = [replace(feed, on_host=True) if feed.function else feed for feed in self.feeds]
        runner = Runner(self.adapter, feeds)
        return runner._fed(Engine(), runner.host_step(inputs))

    def run(
        self, batches: Sequence[Any], *, with_layers: bool
    ) -> tuple[dict[str, Output], list[Any]]:
        """Inside a program: the outputs, and the measured layers' if they are wanted."""
        fed, first, engine = self._fed(self.engine, batches), not self.values, self.engine
        result = (
            self.adapter.run_with_layers(fed) if with_layers or first else self.adapter.run(fed)
        )
        outputs, activations = {}, {}
        for name, tensor in named_tensors(result.outputs).items():
            activations[name], logits = result.last_activation(tensor)
            both = (
                own if own is None else engine.cast(own, np.float32) for own in (tensor, logits)
            )
            outputs[name] = Output(*both)
        if first:
            self.layers = {path: tuple(own.shape[1:]) for path, own in result.layers.items()}
            self.convolutions, self.skipped = [*result.convolutions], result.skipped
            self.activations = activations
            self._with_logits = [name for name in outputs if outputs[name].logits is not None]
            size = sum(math.prod(own.shape[1:]) for own in batches)
            # Where no layer shows, assume a network as deep as ResNet-50.
            self.values = size + (sum(map(math.prod, self.layers.values())) or 200 * size)
        return outputs, [result.layers[path] for path in self.layers if with_layers]

    def _forward(self, *batches: Any) -> list[Any]:
        outputs = self.run(batches, with_layers=False)[0]
        values = [outputs[name].values for name in self.activations]
        return values + [outputs[name].logits for name in self._with_logits]

    def outputs(self, inputs: Array, most_rows: int = 2**30) -> dict[str, Output]:
        arrays = self.host_step(inputs)
        if not self._programs:
            tensors = [self.engine.tensor(array[:2]) for array in arrays]
            self.adapter = self.adapter.settled(lambda: self._fed(self.engine, tensors))
        results = self.call("forward", self._forward, arrays, most_rows)
        logits = dict(zip(self._with_logits, results[len(self.activations) :], strict=True))
        pairs = zip(self.activations, results, strict=False)
        return {name: Output(values, logits.get(name)) for name, values in pairs}

    def _program(
        self, key: Hashable, body: Body, arrays: Sequence[Array], gradient: bool
    ) -> Program:
        key = (key, *(array.shape[1:] for array in arrays))
        if key not in self._programs:
            self._programs[key] = self.engine.program(body, arrays, gradient=gradient)
        return self._programs[key]

    def call(
        self,
        key: Hashable,
        body: Body,
        arrays: Sequence[Array],
        most_rows: int,
        gradient: bool = False,
    ) -> list[Array]:
        """Run `body`, compiled once for each `key`, at a batch size that suits the engine."""
        program, count = self._program(key, body, arrays, gradient), len(arrays[0])
        rows = min(self.engine.padded_rows(count, self.values), most_rows)
        if rows <= count:
            return program(*arrays)
        results = program(*(pad_rows(array, rows) for array in arrays))
        return [own[:count] if own.shape[:1] == (rows,) else own for own in results]

    def has_gradient(self, sample: Array) -> bool:
        arrays = self.host_step(sample[:2])
        try:
            if not self._program("forward", self._forward, arrays, False).has_gradient(*arrays):
                return False
            self.pull_back(sample[:2], [np.ones_like(array) for array in arrays])
        except Exception as error:
            log.warning(
                "No gradient leads through %s or its preprocessing (%s).",
                self.adapter.name,
                brief(error),
            )
            return False
        return True

    def pull_back(self, inputs: Array, gradients: Sequence[Array]) -> Array:
        """The gradient for the raw inputs, from those for what `host_step` gave."""
        pairs = zip(self.feeds, gradients, strict=True)
        parts = [feed.pull_back(inputs, own, self._through_function) for feed, own in pairs]
        if self.feeds[0].columns is None:
            return parts[0]
        whole = np.zeros(inputs.shape, np.float32)
        for feed, part in zip(self.feeds, parts, strict=True):
            whole[:, feed.columns] = flat(part)
        return whole

    def _through_function(self, feed: Feed, inputs: Array, gradient: Array) -> Array:
        """Pull a gradient back through the user's preprocessing, by running that on tensors."""
        engine, function = self.engine, feed.function
        assert function is not None

        def body(batch: Any, upstream: Any) -> Sequence[Any]:
            def total(own: Any) -> list[Any]:
                return [
                    engine.ops.sum(engine.cast(function(engine.copy(own)), np.float32) * upstream)
                ]

            return engine.gradient(total, [batch])

        arrays = [inputs.astype(np.float32), gradient.astype(np.float32)]
        return self.call(("function", feed.name), body, arrays, 2**30, gradient=True)[0]


def first_that_runs(
    name: str, adapter: Adapter, choices: Iterable[Sequence[Feed]], sample: Array
) -> tuple[Runner, Array, dict[str, Array], list[str]]:
    """The first way to feed the model that works, its outputs on the sample, and any notes."""

    def attempt(feeds: Sequence[Feed]) -> tuple[Runner, Array, dict[str, Array]]:
        def forward(rows: Array) -> dict[str, Array]:
            for feed in feeds:
                feed.check(name, rows)
            return {key: own.values for key, own in runner.outputs(rows).items()}

        runner = Runner(adapter, feeds)
        return runner, *sample_outputs(name, forward, sample)

    *earlier, last = choices
    for feeds in earlier:
        try:
            runner, rows, outputs = attempt(feeds)
        except InputError:
            continue
        others = (own for own in (*earlier, last) if own == _with_channels_first(feeds) != feeds)
        notes = []
        for other in others:
            try:
                again = attempt(other)[2]
            except InputError:
                break
            if any(not np.array_equal(again.get(key, ()), own) for key, own in outputs.items()):
                notes.append(
                    f"Model {name} accepts images with channels first or last, and gets them last. "
                    "If it was trained on channels first, pass --layout first."
                )
                log.warning(notes[0])
        return runner, rows, outputs, notes
    return *attempt(last), []


def _with_channels_first(feeds: Sequence[Feed]) -> tuple[Feed, ...]:
    return tuple(
        replace(feed, preprocessing=replace(feed.preprocessing, channels_first=True))
        if feed.preprocessing.channels_first is False
        else feed
        for feed in feeds
    )
