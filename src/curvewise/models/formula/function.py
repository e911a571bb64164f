"""A Python function as a model: by its traced formula where that is right, and else by calls."""

import inspect
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from curvewise.data.complex import in_parts
from curvewise.data.rows import Rows
from curvewise.data.source import Source, plain_variables
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.budget import Budget
from curvewise.models.formula.differences import Ladder, derivative_at, plateau_of
from curvewise.models.formula.model import MAX_PARAMETERS, Formula
from curvewise.models.formula.snapshot import snapshot
from curvewise.models.formula.tracing import Step, graph_of, trace
from curvewise.models.gridded import Grid, agree, whole_x
from curvewise.models.structure import ChangePoint, Structure

# Arbitrary numbers near 1, at which most formulas are defined and none is special.
_ORDINARY = 0.3 + 1.4 * (np.arange(1, MAX_PARAMETERS + 1) * 0.6180339887498949 % 1)
# What NumPy says when an array is used as one number.
_REFUSES_ARRAYS = re.compile("converted to Python scalars|truth value of an array")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_STATELESS = (int, ModuleType, float, np.ufunc, FunctionType, BuiltinFunctionType)
# A trace may differ from its function as much as this relative change in the inputs would make it.
_ROUNDING = 1e-12
# A formula with a jump can be wrong at a single row. Any other is checked on at most this many.
_CHECKED_ROWS = 8192
# A function has changed if its fitted curve has moved by this share of its range.
_CHANGE = 1e-6


class _Reference(NamedTuple):
    """What a function gave at the end of its fit."""

    x: Array
    params: Array
    values: Array


class PythonFunction(Model):
    """`function(x, *parameters)`, whose `names` are by default those in its signature.

    `bind` gives a `Traced` formula wherever tracing finds one. Otherwise the function is called,
    on its whole `grid` if its rows depend on each other, and differentiated by finite differences.
    """

    needs_all_x = True
    jacobian_error = 1e-8
    grid: Grid | None = None
    jumps: tuple[ChangePoint, ...] = ()
    _takes_one_row = False
    _budget: Budget | None = None
    _reference: _Reference | None = None
    _snapshot: Callable[..., Any] | None = None

    def __init__(self, function: Callable[..., Any], names: Sequence[str] | None = None) -> None:
        self.function = function
        self.names = _names_of(function) if names is None else tuple(names)
        if not 0 < len(self.names) <= MAX_PARAMETERS:
            raise InputError(
                f"A function needs from 1 to {MAX_PARAMETERS} parameters after x, each with a "
                f"name, as in f(x, a, b). {self} has {len(self.names)}."
            )

    def bind(self, rows: Source) -> Model:
        if rows.is_complex and not self.is_complex:
            return self.having(is_complex=True).bind(rows)
        if not self.is_bound:
            return self.traced(rows) or self.by_calls(rows)
        if self.is_pointwise or (self.grid and self.grid.holds_more_than(rows.held())):
            return self.having(origin=rows.origin)
        return self.having(origin=rows.origin, grid=Grid(rows.held()))

    def traced(self, rows: Source) -> Model | None:
        """The function's formula, if it has one."""
        if rows.in_memory and rows.n <= _CHECKED_ROWS and _may_keep_state(self.function):
            # What it stores on its first call should be numbers, not symbols.
            x = whole_x(rows.held())[0]
            with suppress(Exception):
                Budget().run(partial(self._call, x, _ORDINARY[: self.size]), len(x))
        try:
            steps = trace(self.function, self.names, rows.columns - self.is_complex)
            formula = _formula_of(steps, self.names)
        except Exception:  # The function is the user's, so a symbol may make it raise anything.
            return None
        return Traced.of(formula.with_variables(rows), self).bind(rows)

    def by_calls(self, rows: Source) -> Self:
        """Bound without tracing."""
        model = self.having(is_bound=True, origin=rows.origin, _budget=Budget())
        x, point = whole_x(rows.held())[0], _ORDINARY[: self.size]
        with _probing():
            try:
                model.call(x, point)
            except (TypeError, ValueError) as error:
                is_refused = bool(_REFUSES_ARRAYS.search(str(error)))
                model._takes_one_row = is_refused and rows.columns - self.is_complex == 1
        if not model._takes_one_row and model._couples_rows(x, point):
            model.is_pointwise, model.grid = False, Grid(rows.held())
        return model

    def checked(self, rows: Source, params: Array) -> Model:
        """Looks for what only shows near the optimum: coupled rows, jumps, too small a budget."""
        if self._reference is not None or self._budget is None:
            return self
        held, budget = rows.held(), self._budget
        x = self.grid.x if self.grid else whole_x(held)[0]
        with _probing():
            work = partial(self._call, x, params)
            if np.isfinite(params).all() and budget.widen_for(work, len(x)):
                return self.having()
        params = np.where(np.isnan(params), _ORDINARY[: self.size], params)
        if not budget.finished:
            self._values(x, params, may_stop_short=False)
        if self.is_pointwise and not self._takes_one_row and self._couples_rows(x, params):
            return self.having(is_pointwise=False, grid=Grid(held))
        jumps = self._new_jumps(held, params)
        return self.having(jumps=self.jumps + jumps) if jumps else self

    def frozen(self, rows: Source, params: Array) -> Model:
        """Keeps the function's variables as they are now, and notices what it could not keep."""
        if self._reference is not None:
            return self
        x = self.grid.x if self.grid else rows.sample(256).x.copy()
        reference = _Reference(x, params.copy(), self._values(x, params))
        with _probing():
            copy = self.having(_snapshot=snapshot(self.function), _reference=reference)
            copy._check_unchanged()
            return copy
        return self.having(_reference=reference)

    def call(self, x: Array, params: Array) -> Array:
        """The function's values at exactly this x, with whatever it raises."""
        if self._budget is None:
            return self._call(x, params)
        return self._budget.run(partial(self._call, x, params), len(x))

    def _call(self, x: Array, params: Array) -> Array:
        if self.is_complex:
            return in_parts(lambda own: self._call_at(own, params, complex), x)
        return self._call_at(x, params, float)

    def _call_at(self, x: Array, params: Array, kind: type) -> Array:
        function = self._snapshot or self.function
        with np.errstate(all="ignore"):
            if self._takes_one_row:
                values = np.array([function(value, *params) for value in x])
            else:
                values = np.asarray(function(x.copy(), *params))
        kinds, word = ("fiubc", "") if kind is complex else ("fiub", "real ")
        if values.dtype.kind not in kinds or values.shape not in ((), (len(x),)):
            raise _ShapeError(
                f"{self} must return one {word}number for each of the {len(x)} rows of x, "
                f"not an array of {values.dtype} with the shape {values.shape}.",
                is_cut_short=values.ndim == 1 and len(values) < len(x),
            )
        return values.astype(kind) if values.ndim else np.full(len(x), values, kind)

    def _values(self, x: Array, params: Array, may_stop_short: bool = True) -> Array:
        """NaN where the parameters are outside the function's domain."""
        try:
            return self.call(x, params)
        except _ShapeError as error:
            # A solver that gives up returns the rows that it reached.
            if not (error.is_cut_short and may_stop_short):
                raise InputError(str(error)) from None
        except InputError:
            raise
        except (ArithmeticError, ValueError):
            pass
        return np.full(len(x), np.nan)

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        self._check_unchanged()
        if self.grid is None:
            return self._values(x, coefficients)
        return self.grid.at(x, lambda grid: self._values(grid, coefficients)[None])[0]

    def jacobian(self, x: Array, coefficients: Array) -> Array:
        self._check_unchanged()
        return self._columns(x, coefficients, None, range(self.size))

    def _columns(self, x: Array, point: Array, here: Array | None, indices: Iterable[int]) -> Array:
        """Some lines of the Jacobian, at a point where the curve is `here`, if that is known."""
        reaches = {jump.parameter: jump.tape.plateau / 8 for jump in self.jumps}

        def block(x: Array, here: Array | None = None) -> Array:
            lines = [self._values(x, point) if here is None else here]
            for j in indices:
                curve, reach = partial(self._moved, x, point, j), reaches.get(j, math.inf)
                lines.append(derivative_at(curve, point[j], lines[0], reach))
            return np.array(lines)

        return (block(x, here) if self.grid is None else self.grid.at(x, block))[1:]

    def value_and_columns(self, x: Array, coefficients: Array, columns: Any) -> Array:
        here = self.evaluate(x, coefficients)
        return np.array([here, *self._columns(x, coefficients, here, columns)])

    def why_undefined(self, x: Array, coefficients: Array) -> str:
        try:
            self.call(x, coefficients)
        except (ArithmeticError, ValueError) as error:
            return f"It raised {type(error).__name__}: {error}"
        return super().why_undefined(x, coefficients)

    def slope(self) -> "PythonFunction":
        """The derivative in x of a pointwise function, as a curve with the same parameters."""

        def slope(x: Array, *params: float) -> Array:
            point, far = np.array(params), float(np.abs(x).max())
            here = self.evaluate(x, point)
            return derivative_at(lambda to: self.evaluate(x + (to - far), point), far, here)

        return PythonFunction(slope, self.names).having(is_bound=True, origin=self.origin)

    def _moved(self, x: Array, point: Array, index: int, value: float) -> Array:
        moved = point.copy()
        moved[index] = value
        return self._values(x, moved)

    def _couples_rows(self, x: Array, params: Array) -> bool:
        """Whether the value at a row is another among fewer rows, or in another order."""
        whole, count = None, len(x)
        with _probing():
            whole = self._values(x, params)
        if whole is None or not np.isfinite(whole).any():
            return False
        scattered = np.random.default_rng(0).integers(count, size=min(count // 2 + 1, 50))
        with _probing():
            for some in (scattered, [count // 2], [0, 0], [-1, -1]):
                mixed = whole.copy()
                mixed[some] = self.call(x[some], params)
                if not agree(whole, mixed):
                    return True
            return False
        return True

    def _new_jumps(self, rows: Rows, params: Array) -> tuple[ChangePoint, ...]:
        """The parameters that move a jump of the curve from row to row."""
        jumps, known = [], {jump.parameter for jump in self.jumps}
        rows = rows if self.grid else rows.sample(1 << 16)
        x = self.grid.x if self.grid else rows.x
        with _probing():
            here = self._values(x, params)
            noise = float(np.std(rows.y - (here[self.grid.fitted] if self.grid else here)))
            for j in sorted(set(range(self.size)) - known):
                curve, value = partial(self._moved, x, params, j), params[j]
                slope = np.abs(derivative_at(curve, value, here)).max()
                reach = max(abs(value), np.ptp(x)) / 2
                reach = min(reach, 0.2 * np.ptp(here) / slope) if slope else reach
                if (plateau := plateau_of(curve, value, reach, noise)) is not None:
                    beside = derivative_at(curve, value, here, plateau / 8)
                    jumps.append(ChangePoint(j, Ladder(plateau), not beside.any()))
        return tuple(jumps)

    def _check_unchanged(self) -> None:
        if (known := self._reference) is None:
            return
        with suppress(ArithmeticError, ValueError):
            if agree(known.values, self._call(known.x, known.params), _CHANGE):
                return
        if np.isfinite(known.values).any():
            raise InputError(
                f"{self} no longer gives the curve that was fitted: an object or file that it "
                "reads has changed, or it is random. Restore that, or fit again."
            )

    @property
    def structure(self) -> Structure:
        return Structure(change_points=self.jumps)

    @property
    def block_rows(self) -> int:
        return 1 << 40

    def is_like(self, bound: Model) -> bool:
        return isinstance(bound.written, Formula | PythonFunction) and self.names == bound.names

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_snapshot": None}  # Pickle finds a function by its name.

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"{name}({', '.join(('x', *self.names))})"


class Traced(Formula):
    """The formula that tracing found for a function: a guess, until it is `checked`."""

    formula: Formula
    source: PythonFunction

    @classmethod
    def of(cls, formula: Formula, source: PythonFunction) -> "Traced":
        traced = object.__new__(cls)
        traced.__dict__.update(formula.__dict__, formula=formula, source=source)
        return traced

    def checked(self, rows: Source, params: Array) -> Model:
        if math.isnan(sum(params.tolist())):
            params = np.where(np.isnan(params), _ORDINARY[: self.size], params)
        is_whole = rows.in_memory and (rows.n <= _CHECKED_ROWS or self.program.has_jumps)
        x = (rows.held() if is_whole else rows.sample(_CHECKED_ROWS)).x
        return self if self._agrees(x, params) else self.source.by_calls(rows)

    def _agrees(self, x: Array, params: Array) -> bool:
        traced = self.evaluate(x, params)
        try:
            called = self.source._call(x, params)
        except Exception:  # Fitting by calls will show the user what it raises.
            return False
        with np.errstate(all="ignore"):
            gaps = traced - called
            if gaps @ gaps <= _ROUNDING**2 * (called @ called) < math.inf:
                return True
            # Far from x = 0, the order of the arithmetic moves a phase visibly.
            size = np.abs(params) @ np.abs(self.jacobian(x, params)) + np.abs(traced)
            for index, values in enumerate(x.reshape(len(x), -1).T):
                size += np.abs(values * self.slope(index).evaluate(x, params))
            # A formula is defined at some limits where NumPy gives NaN, such as 0*log(0).
            is_right = np.abs(gaps) <= _ROUNDING * size[np.isfinite(size)].max(initial=0)
            return bool((is_right | (traced == called) | np.isnan(called)).all())

    def frozen(self, rows: Source, params: Array) -> Model:
        return self.formula

    def __reduce__(self) -> tuple[Any, ...]:
        return Traced.of, (self.formula, self.source)


class _ShapeError(InputError):
    def __init__(self, message: str, is_cut_short: bool = False) -> None:
        super().__init__(message)
        self.is_cut_short = is_cut_short


@contextmanager
def _probing() -> Iterator[None]:
    """For calls that the user did not ask for, at which a function may raise or warn."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), suppress(Exception):
        yield


@lru_cache(maxsize=256)
def _formula_of(steps: tuple[Step, ...], names: tuple[str, ...]) -> Formula:
    variables = plain_variables(sum(step[0] == "column" for step in steps))
    if "x" in names or not set(variables).isdisjoint(names):
        variables = tuple(f"_{name}" for name in variables)
    formula = Formula.of_graph(graph_of(steps), variables, names)
    str(formula)  # Raises if it is too deep to be written.
    return formula


def _may_keep_state(function: Any) -> bool:
    if type(function) is not FunctionType or vars(function) or function.__defaults__:
        return True
    known = function.__globals__
    stores = [known.get(name, 0) for name in function.__code__.co_names]
    try:
        stores += [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # A variable has no value yet.
        return True
    return not all(isinstance(value, _STATELESS) for value in stores)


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
