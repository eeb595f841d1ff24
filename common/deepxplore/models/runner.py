"""An adapter with its feeds: runs programs on raw inputs of one shape."""

import copy
import math
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array, flat, pad_rows
from ..core.errors import InputError, brief, log
from ..core.ledger import passing
from ..spaces import Space
from .adapters.base import Adapter, named_tensors
from .adapters.engines.base import Body, Engine, Program
from .feeding import Feed
from .loading import Loaded
from .outputs import Output
from .spec import FeedSpec

_COSTLY_VALUES = 400_000


class Runner:
    """It makes a first pass at once, and raises if the model cannot take the sample.

    Attributes:
        layers: The output shape of each measured layer. This, `convolutions`, `skipped` and the
            last `activations` are what the first pass showed.
        discrete: The outputs that are whole numbers.
        values: How many activations an input causes, the input itself included.
        costly: Whether a pass is far more work than reading its input.
        returns_floats: Whether the model returns nothing but its outputs, in float32.
    """

    def __init__(self, name: str, adapter: Adapter, feeds: Sequence[Feed], sample: Array) -> None:
        self.name, self.adapter, self.feeds = name, adapter, feeds
        self.layers: dict[str, tuple[int, ...]] = {}
        self.convolutions: Sequence[str] = ()
        self.skipped: dict[str, str] = {}
        self.activations: dict[str, str | None] = {}
        self.discrete: set[str] = set()
        self.values, self.costly, self.returns_floats = 0, False, False
        self._with_logits: list[str] = []
        self._programs: dict[Hashable, Program] = {}
        is_large = adapter.values_per_input or sample[0].size > 2**14
        self.sample, self.sample_outputs = self.try_sample(sample[: 2 if is_large else 8])
        self.differentiable = self._has_gradient(self.sample)

    def try_sample(self, sample: Array) -> tuple[Array, dict[str, Array]]:
        """The sample, or its first input on which the model does not raise, and the outputs.

        Outputs without a row per input, such as a loss, are left out.
        """
        for rows in (sample, *sample[:, None]):
            try:
                for feed in self.feeds:
                    feed.check(self.name, rows)
                outputs = {name: output.values for name, output in self.outputs(rows).items()}
            except InputError:
                raise
            except Exception as error:
                failure = error
                continue
            if kept := {
                name: out for name, out in outputs.items() if out.shape[:1] == (len(rows),)
            }:
                return rows, kept
            shapes = ", ".join(str(values.shape) for values in outputs.values())
            gave = f"an output of shape {shapes}" if shapes else "no numbers"
            raise InputError(
                f"Model {self.name} gave {gave} for {len(rows)} inputs. It must take a batch, and "
                "return a row of numbers per input."
            )
        raise InputError(
            f"Model {self.name} fails on seeds of shape {sample.shape[1:]} ({brief(failure)}). "
            "Check that they are the inputs it was built for."
        ) from failure

    @property
    def engine(self) -> Engine:
        return self.adapter.engine

    @property
    def channels_first(self) -> bool:
        """Whether the model gets a picture with its channels first."""
        return any(
            feed.preprocessing.channels_first
            or (len(shape := feed.spec.shape or ()) == 3 and feed.shape[-1] == shape[0] != shape[2])
            for feed in self.feeds
        )

    def host_step(self, inputs: Array) -> list[Array]:
        return [feed.host_step(inputs) for feed in self.feeds]

    def _fed(self, engine: Engine, batches: Sequence[Any]) -> Any:
        pairs = zip(self.feeds, batches, strict=True)
        fed = {feed.spec.name: feed.engine_step(engine, batch) for feed, batch in pairs}
        return fed.get(None, fed)

    def arranged(self, inputs: Array) -> Any:
        """The inputs as the model itself takes them, in NumPy."""
        fed = {feed.spec.name: feed.in_numpy(inputs) for feed in self.feeds}
        return fed.get(None, fed)

    def run(
        self, batches: Sequence[Any], reduce: Callable[[Any], Any] | None = None
    ) -> tuple[dict[str, Output], list[Any]]:
        """Inside a program: the outputs, and what `reduce` makes of each measured layer's."""
        fed, first, engine = self._fed(self.engine, batches), not self.values, self.engine
        if first:
            result = self.adapter.run_with_layers(fed)
        else:
            result = self.adapter.run_reduced(fed, reduce) if reduce else self.adapter.run(fed)
        outputs, activations = {}, {}
        for name, tensor in named_tensors(result.outputs).items():
            if first and re.search("int|bool", str(tensor.dtype)):
                self.discrete.add(name)
            activations[name], logits = result.last_activation(tensor)
            logits = None if logits is None else engine.cast(logits, np.float32)
            outputs[name] = Output(engine.cast(tensor, np.float32), logits)
        if first:
            self.layers = {path: tuple(out.shape[1:]) for path, out in result.layers.items()}
            self.convolutions, self.skipped = [*result.convolutions], result.skipped
            self.activations = activations
            self._with_logits = [name for name in outputs if outputs[name].logits is not None]
            size = sum(math.prod(batch.shape[1:]) for batch in batches)
            # Where no layer shows, assume a network as deep as ResNet-50.
            inner = sum(map(math.prod, self.layers.values())) or self.adapter.values_per_input
            self.values = size + (inner or 200 * size)
            self.costly = self.values >= max(_COSTLY_VALUES, 4 * size)
            returned = result.returned or named_tensors(result.outputs)
            self.returns_floats = returned.keys() == outputs.keys() and all(
                "float32" in str(tensor.dtype) for tensor in returned.values()
            )
        return outputs, [result.layers[path] for path in self.layers if reduce]

    def _forward(self, *batches: Any) -> list[Any]:
        outputs = self.run(batches)[0]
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

    def returned(self, inputs: Array) -> dict[str, Array]:
        """All that the model returns with a row per input, in its own types."""
        if type(self.engine) is Engine:
            with passing(self.name, "forward", len(inputs)):
                results = self.adapter.returned(self.arranged(inputs))
        else:
            results = {
                name: output.values.astype(np.int64) if name in self.discrete else output.values
                for name, output in self.outputs(inputs).items()
            }
        return {name: rows for name, rows in results.items() if rows.shape[:1] == (len(inputs),)}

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
        with passing(self.name, "gradient" if gradient else "forward", count):
            if rows <= count:
                return program(*arrays)
            results = program(*(pad_rows(array, rows) for array in arrays))
        return [result[:count] if result.shape[:1] == (rows,) else result for result in results]

    def _has_gradient(self, sample: Array) -> bool:
        arrays = self.host_step(sample[:2])
        try:
            program = self._program("forward", self._forward, arrays, False)
            with passing(self.name, "gradient", len(arrays[0]) * program.tries_a_gradient):
                if not program.has_gradient(*arrays):
                    return False
            self.pull_back(sample[:2], [np.ones_like(array) for array in arrays])
        except Exception as error:
            text = "No gradient leads through %s or its preprocessing (%s)."
            log.warning(text, self.name, brief(error))
            return False
        return True

    def pull_back(self, inputs: Array, gradients: Sequence[Array]) -> Array:
        """The gradient for the raw inputs, from those for what `host_step` gave."""
        pairs = zip(self.feeds, gradients, strict=True)
        parts = [feed.pull_back(inputs, slope, self._through_function) for feed, slope in pairs]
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
            def total(raw: Any) -> list[Any]:
                result = engine.cast(function(engine.copy(raw)), np.float32)
                return [engine.ops.sum(result * upstream)]

            return engine.gradient(total, [batch])

        arrays = [inputs.astype(np.float32), gradient.astype(np.float32)]
        return self.call(("function", feed.spec.name), body, arrays, 2**30, gradient=True)[0]


def connect(loaded: Loaded, specs: Sequence[FeedSpec], space: Space, sample: Array) -> Runner:
    """A runner for these feeds. It is kept for later runs, since compiling takes seconds."""
    outline = (space.kind, space.shape, space.dtype, space.names, space.spans, space.types)
    key = (tuple(specs), loaded.preprocess, outline, loaded.adapter.engine.device)
    for known, runner in loaded.runners:
        if known == key:
            return runner
    adapter = copy.copy(loaded.adapter)
    adapter.set_space(space.fed[1])
    runner = Runner(loaded.name, adapter, [Feed(spec, loaded, space) for spec in specs], sample)
    loaded.runners.append((key, runner))
    return runner
