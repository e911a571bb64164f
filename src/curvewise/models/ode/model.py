"""`ODE`: the solution of ordinary differential equations, as a model."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from curvewise.data.columns import ColumnLike
from curvewise.data.new_rows import as_own_points
from curvewise.data.responses import response_code
from curvewise.data.source import Source
from curvewise.errors import InputError, suggest
from curvewise.kernels.arrays import Array
from curvewise.models.base import ByColumns
from curvewise.models.formula.differences import derivative_at
from curvewise.models.formula.model import MAX_PARAMETERS
from curvewise.models.ode.guesses import guesses
from curvewise.models.ode.system import Control, System, system_of
from curvewise.models.structure import Structure, Trajectory

MAX_STATES = 50
# Data that begin this many times their range away from 0 were hardly meant to start there.
_FAR = 20


class ODE(ByColumns):
    """The solution of dy/dx = f(x, y; p) from y(x0), stiff or not.

    Parameters
    ----------
    equations : dict
        For each state, the formula of its rate of change. The variable is `x` or `t`, and any
        other name that is not a state is a parameter.
    initial : dict, optional
        Each state at `x0`: a number, or a formula of parameters. A state `A` that is left out
        starts from the parameter `A0`.
    observe : str or dict, optional
        What y measures, as a formula of the states; or a dict of such formulas, by the names of
        several responses. By default y is a dict of any of the states.
    x0 : float or date, optional
        Where the initial values hold. By default that is 0, or the first day of dates.

    Examples
    --------
    >>> import curvewise as cw
    >>> model = cw.ODE({"A": "-k*A**2"}, initial={"A": 1})
    >>> cw.fit([1, 3, 4, 9], [0.5, 0.25, 0.2, 0.1], model).params.round(3)
    array([1.])
    """

    jacobian_error = 1e-6
    precision = 3e-5
    system: System
    # Once it is bound: x0 as a number, and the settings of the integrator.
    start: float
    control: Control

    def __init__(
        self,
        equations: Mapping[str, str | float],
        initial: Mapping[str, str | float] | None = None,
        observe: str | Mapping[str, str] | None = None,
        x0: ColumnLike | None = None,
    ) -> None:
        self.equations = _formulas(equations, "equations")
        if not 0 < len(self.equations) <= MAX_STATES or not all(map(str.isidentifier, equations)):
            raise InputError(
                f'equations needs from 1 to {MAX_STATES} states with plain names: {{"A": "-k*A"}}.'
            )
        given = _formulas({} if initial is None else initial, "initial")
        for name in given.keys() - self.equations.keys():
            raise InputError(
                f"initial names {name!r}, which is no state. {suggest(name, equations)}"
            )
        self.initial = {name: given.get(name, f"{name}0") for name in self.equations}
        self.observe: Any = observe
        self.outputs = {name: name for name in self.equations}
        if isinstance(observe, str):
            self.outputs = {observe: observe}
        elif observe is not None:
            self.observe = _formulas(observe, "observe")
            self.outputs |= self.observe
        self.x0, self.has_responses = x0, len(self.outputs) > 1
        self._adopt(tuple(self.outputs), "x")
        if isinstance(observe, str) and not self.system.observed[0].varies:
            raise InputError(f"observe must name a state. {suggest(observe, equations)}")

    def _adopt(self, responses: tuple[str, ...], variable: str) -> None:
        observed = tuple((name, self.outputs[name]) for name in responses)
        texts = tuple(self.equations.items()), tuple(self.initial.items()), observed
        self.system = system_of(*texts, variable)
        self.names = self.system.names

    def bind(self, rows: Source) -> "ODE":
        self.check_complex(rows)
        if rows.own_columns != 1:
            raise InputError(f"An ODE takes one column of x, not {rows.own_columns}.")
        for name in rows.response_names:
            response_code(name, tuple(self.outputs))
        model = self.having(is_bound=True, origin=rows.origin)
        if self.has_responses and not rows.response_names:
            raise InputError("The ODE has several states. Say what y measures with observe=.")
        variable = rows.labels.x[0] if rows.labels.x else "x"
        model._adopt(rows.response_names or tuple(self.outputs), variable)
        if not 0 < model.size <= MAX_PARAMETERS:
            raise InputError(f"An ODE needs from 1 to {MAX_PARAMETERS} parameters to fit.")
        (low, high), model.start = rows.x_range, 0.0
        if self.x0 is not None:
            start, shape = as_own_points(self.x0, rows)
            if shape or not np.isfinite(start).all():
                raise InputError(f"x0 must be one finite x, not {self.x0!r:.60}.")
            model.start = start.item()
        elif 0 < _FAR * (high - low) < min(abs(low), abs(high)):
            raise InputError(
                f"x begins at {low:.12g}, far from 0. Say where the initial values hold: "
                f"x0={low:.12g}, or x0=0."
            )
        # The rows could not resolve a curve that needs more steps, so such a trial is given up.
        span, attempts = max(high - model.start, model.start - low), 1000 + 10 * min(rows.n, 2000)
        model.control = Control(span or 1.0, attempts=int(attempts))
        return model

    def states(self, x: Any, params: Any) -> dict[str, Array]:
        """Solve the equations: to simulate, or to see the states that were not measured.

        Parameters
        ----------
        x : array_like
            Numbers, in any order.
        params : dict or array_like
            By name, or in the order of `names`.

        Returns
        -------
        dict
            Each state at x. It is NaN beyond where the solution blows up.

        Examples
        --------
        >>> import curvewise as cw
        >>> cw.ODE({"A": "-k*A"}).states([0, 1], {"k": 1, "A0": 2})["A"].round(3)
        array([2.   , 0.736])
        """
        if isinstance(params, Mapping):
            params = [params.get(name) for name in self.names]
        if np.shape(params) != (self.size,) or None in list(params):
            raise InputError(f"params needs a value for each of {', '.join(self.names)}.")
        rows = Source()
        rows.origin = self.origin
        points, shape = as_own_points(x, rows)
        start = self.start if self.is_bound else as_own_points(self.x0 or 0, rows)[0].item()
        control = Control(float(np.nanmax(np.abs(points - start), initial=0)) or 1.0)
        solved = self.system.solve(points, np.array(params, float), 1, start, control)[0]
        return {name: y.reshape(shape)[()] for name, y in zip(self.equations, solved, strict=True)}

    def value_and_columns(self, x: Array, coefficients: Array, columns: Any) -> Array:
        lines, wanted = self.size + 1 if len(columns) else 1, [0, *(j + 1 for j in columns)]
        if lines > 1 and self.system.has_moving_jumps:
            return self._by_differences(x, coefficients)[wanted]
        x, codes = (x, np.zeros(len(x))) if x.ndim == 1 else x.T
        x, params = np.ascontiguousarray(x), np.ascontiguousarray(coefficients)
        solved = self.system.solve(x, params, lines, self.start, self.control)
        return self.system.observe(x, codes, params, solved)[wanted]

    def _by_differences(self, x: Array, params: Array) -> Array:
        exact = self.having(control=self.control._replace(tolerance=1e-3 * self.control.tolerance))

        def moved(j: int, value: float) -> Array:
            return exact.evaluate(x, np.where(np.arange(self.size) == j, value, params))

        here = exact.evaluate(x, params)
        lines = (derivative_at(partial(moved, j), p, here) for j, p in enumerate(params))
        return np.array([here, *lines])

    def why_undefined(self, x: Array, coefficients: Array) -> str:
        return (
            "The solution blows up, leaves the domain of a function, or needs over "
            f"{self.control.attempts:,} steps. Check the signs, the initial values and x0."
        )

    @property
    def structure(self) -> Structure:
        span, _, attempts = self.control
        rough = self.having(control=Control(span, 1e-5, min(attempts // 3, 2000)))
        draw = partial(guesses, self.system, self.start)
        return Structure(trajectory=Trajectory(self.start, draw, rough))

    def __str__(self) -> str:
        parts = [f"{name}' = {rate}" for name, rate in self.equations.items()]
        x0 = f"{self.start:.12g}" if self.is_bound else self.x0 or 0
        parts += [f"{name}({x0}) = {value}" for name, value in self.initial.items()]
        observed = {"y": self.observe} if isinstance(self.observe, str) else self.observe or {}
        return "; ".join(parts + [f"{name} = {formula}" for name, formula in observed.items()])


def _formulas(given: Any, argument: str) -> dict[str, str]:
    """Text for each name. Numbers are written out."""
    if not isinstance(given, Mapping):
        raise InputError(f"{argument} must be a dict of formulas by name, not {given!r:.60}.")
    for name, value in given.items():
        is_number = isinstance(value, Real) and math.isfinite(value)
        if not (isinstance(name, str) and (is_number or isinstance(value, str))):
            raise InputError(f"{argument}[{name!r}] must be a formula or a number: {value!r:.60}.")
    return {
        name: value if isinstance(value, str) else repr(float(value)).removesuffix(".0")
        for name, value in given.items()
    }
