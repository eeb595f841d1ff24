"""Faults of real conversions, as edits of a graph, and the layers at which each may be placed."""

from copy import deepcopy

import numpy as np

from ..graph import INPUT, Graph, Step, readers


def sites(graph: Graph, peaks: dict[str, float]) -> dict[str, list[str]]:
    """For each kind of fault that fits this graph, the steps that it can be planted at."""

    def of(*kinds: str) -> list[str]:
        return [name for name, step in graph.items() if step.kind in kinds]

    first, last = of("conv")[0], list(graph)[-1]
    padded = [name for name in of("conv") if any(graph[name].pads)]
    found = {
        "norm-epsilon": of("norm"),
        "edge-padding": padded,
        "relu6": [name for name in of("relu") if peaks[name] > 6],
        "transposed-filters": padded,
        "dropped-bias": of("norm", "dense") if of("norm") else of("conv", "dense"),
        "wrong-pooling": of("max", "average"),
        "leaky-activation": of("relu"),
        "dead-channel": of("conv", "dense")[:-1],
        "shifted-padding": padded,
        "missing-activation": of("relu"),
        "swapped-channels": of("conv", "dense")[:-1],
        "dropped-residual": of("add"),
        "bgr": [first] if graph[first].weights[0].shape[2] == 3 else [],
        "input-scale": [first],
        "class-order": of("dense")[-1:],
        "missing-softmax": of("softmax"),
        "extra-softmax": [last],
    }
    return {kind: names for kind, names in found.items() if names}


def plant(sound: Graph, kind: str, site: str, peaks: dict[str, float]) -> Graph:
    graph = deepcopy(sound)
    step = graph[site]
    match kind:
        case "norm-epsilon":  # Keras's default for PyTorch's, or the reverse.
            step.epsilon = 1e-5 if step.epsilon > 1e-4 else 1e-3
        case "edge-padding":
            step.edge = True
        case "shifted-padding":
            step.pads = (step.pads[0] + 1, step.pads[1] - 1)
        case "relu6":
            step.cap = 6.0
        case "dormant-clip":
            step.cap = 1.05 * peaks[site]
        case "leaky-activation":  # ONNX's default slope.
            step.slope = 0.01
        case "transposed-filters":  # Four, or a quarter of a narrow layer's.
            filters = step.weights[0][..., : min(4, len(step.weights[1]) // 4)]
            filters[...] = filters.swapaxes(0, 1).copy()
        case "dropped-bias":
            step.weights[1][...] = 0
        case "wrong-pooling":
            step.kind = "max" if step.kind == "average" else "average"
        case "dead-channel":
            for weight in step.weights:
                weight[..., 0] = 0
        case "swapped-channels":
            for weight in step.weights:
                weight[..., [0, 1]] = weight[..., [1, 0]]
        case "class-order":  # Folders named by number sort as text; of ten, two trade places.
            count = len(step.weights[1])
            order = sorted(range(count), key=str) if count > 10 else [1, 0, *range(2, count)]
            step.weights = [weight[..., order] for weight in step.weights]
        case "bgr":
            step.weights[0] = step.weights[0][:, :, ::-1].copy()
        case "input-scale":  # The copy divides by 255 once more than its source.
            step.inputs = ["scaled"]
            graph = {"scaled": Step("scale", [INPUT], [], [np.array(1 / 255, "f")]), **graph}
        case "extra-softmax":
            graph["extra"] = Step("softmax", [site], [])
        case "missing-activation" | "missing-softmax" | "dropped-residual":
            for other in graph.values():
                other.inputs = [step.inputs[-1] if each == site else each for each in other.inputs]
            del graph[site]
        case _:
            raise ValueError(f"there is no fault {kind!r}")
    return _without_unread(graph)


def _without_unread(graph: Graph) -> Graph:
    for name in reversed(list(graph)[:-1]):
        if not readers(graph, name):
            del graph[name]
    return graph


def rescaled(sound: Graph, relu: str, factor: float) -> Graph:
    """The same function, with one activation larger by this factor."""
    graph = deepcopy(sound)
    for weight in graph[graph[relu].inputs[0]].weights[:2]:
        weight *= factor
    (reader,) = readers(graph, relu)
    graph[reader].weights[0] /= factor
    return graph


def _fused(graph: Graph, name: str) -> list[str]:
    """A computing step with the batch norm and activation that follow it."""
    while graph[name].kind in ("norm", "relu"):
        name = graph[name].inputs[0]
    group = [name]
    while later := [n for n in readers(graph, group[-1]) if graph[n].kind in ("norm", "relu")]:
        group += later
    return group


def fair_layers(graph: Graph, site: str) -> list[str]:
    """The source's layers that count as the site or the next, each with those fused to it."""
    names = _fused(graph, site)
    for reader in readers(graph, names[-1]):
        if graph[reader].kind == "flatten":
            names.append(reader)
            (reader,) = readers(graph, reader)
        names += _fused(graph, reader)
    if graph[site].kind == "softmax":  # Nothing follows it, and its input is the last to match.
        names += graph[site].inputs
    return list(dict.fromkeys(layer for name in names for layer in graph[name].layers))
