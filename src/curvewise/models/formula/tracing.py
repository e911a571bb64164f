"""Finds the formula that a Python function computes, by calling it with symbols."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from curvewise.models.formula.functions import (
    COMPARISONS,
    FUNCTIONS,
    both,
    either,
    exp,
    less,
    log,
    voigt_shape,
    where,
)
from curvewise.models.formula.graph import ONE, ZERO, Node, apply, column, number, parameter

# A function that takes more steps than this is a simulation, and is better called.
_MOST_STEPS = 1000

_build = {name: function.build for name, function in FUNCTIONS.items()}
# By the names of NumPy's and SciPy's ufuncs.
_UFUNCS: dict[str, Callable[..., Node]] = _build | {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda a: a,
    "float_power": operator.pow,
    "remainder": _build["mod"],
    "absolute": _build["abs"],
    "fabs": _build["abs"],
    "square": lambda a: a**2,
    "reciprocal": lambda a: 1 / a,
    "exp2": lambda a: number(2) ** a,
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    **COMPARISONS,
    "bitwise_and": operator.mul,
    "logical_and": both,
    "bitwise_or": either,
    "logical_or": either,
    "invert": lambda a: where(a, 0, 1),
    "heaviside": lambda a, middle: where(a, less(0, a), middle),
    "expit": lambda a: 1 / (1 + exp(-a)),
    "logit": lambda a: log(a / (1 - a)),
    "ndtr": lambda a: 0.5 * apply("erfc", a / -math.sqrt(2)),
    "voigt_profile": lambda offset, sigma, gamma: (
        voigt_shape(offset, sigma, gamma) / (math.sqrt(2 * math.pi) * apply("abs", sigma))
    ),
}
_TESTS = {*COMPARISONS, "logical_and", "logical_or"}
_KEEP_TRUTHS = ("add", "multiply", "bitwise_and", "bitwise_or", "invert", "minimum", "maximum")
_ARRAY_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "where": where,
    "sinc": _build["sinc"],
    "clip": lambda a, low, high: _build["min"](_build["max"](a, low), high),
    "ones_like": lambda a: ONE,
    "zeros_like": lambda a: ZERO,
}


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Records arithmetic. Whatever needs its value, such as `if` or `math.exp`, raises."""

    def __init__(self, node: Node, steps: int = 0) -> None:
        self.node, self.steps, self.is_truth = node, steps, False

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        if method != "__call__":
            return NotImplemented
        name, are_truths = ufunc.__name__, all(map(_is_truth, inputs))
        # NumPy's sum of two masks is their union.
        result = _recorded(either if are_truths and name == "add" else _UFUNCS[name], inputs)
        result.is_truth = name in _TESTS or (are_truths and name in _KEEP_TRUTHS)
        # `y += ...` changes an array for all who hold it, but replaces a number.
        if out is not None and out[0].node.varies:
            out[0].node, out[0].steps = result.node, result.steps
            return out[0]
        return result

    def __array_function__(self, function: Any, _types: Any, inputs: Any, options: Any) -> Any:
        if options:
            return NotImplemented
        return _recorded(_ARRAY_FUNCTIONS[function.__name__], inputs)

    def __bool__(self) -> bool:
        raise TypeError("A symbol is neither true nor false.")

    def __array__(self, *_arguments: Any, **_options: Any) -> Any:
        raise TypeError("A symbol is not an array.")


class _Columns:
    """Stands for an x of several columns: `x[:, 0]` and `x.T` work."""

    def __init__(self, count: int) -> None:
        self.T = tuple(_Symbol(column(index)) for index in range(count))

    def __getitem__(self, key: Any) -> _Symbol:
        rows, index = key
        if rows != slice(None) and rows is not Ellipsis:
            raise TypeError("Only whole columns are symbols.")
        return self.T[operator.index(index)]


def _recorded(build: Callable[..., Node], inputs: tuple[Any, ...]) -> _Symbol:
    steps = 1 + max(value.steps for value in inputs if isinstance(value, _Symbol))
    if steps > _MOST_STEPS:
        raise TypeError("The function is too long to trace.")
    return _Symbol(build(*map(_as_node, inputs)), steps)


def _is_truth(value: Any) -> bool:
    return value.is_truth if isinstance(value, _Symbol) else isinstance(value, bool | np.bool_)


def _as_node(value: Any) -> Node:
    if isinstance(value, _Symbol):
        return value.node
    if np.ndim(value) or np.iscomplexobj(value) or math.isnan(value):
        raise TypeError("Only real numbers can be part of a formula.")
    return number(value)


def trace(function: Callable[..., Any], names: tuple[str, ...], columns: int) -> Node:
    """The graph of `function(x, *parameters)`. Raises anything at all if there is none."""
    x = _Symbol(column(0)) if columns == 1 else _Columns(columns)
    return _as_node(function(x, *(_Symbol(parameter(name)) for name in names)))
