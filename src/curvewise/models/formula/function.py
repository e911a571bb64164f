"""A Python function as a model."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any

import numpy as np

from curvewise.data.source import Source, plain_variables
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.differences import slope_along
from curvewise.models.formula.fingerprint import fingerprint
from curvewise.models.formula.model import MAX_PARAMETERS, Formula
from curvewise.models.formula.tracing import trace

# Arbitrary numbers near 1, at which most formulas are defined and none is special.
_ORDINARY = 0.3 + 1.4 * (np.arange(1, 2 * MAX_PARAMETERS + 1) * 0.6180339887498949 % 1)
_MOST_TRACED = 1024
# What NumPy says when an array is used as one number.
_REFUSES_ARRAYS = re.compile("converted to Python scalars|truth value of an array")
_traced: dict[Any, Formula] = {}
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class PythonFunction(Model):
    """`function(x, *parameters)`, whose `names` are by default those in its signature.

    `bind` gives a `Formula` wherever tracing finds one that agrees with real calls. Otherwise
    the function is called with all of x at once, in the order given, so it may convolve or
    integrate; its derivatives are finite differences.
    """

    needs_all_x = True

    def __init__(self, function: Callable[..., Any], names: Sequence[str] | None = None) -> None:
        self.function = function
        self.names = _names_of(function) if names is None else tuple(names)
        if not 0 < len(self.names) <= MAX_PARAMETERS:
            raise InputError(
                f"A function needs from 1 to {MAX_PARAMETERS} parameters after x, each with a "
                f"name, as in f(x, a, b). {self} has {len(self.names)}."
            )

    def bind(self, rows: Source) -> Model:
        if not self.is_bound:
            key = fingerprint(self.function), self.names, rows.columns
            formula = _traced.get(key) or self._as_formula(rows)
            if formula is not None:
                if key[0] is not None and len(_traced) < _MOST_TRACED:
                    _traced[key] = formula
                return formula.bind(rows)
            if self._takes_one_row(rows):
                by_rows = partial(_row_by_row, self.function)
                update_wrapper(by_rows, self.function)
                return PythonFunction(by_rows, self.names).having(is_bound=True, origin=rows.origin)
        return self.having(is_bound=True, origin=rows.origin)

    def _takes_one_row(self, rows: Source) -> bool:
        """Whether it is written for one number, with `if` or `math`, and so refuses an array."""
        if not rows.can_revisit or rows.columns > 1 or rows.n < 2:
            return False
        x, point = rows.sample(4).x, _ORDINARY[: self.size]
        try:
            self.call(x, point)
        except (TypeError, ValueError) as error:
            return bool(_REFUSES_ARRAYS.search(str(error)))
        except Exception:  # A function that needs its own rows may raise anything at others.
            return False
        return False

    def _as_formula(self, rows: Source) -> Formula | None:
        variables = plain_variables(rows.columns)
        if "x" in self.names or not set(variables).isdisjoint(self.names):
            variables = tuple(f"_{name}" for name in variables)
        x = np.resize(_ORDINARY[::-1], (4, rows.columns))
        if rows.can_revisit:
            x = np.concatenate([x, rows.sample(4).x.reshape(-1, rows.columns)])
        x = x[:, 0] if rows.columns == 1 else x
        # The function is the user's, so a symbol may make it raise anything.
        with suppress(Exception), np.errstate(all="ignore"):
            root = trace(self.function, self.names, rows.columns)
            formula = Formula.of_graph(root, variables, self.names)
            points = _ORDINARY[: 2 * self.size].reshape(2, -1)
            called = np.array([self.call(x, point) for point in points])
            gaps = np.abs(formula.program.tape.evaluate(x, points, 1)[:, 0] - called)
            known = np.isfinite(called)
            # The x of the data may be far from 1, where rounding moves a phase visibly.
            allowed = np.where(np.arange(len(x)) < 4, 1e-9, 1e-3) * np.abs(called[known]).max()
            if (gaps <= allowed)[known].all() and str(formula):
                return formula
        return None

    def call(self, x: Array, params: Array) -> Array:
        """The function's values, with whatever it raises."""
        with np.errstate(all="ignore"):
            values = np.asarray(self.function(x.copy(), *params))
        if values.dtype.kind not in "fiub" or values.shape not in ((), (len(x),)):
            raise InputError(
                f"{self} must return one real number for each of the {len(x)} rows of x, "
                f"not an array of {values.dtype} with the shape {values.shape}."
            )
        return values.astype(float) if values.ndim else np.full(len(x), values, float)

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        """NaN where the parameters are outside the function's domain."""
        try:
            return self.call(x, coefficients)
        except InputError:
            raise
        except (ArithmeticError, ValueError):
            return np.full(len(x), np.nan)

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        here = self.evaluate(x, coefficients)
        return np.array(self.slopes(x, coefficients, here, range(self.size)))

    def slopes(self, x: Array, point: Array, here: Array, indices: Iterable[int]) -> list[Array]:
        """The derivatives in some of the parameters, at a point where the curve is `here`."""

        def moved(index: int, value: float) -> Array:
            other = point.copy()
            other[index] = value
            return self.evaluate(x, other)

        return [slope_along(partial(moved, j), point[j], here) for j in indices]

    @property
    def block_rows(self) -> int:
        return 1 << 40

    def slope(self, index: int = 0) -> "PythonFunction":
        """The derivative with respect to a column of x, as a curve with the same parameters."""
        function = partial(_slope_in_x, self, index)
        return PythonFunction(function, self.names).having(is_bound=True, origin=self.origin)

    def is_like(self, bound: Model) -> bool:
        return isinstance(bound, Formula | PythonFunction) and self.names == bound.names

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"{name}({', '.join(('x', *self.names))})"


def _row_by_row(function: Callable[..., Any], x: Array, *params: float) -> list[Any]:
    return [function(value, *params) for value in x]


def _slope_in_x(model: PythonFunction, index: int, x: Array, *params: float) -> Array:
    point, along = np.array(params), np.eye(x.shape[1])[index] if x.ndim > 1 else 1.0
    reference = float(np.abs(x * along).max())

    def moved(value: float) -> Array:
        return model.evaluate(x + (value - reference) * along, point)

    return slope_along(moved, reference, moved(reference))


def _names_of(function: Callable[..., Any]) -> tuple[str, ...]:
    if isinstance(function, np.vectorize):
        function = function.pyfunc
    if type(function) is FunctionType and not vars(function):
        # `inspect` would take as long as a small fit does.
        return function.__code__.co_varnames[1 : function.__code__.co_argcount]
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(parameter.name for parameter in parameters if parameter.kind in _POSITIONAL)[1:]
