"""Likelihoods of independent rows that are written as formulas.

A subclass gives the deviance D(μ) of one row and the variance V(μ) of its reading. The
differentiator supplies the score u = -D'/2 and the curvature D''/2. A working row with variance v
has the response μ + v u: Fisher's has v = V, and Newton's 1/v = D''/2. The same formulas run on
arrays, and inside the compiled descent of a model that is a formula too.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import add
from typing import Any, ClassVar, NamedTuple

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import plain_variables
from curvewise.data.weighting import first_marked, reweighted
from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.kernels.tape import DEVIANCE_OUTPUT
from curvewise.kernels.threads import even_step, map_ranges, run_ranges
from curvewise.likelihoods.base import Fitter, Likelihood, Mean, Start, Working
from curvewise.models.base import Model
from curvewise.models.formula.functions import COMPOSITES, derivative, sqrt
from curvewise.models.formula.graph import Node, column, parameter, substitute
from curvewise.models.formula.model import Formula
from curvewise.models.formula.program import Plan, Program
from curvewise.models.formula.tape import Tape, compile_tape

greater_of, lesser_of = COMPOSITES["max"], COMPOSITES["min"]
_MEAN, _Y, _SIGMA = map(column, range(3))
_BLOCK, _MOST_REFITS = 1 << 16, 40
_NO_PARAMETERS = np.empty((1, 0))


class Row:
    """What a formula may use: the row's `y` and `sigma`, and any number that the noise holds."""

    y, sigma = _Y, _SIGMA

    def __getattr__(self, name: str) -> Node:
        return parameter(f".{name}")


Formulas = Callable[[Node, Row], Sequence[Node]]


class Distribution(Likelihood):
    """A new one defines `name`, `deviance` and `variance`."""

    is_normal = False
    starts_from_weights = True
    # Means between these two make every reading possible.
    safe_means: ClassVar[tuple[float, float]] = 0.0, 0.0

    @staticmethod
    def deviance(mean: Node, row: Row) -> Node:
        """-2 log(likelihood) of one row, less a constant; not finite where y is impossible."""
        raise NotImplementedError

    @staticmethod
    def variance(mean: Node, row: Row) -> Node:
        """The reciprocal of the row's Fisher information about the mean."""
        raise NotImplementedError

    @classmethod
    def newton_sigma(cls, mean: Node, row: Row) -> Node:
        """The sigma of Newton's working row, which must be finite where D'' is not positive."""
        curvature = -derivative(cls.score(mean, row), mean)
        return 1 / sqrt(greater_of(curvature, 0.05 / cls.variance(mean, row)))

    @classmethod
    def score(cls, mean: Node, row: Row) -> Node:
        return -0.5 * derivative(cls.deviance(mean, row), mean)

    def rough_y(self, y: Array, sigma: Any) -> Array:
        """The y to find a start by."""
        return y

    def rough_sigmas(self, x: Array, y: Array, sigma: Any) -> Array:
        """Sigmas to find a start by, for one curve or for a line of y for each."""
        return np.broadcast_to(sigma, y.shape).copy()

    def is_regular(self, y: Array, mean: Array, sigma: Any, variance: Array) -> Any:
        """For each line of y: whether `bind` takes it, and `update` would change nothing.

        `variance` is that of the curve. NaN marks a missing point.
        """
        return True

    def refined_sigma(self, y: Array, mean: Array, sigma: Any) -> Any:
        """`update` for a batch, which can give each curve its own noise only through sigma."""
        return sigma

    def widening(self, count: Any, effective: float) -> Any:
        """The factor by which `finalise` multiplies the errors."""
        return 1.0

    def initialise(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        """Least squares, which weighs rows more for as long as its curve makes them impossible."""
        start = self.guess(rows, model)
        few = rows if start is None or rows.is_coded else rows.sample(256)  # Enough for a guess.
        sigmas = self.rough_sigmas(few.x, few.y, few.errors)
        first = fit(reweighted(few, sigmas, y=self.rough_y(few.y, few.errors)), start=start)
        for _ in range(_MOST_REFITS):
            if not self.has_deviance:
                return Start(self, first)
            mean, (low, high) = first.curve(rows.x), self.safe_means
            if low < mean.min() and mean.max() < high:
                return Start(self, first)
            if not (impossible := ~np.isfinite(self.deviances(mean, rows.y, rows.errors))).any():
                return Start(self, first)
            if len(sigmas) < rows.n:
                sigmas = self.rough_sigmas(rows.x, rows.y, rows.errors)
            sigmas = np.where(impossible, 0.5 * sigmas, sigmas)
            first = fit(reweighted(rows, sigmas, y=self.rough_y(rows.y, rows.errors)), first)
        raise FitError(
            f"No curve of this model makes every reading possible: {first_marked(rows, impossible)}"
            f". Under noise={self.name!r} the model is the mean: add a background, or write it so "
            "that it stays in range, as exp(...) stays positive."
        )

    def guess(self, rows: Rows, model: Model | None) -> Array | None:
        """A generalised linear model has one optimum, near the fit of the `linked` rows."""
        if model is None or model.is_linear or model.program is None:
            return None
        if (predictor := _linear_predictor(self.predictor, model.program)) is None:
            return None
        linked = self.linked(rows.sample(4096))
        _, start, condition = predictor.reduce_part(np.zeros(model.size), linked).inverse()
        return start if condition < 1e12 else None

    @staticmethod
    def predictor(root: Node) -> Node | None:
        """What the curve's formula applies the inverse of the usual link to, if it does."""
        return None

    def linked(self, rows: Rows) -> Rows:
        """The rows on the scale of the `predictor`."""
        raise NotImplementedError

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        y, sigmas = self.compute(self.fisher, curve(rows.x), rows.y, rows.errors)
        return reweighted(rows, sigmas, y=y if self.has_deviance else rows.y)

    def newton_rows(self, rows: Rows, curve: Mean) -> Working:
        y, sigmas, deviances = self.compute(self._newton, curve(rows.x), rows.y, rows.errors)
        return Working(reweighted(rows, sigmas, y=y), float(deviances.sum()))

    def deviances(self, mean: Array, y: Array, sigma: Any) -> Array:
        return self.compute(self._deviance, mean, y, sigma)[0]

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        sigma = 1.0 if sigma is None else sigma
        return self.scale * self.compute(self._deviation, mean, mean, sigma)[0]

    def compiled(self, model: Model, free: Any) -> Plan | None:
        """Its tape takes y and sigma as two more columns of x, and a y of zeros."""
        if model.program is None:
            return None
        kind: Any = type(self)
        tape, order = _working_tape(kind, model.program, free.tobytes())
        return Plan(tape.with_settings(self), order, int(np.count_nonzero(free)), 0)

    def compute(self, formulas: Formulas, mean: Array, y: Array, sigma: Any) -> Array:
        """The value of each of the formulas, in the shape of the means."""
        tape, shape = _tape_of(formulas).with_settings(self), np.shape(mean)
        if len(shape) != 1 or len(mean) <= _BLOCK:
            return _evaluated(tape, mean, y, sigma).reshape(len(tape.outputs), *shape)
        values = np.empty((len(tape.outputs), len(mean)))
        columns = np.broadcast_arrays(mean, y, sigma)

        def fill(start: int, stop: int) -> None:
            values[:, start:stop] = _evaluated(tape, *(column[start:stop] for column in columns))

        run_ranges(fill, len(mean), even_step(len(mean), _BLOCK, 4 * _BLOCK))
        return values

    def add_up(self, formulas: Formulas, mean: Array, rows: Rows) -> Array:
        """The sum of each of the formulas over the rows."""
        tape = _tape_of(formulas).with_settings(self)
        columns = np.broadcast_arrays(mean, rows.y, rows.errors)

        def part(start: int, stop: int) -> Array:
            return _evaluated(tape, *(column[start:stop] for column in columns)).sum(axis=1)

        return reduce(add, map_ranges(part, rows.n, 2 * _BLOCK))

    @classmethod
    def fisher(cls, mean: Node, row: Row) -> tuple[Node, Node]:
        """The response and the sigma of Fisher's working row."""
        variance = cls.variance(mean, row)
        return mean + variance * cls.score(mean, row), sqrt(variance)

    @classmethod
    def _deviance(cls, mean: Node, row: Row) -> tuple[Node]:
        return (cls.deviance(mean, row),)

    @classmethod
    def _deviation(cls, mean: Node, row: Row) -> Sequence[Node]:
        return cls.fisher(mean, row)[1:]

    @classmethod
    def _newton(cls, mean: Node, row: Row) -> tuple[Node, Node, Node]:
        sigma = cls.newton_sigma(mean, row)
        return mean + cls.score(mean, row) * sigma * sigma, sigma, cls.deviance(mean, row)


def _evaluated(tape: Tape, mean: Array, y: Array, sigma: Any) -> Array:
    inputs = np.empty((*np.shape(mean), 3))
    inputs[..., 0], inputs[..., 1], inputs[..., 2] = mean, y, sigma
    return tape.evaluate(inputs.reshape(-1, 3), _NO_PARAMETERS, len(tape.outputs))[0]


class _OpenTape(NamedTuple):
    """A tape that takes the noise's `settings` after the model's parameters."""

    tape: Tape
    settings: list[str]

    @classmethod
    def of(cls, roots: Sequence[Node], names: list[str], columns: int) -> "_OpenTape":
        settings = sorted(frozenset().union(*(root.names for root in roots)) - set(names))
        return cls(compile_tape(roots, names + settings, columns), [name[1:] for name in settings])

    def with_settings(self, noise: Distribution) -> Tape:
        """Constants follow the parameters in a tape's memory, so the settings can join them."""
        code, outputs, layout, constants = self.tape
        values = [getattr(noise, name) for name in self.settings]
        return Tape(code, outputs, layout, np.concatenate([values, constants]))


@lru_cache(maxsize=64)
def _linear_predictor(find: Callable[[Node], Node | None], program: Program) -> Formula | None:
    if (root := find(program.root)) is None:
        return None
    predictor = Formula.of_graph(root, plain_variables(program.columns), program.names)
    return predictor if predictor.is_linear else None


@lru_cache(maxsize=256)
def _tape_of(formulas: Formulas) -> _OpenTape:
    return _OpenTape.of(formulas(_MEAN, Row()), [], 3)


@lru_cache(maxsize=256)
def _working_tape(kind: type[Distribution], program: Program, key: bytes) -> tuple[_OpenTape, Any]:
    free, row, columns = np.frombuffer(key, bool), Row(), program.columns
    order, sigma = np.argsort(~free, kind="stable"), kind.newton_sigma(_MEAN, row)
    places = {_MEAN: program.root, _Y: column(columns), _SIGMA: column(columns + 1)}
    own = -(kind.score(_MEAN, row) * sigma), 1 / sigma, kind.deviance(_MEAN, row)
    residual, weight, deviance = (substitute(root, places) for root in own)
    jacobian = [weight * program.slopes[j] for j in order[: np.count_nonzero(free)]]
    names = [program.names[j] for j in order]
    tape, settings = _OpenTape.of([residual, *jacobian, deviance], names, columns + 2)
    tape.layout[DEVIANCE_OUTPUT] = len(jacobian) + 1
    return _OpenTape(tape, settings), order
