"""JAX: each program is compiled for a few batch sizes, with the weights as arguments."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import is_
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Var, jaxpr_as_fun

from ....core.arrays import Array, power_of_two
from ....core.devices import Device
from ....core.errors import InputError, brief
from .base import Body, Engine, Program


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
            return self._engine.gradient(lambda *own: [factor * self.body(*own)[0].sum()], tensors)

        with self._engine.running():
            jaxpr = jax.make_jaxpr(gradient)(1.0, *arrays).jaxpr
        reached = {jaxpr.invars[0]}

        def is_reached(variables: Sequence[Any]) -> bool:
            return any(isinstance(own, Var) and own in reached for own in variables)

        for equation in jaxpr.eqns:
            if is_reached(equation.invars):
                reached.update(equation.outvars)
        return is_reached(jaxpr.outvars)


class Jax(Engine):
    """Attributes:
    state: Gives the arrays that the model may replace, after which it is traced again.
    """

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
        self.place("auto")

    def place(self, device: str | Device) -> None:
        has_gpu = jax.default_backend() == "gpu"
        if device == "gpu" and not has_gpu:
            raise InputError(
                "JAX sees no GPU. Check the driver and install a build with CUDA, or use "
                "--device cpu."
            )
        if isinstance(device, str) and device != "cpu" and has_gpu:
            device = Device.accelerator("/GPU:0", jax.devices()[0].memory_stats()["bytes_limit"])
        self.device = Device() if isinstance(device, str) else device
        self._copies: dict[int, tuple[Any, Any]] = {}

    @property
    def _jax_device(self) -> Any:
        return jax.devices(self.device.kind)[int(self.device.name.rpartition(":")[2])]

    def placed(self, array: Any) -> Any:
        """A weight on our device. All programs share one copy of it."""
        if isinstance(array, jax.Array) and array.devices() == {self._jax_device}:
            return array
        if id(array) not in self._copies:  # The original is kept, so that its id stays its own.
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

    def copy(self, tensor: Any) -> Any:
        return tensor

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return jnp.asarray(tensor, jax.dtypes.canonicalize_dtype(dtype))

    def program(self, body: Body, examples: Sequence[Array], *, gradient: bool = False) -> Program:
        return _Compiled(body, self)

    def gradient(self, function: Body, inputs: Sequence[Any]) -> Sequence[Any]:
        def total(tensors: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
            first, *others = function(*tensors)
            return first, others

        slopes, others = jax.grad(total, has_aux=True, allow_int=True)(list(inputs))
        real = [jnp.zeros(own.shape) if own.dtype == jax.dtypes.float0 else own for own in slopes]
        return [*real, *others]

    def padded_rows(self, count: int, values_per_input: int) -> int:
        """Each size is compiled afresh, so cheap models get only 1, 8, 32, 128, 512 and so on."""
        power = power_of_two(count)
        if count == 1 or values_per_input >= 400_000:
            return power
        return max(8, power * 2 if power.bit_length() % 2 else power)
