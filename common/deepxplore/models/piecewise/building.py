"""From a model's calls to a network. Each node must give what its call gave, or it is left out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...core.arrays import Array, flat
from ..adapters.base import unused
from ..adapters.calls import Call, Window
from .network import Network, Node
from .operations import Affine, Kink, Maximum, Operation, selection, sparse

MOST_NEURONS = 1_000_000
_ERROR = 1e-4
_FAR = 2.0**56  # A probe this large loses no precision to a bias, even with a tiny factor.
_LINKS = ("softmax", "Softmax", "log_softmax", "sigmoid")


@dataclass(frozen=True)
class Layer:
    """Neurons: the values that go into an activation, or with which the network ends.

    Attributes:
        node, call: What gives them, in the network and in the model.
        sites: For each, a number that those with one receptive field share.
        kink: The node of their activation.
    """

    name: str
    node: int
    call: int
    sites: Array
    kink: int | None = None


def _columns(batch: Array) -> Array:
    return np.ascontiguousarray(flat(batch).T, np.float32)


def _elementwise(function: Callable[..., Array], examples: Sequence[Array]) -> Affine:
    """Three probes tell the bias, each result's factor, and the value that it reads."""

    def probe(at: int, values: Array | float) -> Array:
        arguments = [np.zeros_like(example) for example in examples]
        arguments[at][:] = values
        return np.asarray(function(*arguments)[0], np.float64).ravel()

    bias, parts = probe(0, 0), []
    for at, example in enumerate(examples):
        factor = (probe(at, _FAR) - bias) / _FAR
        numbers = np.arange(1, example[0].size + 1).reshape(example.shape[1:])
        read = np.rint((probe(at, _FAR * numbers) - bias) / np.where(factor, _FAR * factor, np.inf))
        if not ((read >= 0) & (read <= example[0].size)).all():
            raise ValueError("it mixes values")
        parts.append(selection(read.astype(int) - 1, example[0].size, factor))
    return Affine.of(sparse().hstack(parts, "csr"), bias)


def _activation(call: Call, example: Array) -> list[Operation]:
    far_below, below, above = (
        call.again(np.full_like(example, x))[0].ravel() for x in (-1e9, -1, 1e9)
    )
    if (below < -1).any() or not np.allclose(far_below / 1e9, below, atol=1e-6):
        raise ValueError("it is no kind of ReLU")
    if (above >= 5e8).all():
        return [Kink(-below)]
    # A cap is a ReLU upside down.
    mirror = Affine.of(selection(np.arange(len(above)), len(above), -1), above)
    return [Kink(-below), mirror, Kink(np.zeros_like(above)), mirror]


def _windows(window: Window, before: tuple[int, ...], after: tuple[int, ...]) -> Array:
    """[positions, places in the window, channels]: the values read, with -1 for padding."""
    numbers = np.arange(math.prod(before)).reshape(before)
    numbers = np.moveaxis(numbers, 0, -1) if window.channels_first else numbers
    sides = np.array(numbers.shape[:-1])
    counts = np.array((after[1:] if window.channels_first else after[:-1]) or [1] * len(sides))
    size = sides // counts if window.size is None else np.array(window.size)
    strides = size if window.size is None else np.array(window.strides)
    reach = (counts - 1) * strides + (size - 1) * window.dilation + 1
    padding = np.maximum(reach - sides, 0) // 2 if window.padding is None else window.padding
    starts, offsets = (
        np.indices(counted.tolist()).reshape(len(sides), -1).T for counted in (counts, size)
    )
    places = starts[:, None] * strides - padding + offsets * window.dilation
    inside = ((places >= 0) & (places < sides)).all(axis=2, keepdims=True)
    return np.where(inside, numbers[*np.moveaxis(np.clip(places, 0, sides - 1), 2, 0)], -1)


def _windowed(call: Call, example: Array) -> Operation:
    assert call.window is not None
    windows, size = _windows(call.window, example.shape[1:], call.output.shape[1:]), example[0].size
    (positions, _, channels), first = windows.shape, call.window.channels_first
    if call.kernel is not None:
        *_, in_group, width = call.kernel.shape
        groups = np.arange(width) // (width * in_group // channels)
        kernel = np.tile(call.kernel.reshape(-1, in_group, width), (1, channels // in_group, 1))
        kernel = kernel * (np.arange(channels)[:, None] // in_group == groups)
        order = np.arange(positions * width).reshape(positions, width).T.ravel() if first else None
        bias = _bias(call, width, positions)
        bias = bias if order is None else bias[order]
        kernel = kernel.reshape(-1, width).astype(np.float32)
        return Affine(selection(windows, size), bias, kernel, order)
    windows = windows.transpose((2, 0, 1) if first else (0, 2, 1)).reshape(positions * channels, -1)
    if call.kind == "max":
        return Maximum(np.where(windows < 0, windows.max(axis=1, keepdims=True), windows), size)
    # Frameworks differ in whether padding counts towards a mean.
    shares = call.again(np.ones_like(example))[0].ravel() / (windows >= 0).sum(axis=1)
    rows, places = np.nonzero(windows >= 0)
    entries = (shares[rows].astype(np.float32), (rows, windows[rows, places]))
    return Affine.of(sparse().csr_array(entries, (len(windows), size)))


def _bias(call: Call, width: int, positions: int) -> Array:
    bias = np.zeros(width) if call.bias is None else call.bias
    return np.tile(bias, positions).astype(np.float32)


def _operations(call: Call, examples: Sequence[Array]) -> list[Operation]:
    if call.kind == "elementwise":
        return [_elementwise(call.again, examples)]
    [example] = examples
    if call.kind == "activation":
        return _activation(call, example)
    if call.window:
        return [_windowed(call, example)]
    if call.kernel is None:
        raise ValueError("it is of no known kind")
    size, (length, width) = example[0].size, call.kernel.shape
    bias = _bias(call, width, size // length)
    return [Affine(selection(np.arange(size), size), bias, call.kernel.astype(np.float32))]


@dataclass
class Builder:
    """Follows a model's calls for as long as they are piecewise linear.

    Attributes:
        skipped: Why each layer at which the network ends was left out.
    """

    network: Network = field(default_factory=lambda: Network({}, {}))
    layers: list[Layer] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    _nodes: dict[int, int] = field(default_factory=dict)
    _sums: dict[int, Layer] = field(default_factory=dict)
    """By call: weighted sums that no activation has followed yet."""

    def build(self, raw: Array, arrange: Callable[[Array], Array], calls: Sequence[Call]) -> None:
        """Raises ValueError if the preprocessing, `arrange`, is not elementwise."""
        self.network.sizes[0] = raw[0].size
        self._nodes[0] = self._add([_elementwise(arrange, [raw])], (0,), [raw], calls[0].output)
        read: set[int | None] = set()
        for number, call in enumerate(calls[1:], 1):
            if all(source is None or source in self._nodes for source in call.sources):
                read.update(call.sources if self._take(number, calls) else ())
        for number, layer in self._sums.items():
            if number not in read:
                self._add_layer(layer, None)

    def _take(self, number: int, calls: Sequence[Call]) -> bool:
        call, sources = (
            calls[number],
            [source for source in calls[number].sources if source is not None],
        )
        if len(sources) < max(1, len(call.sources)):
            self.skipped[call.layer] = "it follows operations outside any layer"
            return False
        size = math.prod(call.output.shape[1:])
        if sum(len(layer.sites) for layer in self.layers) + size > MOST_NEURONS:
            self.skipped[call.layer] = f"it lies past the limit of {MOST_NEURONS:,} neurons"
            return False
        examples = [calls[source].output for source in sources]
        nodes = [self._nodes[source] for source in sources]
        try:
            operations = _operations(call, examples)
            self._nodes[number] = node = self._add(operations, (*nodes,), examples, call.output)
        except (ValueError, IndexError):
            if call.what not in _LINKS or number < len(calls) - 1:
                self.skipped[call.layer] = f"its {call.what} is not piecewise linear"
            return False
        earlier = next((self._sums[source] for source in sources if source in self._sums), None)
        if call.kind == "activation":
            layer = earlier or Layer(call.layer, nodes[0], sources[0], np.arange(size))
            self._add_layer(layer, node - len(operations) + 1)
        elif call.kernel is not None:
            width, first = call.kernel.shape[-1], call.window and call.window.channels_first
            sites = np.arange(size) % (size // width) if first else np.arange(size) // width
            self._sums[number] = Layer(call.layer, node, number, sites)
        elif earlier:
            sites = earlier.sites if len(earlier.sites) == size else np.arange(size)
            self._sums[number] = Layer(earlier.name, node, number, sites)
        return True

    def _add_layer(self, layer: Layer, kink: int | None) -> None:
        name = unused(layer.name, [other.name for other in self.layers])
        self.layers.append(replace(layer, name=name, kink=kink))

    def _add(
        self,
        operations: Sequence[Operation],
        sources: tuple[int, ...],
        examples: Sequence[Array],
        expected: Array,
    ) -> int:
        values = np.concatenate([*map(_columns, examples)])
        for operation in operations:
            values = operation.forward(values)
        if not agree(values, _columns(expected)):
            raise ValueError("it gives other values")
        for operation in operations:
            number = len(self.network.sizes)
            self.network.nodes[number] = Node(operation, sources)
            self.network.sizes[number] = len(values)
            sources = (number,)
        return number


def agree(ours: Array, theirs: Array) -> bool:
    slack = _ERROR * np.abs(theirs).max(initial=0)
    return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= slack).all())
