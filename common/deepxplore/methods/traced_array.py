"""Lets NumPy code build a TensorFlow graph, so that a constraint's step is written only once.

NumPy hands its functions to any array type that asks (NEP 13 and 18). This type knows the few
that steps use. Anything else, such as changing an array in place, raises a TypeError.
"""

from collections.abc import Callable
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np

from ..models.adapters.keras.backend import tf

_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.absolute: tf.abs,
    np.add: tf.add,
    np.bitwise_and: tf.logical_and,
    np.bitwise_or: tf.logical_or,
    np.ceil: tf.math.ceil,
    np.divide: tf.divide,
    np.divmod: lambda first, second: (first // second, first % second),
    np.equal: tf.equal,
    np.floor: tf.floor,
    np.greater: tf.greater,
    np.greater_equal: tf.greater_equal,
    np.invert: tf.logical_not,
    np.isfinite: tf.math.is_finite,
    np.less: tf.less,
    np.less_equal: tf.less_equal,
    np.maximum: tf.maximum,
    np.minimum: tf.minimum,
    np.multiply: tf.multiply,
    np.negative: tf.negative,
    np.not_equal: tf.not_equal,
    np.rint: tf.math.rint,
    np.sign: tf.sign,
    np.sqrt: tf.sqrt,
    np.square: tf.square,
    np.subtract: tf.subtract,
}


def tensor(value: Any, dtype: Any = None) -> Any:
    """A traced array, a NumPy array or a number as a tensor."""
    if isinstance(value, TracedArray):
        return value.tensor if dtype is None else tf.cast(value.tensor, np.dtype(dtype))
    return tf.constant(np.asarray(value, dtype))


def _common_type(*values: Any) -> Any:
    return np.result_type(*(getattr(value, "dtype", value) for value in values))


def _where(mask: Any, first: Any, second: Any) -> "TracedArray":
    dtype = _common_type(first, second)
    return TracedArray(tf.where(tensor(mask, bool), tensor(first, dtype), tensor(second, dtype)))


def _einsum(equation: str, *values: Any) -> "TracedArray":
    dtype = _common_type(*values)
    return TracedArray(tf.einsum(equation, *(tensor(value, dtype) for value in values)))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: lambda values, low, high: np.minimum(np.maximum(values, low), high),
    np.einsum: _einsum,
    np.pad: lambda values, margins: TracedArray(tf.pad(values.tensor, margins)),
    np.ptp: lambda values, axis: values.max(axis) - values.min(axis),
    np.where: _where,
}


class TracedArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor of fixed shape with NumPy's interface and rules for types."""

    def __init__(self, values: Any) -> None:
        self.tensor = values
        self.shape = tuple(values.shape)
        self.ndim = len(self.shape)
        self.dtype = np.dtype(values.dtype.as_numpy_dtype)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("it needs an array's values")

    __bool__ = __array__

    def __getitem__(self, index: Any) -> "TracedArray":
        return TracedArray(self.tensor[index])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> Any:
        if ufunc not in _UFUNCS or method != "__call__" or options:
            raise TypeError(f"it uses {ufunc.__name__}{' in place' * ('out' in options)}")
        given = (getattr(value, "dtype", type(value)) for value in values)
        dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
        results = _UFUNCS[ufunc](*map(tensor, values, dtypes))
        return TracedArray(results) if ufunc.nout == 1 else tuple(map(TracedArray, results))

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            raise TypeError(f"it uses {function.__name__}")
        return _FUNCTIONS[function](*arguments, **options)

    def copy(self) -> "TracedArray":
        return self

    def astype(self, dtype: Any, copy: bool = True) -> "TracedArray":
        return TracedArray(tensor(self, dtype))

    def reshape(self, *shape: int) -> "TracedArray":
        return TracedArray(tf.reshape(self.tensor, shape))

    def argmax(self, axis: int) -> "TracedArray":
        return TracedArray(tf.argmax(self.tensor, axis))

    def cumsum(self, axis: int, dtype: Any = None) -> "TracedArray":
        return TracedArray(tf.cumsum(tensor(self, dtype), axis))

    def _reduce(self, reduction: Any, axis: Any = None, keepdims: bool = False) -> "TracedArray":
        values = tensor(self, int if self.dtype == bool else None)
        return TracedArray(reduction(values, axis, keepdims))

    def mean(self, axis: Any = None) -> "TracedArray":
        return self.astype(_common_type(self, 1.0))._reduce(tf.reduce_mean, axis)

    sum = partialmethod(_reduce, tf.reduce_sum)
    max = partialmethod(_reduce, tf.reduce_max)
    min = partialmethod(_reduce, tf.reduce_min)
