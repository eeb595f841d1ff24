"""JAX: each program is compiled for a few batch sizes, with the weights as arguments."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import is_
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, Var, get_opaque_trace_state, jaxpr_as_fun

from ....core.arrays import Array, power_of_two
from ....core.devices import Device
from ....core.errors import brief
from .base import Body, Framework, Program

_SHAPE_STEPS = ("broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze")


def _evaluate(jaxpr: Any, constants: Sequence[Any], *arguments: Any) -> list[Any]:
    return jaxpr_as_fun(ClosedJaxpr(jaxpr, constants))(*arguments)


class _Compiled(Program):
    def __init__(self, body: Body, engine: "Jax") -> None:
        super().__init__(body)
        self._engine = engine
        self._state: Sequence[Any] = ()
        self._by_size: dict[int, Callable[..., list[Any]]] = {}

    def __call__(self, *arrays: Array) -> list[Array]:
        state, rows = self._engine.state(), len(arrays[0])
        if not all(map(is_, state, self._state)):
            self._by_size.clear()
        self._state = state
        with self._engine.running():
            if rows not in self._by_size:
                self._by_size[rows] = self._compile(arrays)
            return [np.array(result) for result in self._by_size[rows](*arrays)]

    def _compile(self, arrays: Sequence[Array]) -> Callable[..., list[Any]]:
        """A plain `jit` would copy the weights into the code, once for each batch size."""
        traced = jax.make_jaxpr(lambda *tensors: self.body(*tensors))(*arrays)
        weights = [*map(self._engine.placed, traced.consts)]
        return partial(jax.jit(partial(_evaluate, traced.jaxpr)), weights)

    def has_gradient(self, *arrays: Array) -> bool:
        """JAX writes plain zeros for a gradient to which no differentiable path leads."""

        def gradient(factor: Any, *tensors: Any) -> Sequence[Any]:
            return self._engine.gradient(lambda *xs: [factor * self.body(*xs)[0].sum()], tensors)

        with self._engine.running():
            jaxpr = jax.make_jaxpr(gradient)(1.0, *arrays).jaxpr
        reached = {jaxpr.invars[0]}

        def is_reached(variables: Sequence[Any]) -> bool:
            return any(isinstance(variable, Var) and variable in reached for variable in variables)

        for equation in jaxpr.eqns:
            if is_reached(equation.invars):
                reached.update(equation.outvars)
        return is_reached(jaxpr.outvars)


class Jax(Framework):
    """Attributes:
    state: Gives the arrays that the model may replace, after which it is traced again.
    """

    name = "JAX"
    ops = SimpleNamespace(
        **{name: getattr(jnp, name) for name in ("log", "max", "maximum", "mean", "min", "sum")},
        **{name: getattr(jnp, name) for name in ("concatenate", "flip", "reshape", "transpose")},
        gather=partial(jnp.take_along_axis, axis=1),
        sigmoid=jax.nn.sigmoid,
        softmax=jax.nn.softmax,
        where=jnp.where,
        zeros_like=jnp.zeros_like,
    )

    def __init__(self, state: Callable[[], Sequence[Any]] = tuple) -> None:
        self.state = state
        super().__init__()

    def find_gpu(self) -> Device | None:
        if jax.default_backend() != "gpu":
            return None
        return Device.accelerator("/GPU:0", jax.devices()[0].memory_stats()["bytes_limit"])

    def place(self, device: str | Device) -> None:
        super().place(device)
        self._copies: dict[int, tuple[Any, Any]] = {}

    @property
    def _jax_device(self) -> Any:
        return jax.devices(self.device.kind)[int(self.device.name.rpartition(":")[2])]

    def placed(self, array: Any) -> Any:
        """A weight on our device. All programs share one copy of it."""
        if isinstance(array, jax.Array) and array.devices() == {self._jax_device}:
            return array
        if id(array) not in self._copies:  # The original is kept, so that its id is not reused.
            self._copies[id(array)] = array, jax.device_put(array, self._jax_device)
        return self._copies[id(array)][1]

    @contextmanager
    def running(self) -> Iterator[None]:
        """On our device, and without TF32, whose error would be as large as the gate's margin."""
        try:
            with jax.default_device(self._jax_device), jax.default_matmul_precision("highest"):
                yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" in str(error):
                raise MemoryError(brief(error)) from error
            raise

    def tensor(self, values: Array) -> Any:
        return jnp.asarray(values)

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return jnp.asarray(tensor, jax.dtypes.canonicalize_dtype(dtype))

    def program(self, body: Body, examples: Sequence[Array], *, gradient: bool = False) -> Program:
        return _Compiled(body, self)

    def gradient(self, function: Body, inputs: Sequence[Any]) -> Sequence[Any]:
        def total(tensors: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
            first, *others = function(*tensors)
            return first, others

        slopes, others = jax.grad(total, has_aux=True, allow_int=True)(list(inputs))
        real = [jnp.zeros(g.shape) if g.dtype == jax.dtypes.float0 else g for g in slopes]
        return [*real, *others]

    def padded_rows(self, count: int, values_per_input: int) -> int:
        """Each size is compiled afresh, so cheap models get only 1, 8, 32, 128, 512 and so on."""
        power = power_of_two(count)
        if count == 1 or values_per_input >= 400_000:
            return power
        return max(8, power * 2 if power.bit_length() % 2 else power)


class _Step(NamedTuple):
    name: str = ""
    inputs: Sequence[Any] = ()
    settings: Any = None
    result: Any = None


class Trace:
    """Runs a function step by step, and keeps the step that gave each tensor."""

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        def outermost() -> Any:
            self._level = get_opaque_trace_state()
            return function(batch)

        self._steps: dict[int, _Step] = {}
        traced, shapes = jax.make_jaxpr(outermost, return_shape=True)()
        return jax.tree.unflatten(jax.tree.structure(shapes), self._run(traced, []))

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def is_nested(self, tensor: Any) -> bool:
        return get_opaque_trace_state() != self._level

    def _run(self, traced: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = traced.jaxpr
        values = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True)
        )

        def read(variables: Sequence[Any]) -> list[Any]:
            return [v.val if isinstance(v, Literal) else values[v] for v in variables]

        for equation in jaxpr.eqns:
            name, inputs = equation.primitive.name, read(equation.invars)
            if name == "jit":
                results = self._run(equation.params["jaxpr"], inputs)
            else:
                taken = [*dict.fromkeys(v for v in equation.invars if not isinstance(v, Literal))]
                alone = jaxpr.replace(
                    constvars=[], invars=taken, outvars=equation.outvars, eqns=[equation]
                )
                results = _evaluate(alone, [], *read(taken))
                for result in results:
                    if not any(result is given for given in inputs):
                        self._steps[id(result)] = _Step(name, inputs, equation.params, result)
            values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def source(self, tensor: Any) -> Any:
        while (step := self._steps.get(id(tensor))) and step.name in _SHAPE_STEPS:
            if jnp.size(step.inputs[0]) != tensor.size:
                break
            tensor = step.inputs[0]
        return tensor

    def _step(self, tensor: Any) -> _Step:
        return self._steps.get(id(self.source(tensor)), _Step())

    def last_activation(self, output: Any) -> tuple[str | None, Any]:
        last = self._step(output)
        if last.name == "logistic":
            return "sigmoid", last.inputs[0].reshape(output.shape)
        if last.name == "div" and (logits := self._softmax_input(*last.inputs)) is not None:
            return "softmax", logits.reshape(output.shape)
        steps = map(self._step, last.inputs) if last.name == "add" else [last]
        return "none" if any(step.name in ("dot_general", "tanh") for step in steps) else None, None

    def _softmax_input(self, above: Any, below: Any) -> Any:
        """JAX has no step for a softmax: it divides exp(x - max x) by its sum."""
        power, total = self._step(above), self._step(below)
        if (power.name, total.name) != ("exp", "reduce_sum") or below.shape[-1:] != (1,):
            return None
        summed, axes = self._step(total.inputs[0]), tuple(total.settings["axes"])
        if summed is not power or axes != (above.ndim - 1,):
            return None
        shift = self._step(power.inputs[0])
        is_shift = shift.name == "sub" and jnp.shape(shift.inputs[1])[-1:] == (1,)
        return shift.inputs[0] if is_shift else power.inputs[0]
