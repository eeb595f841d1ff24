"""Follows a JAX function step by step, to see where its results come from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

_SHAPE_STEPS = ("broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze")


class _Step(NamedTuple):
    name: str = ""
    inputs: Sequence[Any] = ()
    settings: Any = None
    result: Any = None


class Trace:
    """Attributes:
    result: What `function(batch)` gives.
    """

    def __init__(self, function: Callable[[Any], Any], batch: Any) -> None:
        self._steps: dict[int, _Step] = {}
        traced, shapes = jax.make_jaxpr(lambda: function(batch), return_shape=True)()
        self.result = jax.tree.unflatten(jax.tree.structure(shapes), self._run(traced, []))

    def _run(self, traced: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = traced.jaxpr
        values = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True)
        )

        def read(variables: Sequence[Any]) -> list[Any]:
            return [own.val if isinstance(own, Literal) else values[own] for own in variables]

        for equation in jaxpr.eqns:
            name, inputs = equation.primitive.name, read(equation.invars)
            if name == "jit":
                results = self._run(equation.params["jaxpr"], inputs)
            else:
                taken = [*dict.fromkeys(v for v in equation.invars if not isinstance(v, Literal))]
                alone = jaxpr.replace(
                    constvars=[], invars=taken, outvars=equation.outvars, eqns=[equation]
                )
                results = jaxpr_as_fun(ClosedJaxpr(alone, []))(*read(taken))
                for result in results:
                    if not any(result is own for own in inputs):
                        self._steps[id(result)] = _Step(name, inputs, equation.params, result)
            values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def source(self, tensor: Any) -> Any:
        """The tensor that this one merely copies, casts or reshapes."""
        while (step := self._steps.get(id(tensor))) and step.name in _SHAPE_STEPS:
            if jax.numpy.size(step.inputs[0]) != tensor.size:
                break
            tensor = step.inputs[0]
        return tensor

    def _step(self, tensor: Any) -> _Step:
        return self._steps.get(id(self.source(tensor)), _Step())

    def last_activation(self, output: Any) -> tuple[str | None, Any]:
        """For `Pass.last_activation`."""
        last = self._step(output)
        if last.name == "logistic":
            return "sigmoid", last.inputs[0].reshape(output.shape)
        if last.name == "div" and (logits := self._softmax_input(*last.inputs)) is not None:
            return "softmax", logits.reshape(output.shape)
        steps = map(self._step, last.inputs) if last.name == "add" else [last]
        return "none" if any(own.name in ("dot_general", "tanh") for own in steps) else None, None

    def _softmax_input(self, above: Any, below: Any) -> Any:
        """JAX has no step for a softmax: it divides exp(x - max x) by its sum."""
        power, total = self._step(above), self._step(below)
        if (power.name, total.name) != ("exp", "reduce_sum") or below.shape[-1:] != (1,):
            return None
        summed, axes = self._step(total.inputs[0]), tuple(total.settings["axes"])
        if summed is not power or axes != (above.ndim - 1,):
            return None
        shift = self._step(power.inputs[0])
        is_shift = shift.name == "sub" and jax.numpy.shape(shift.inputs[1])[-1:] == (1,)
        return shift.inputs[0] if is_shift else power.inputs[0]
