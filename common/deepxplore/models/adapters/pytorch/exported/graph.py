"""Runs an exported graph, and shows the outputs of the modules that it was traced from."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import fx

from ..layers import Layers, Tap

_PASSING_ON = re.compile(
    r"aten\.(\w*dropout_?|view|_unsafe_view|reshape|(un)?flatten|(un)?squeeze|permute|transpose"
    r"|contiguous|clone|alias|detach)\."
)


def is_training(root: fx.GraphModule) -> bool:
    """Whether it drops values at random, or normalises by the batch in place of stored means."""
    graphs = (module.graph for module in root.modules() if isinstance(module, fx.GraphModule))
    return any(_trains(node) for graph in graphs for node in graph.nodes)


def _trains(node: fx.Node) -> bool:
    if not (schema := getattr(node.target, "_schema", None)):
        return False
    names = (argument.name for argument in schema.arguments)
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    if schema.name.startswith("aten::bernoulli") or given.get("dropout_p"):
        return True
    if not any(given.get(flag) for flag in ("train", "training", "use_input_stats")):
        return False
    if "norm" in schema.name:
        return given.get("running_mean") is not None
    return bool(given.get("p", given.get("dropout", True)))


def find_taps(graph: fx.Graph, weights: Collection[int]) -> dict[fx.Node, Tap]:
    """For each call of an innermost module, the node that holds its first output.

    What is computed only from `weights`, which are places among the arguments, is left out.
    """
    calls: dict[tuple[Any, ...], list[fx.Node]] = defaultdict(list)
    fixed = {node for at, node in enumerate(graph.find_nodes(op="placeholder")) if at in weights}
    for node in graph.nodes:
        if node.all_input_nodes and fixed.issuperset(node.all_input_nodes):
            fixed.add(node)
        elif node.op == "call_function" and (stack := node.meta.get("nn_module_stack")):
            calls[tuple(stack.items())].append(node)
    outer = {stack[:depth] for stack in calls for depth in range(len(stack))}
    taps = {}
    for stack, nodes in calls.items():
        tensors = [node for node in nodes if torch.is_tensor(node.meta.get("val"))]
        if stack in outer or not tensors:
            continue
        path, kind = stack[-1][1][0], stack[-1][1][1].rpartition(".")[2]
        inside, operators = set(nodes), [str(node.target) for node in tensors]
        output = next((node for node in tensors if node.users.keys() - inside), tensors[-1])
        passes_on = all(map(_PASSING_ON.match, operators))
        convolves = any(operator.startswith("aten.conv") for operator in operators)
        taps[output] = Tap(path or kind, kind, passes_on, convolves)
    return taps


class Run(fx.Interpreter):
    """One pass. Tensors that the graph makes go to `device`, wherever it was exported."""

    def __init__(
        self,
        module: fx.GraphModule,
        device: Any,
        taps: dict[fx.Node, Tap],
        layers: Layers,
        enter: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._device, self._taps, self._layers = device, taps, layers
        self._enter = enter

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        def placed(value: Any) -> Any:
            return self._device if isinstance(value, torch.device) else value

        return target(*map(placed, args), **{key: placed(item) for key, item in kwargs.items()})

    def run_node(self, n: fx.Node) -> Any:
        if self._enter and (stack := n.meta.get("nn_module_stack")):
            self._enter(list(stack.values())[-1][0])
        result = super().run_node(n)
        if tap := self._taps.get(n):
            self._layers.add(tap, result)
        return result
