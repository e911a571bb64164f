"""What the routes share that fit a compiled model to a chunk of curves at once.

A basis is compiled as the formula u1 x1 + u2 x2 + ... of its columns, and so takes the same
routes as any formula.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from curvewise.batches.lines import for_backend
from curvewise.batches.stack import Stack, extremes
from curvewise.data.source import plain_variables
from curvewise.kernels.arrays import Array
from curvewise.kernels.each_curve import evaluate_each
from curvewise.kernels.formula_fits import ONLY_LINEARISE
from curvewise.kernels.identifiability import IS_DEPENDENT
from curvewise.kernels.tape import MEMORY_SIZE
from curvewise.kernels.threads import map_items
from curvewise.models.base import Model
from curvewise.models.formula.graph import column, parameter
from curvewise.models.formula.model import Formula
from curvewise.models.formula.tape import Tape
from curvewise.objective.backends import CompiledBackend, Data, Descents, is_present
from curvewise.objective.problem import Problem
from curvewise.optimise.batch import Curves, fit_curves
from curvewise.optimise.laplace import LaplaceErrors
from curvewise.optimise.ties import fill_ties
from curvewise.regression.constraints import Box
from curvewise.results.fits import Numbers

_CHUNK_VALUES, _MOST_COLUMNS = 1 << 15, 64
# A curve has settled when it moves by less than `SETTLED` standard errors within so many rounds.
ROUNDS, SETTLED = 40, 1e-5


class Ends(NamedTuple):
    """Where the `jobs` ended. `roots` are those of the coefficients' covariances."""

    jobs: Any
    points: Array
    roots: Array
    rss: Array
    n: Any
    ok: Any


class Together:
    """A route defines `suits` and `settle`. `starts` are the optima of least squares, if known."""

    def __init__(self, problem: Problem, stack: Stack, box: Box, starts: Any = None) -> None:
        self.problem, self.stack, self.box, self.starts = problem, stack, box, starts
        self.rows, self.noise = problem.rows.held(), problem.noise
        self.formula = self.formula_of(problem)
        self.has_own_columns = self.formula.names != problem.model.names
        self.squares = CompiledBackend(self.formula, box)
        self.columns = self.squares.columns

    @classmethod
    def applies(cls, problem: Problem, stack: Stack) -> bool:
        is_suited = has_routes(problem) and cls.suits(problem, stack)
        return is_suited and cls.formula_of(problem) is not None

    @staticmethod
    def suits(problem: Problem, stack: Stack) -> bool:
        """Whether it takes this noise and prior."""
        raise NotImplementedError

    @classmethod
    def formula_of(cls, problem: Problem) -> Any:
        """What is compiled for the model; None if nothing can be."""
        model = problem.model
        is_compiled = model.conversion is None and model.program is not None
        return model if is_compiled else cls.stand_in(problem)

    @staticmethod
    def stand_in(problem: Problem) -> Any:
        """A formula for a model that is not one."""
        model = problem.model
        is_basis = model.is_linear and problem.constraints is None and model.size <= _MOST_COLUMNS
        return _sum_of_columns(model.size) if is_basis else None

    def search(self) -> Any:
        """The `starts` from which to `settle`."""
        if self.starts is not None:
            return self.starts
        return self.searched(self.stack.y, self.stack.sigma).params

    def settle(self, jobs: Any) -> Ends:
        """Fit a chunk. A curve is `ok` only if it settles at a regular optimum."""
        raise NotImplementedError

    def fit(self, advance: Callable[[int], None], span: Any) -> Numbers:
        """If there is a `span`, curves with any other range of x are left."""
        model, numbers = self.problem.model, Numbers.blank(self.formula.size, self.stack.count)
        self.starts = self.search()

        @np.errstate(all="ignore")
        def work(chunk: Any) -> int:
            jobs, points, roots, rss, n, ok = self.settle(chunk)
            params, roots = self.to_params(points, roots)
            fill_ties(model, params, roots)
            stderr = np.sqrt(np.vecdot(roots, roots))
            ok = ok & np.isfinite(stderr).all(axis=1)
            if len(span):
                x, _, _ = data = self.stack.data(jobs)
                own = extremes(np.where(is_present(data), x[..., 0], math.nan))
                ok &= (own == span).all(axis=1)
            numbers.put(jobs, Numbers(params, stderr, rss, n, ok))
            return int(np.count_nonzero(ok))

        for finished in map_items(work, self.chunks()):
            advance(finished)
        return numbers

    def to_params(self, points: Array, roots: Array) -> tuple[Array, Array]:
        model = self.problem.model
        return model.to_params(points.T).T, model.param_matrix() @ roots

    def chunks(self) -> Iterator[Any]:
        return self.cut(np.arange(self.stack.count))

    def cut(self, jobs: Any) -> Iterator[Any]:
        step = max(_CHUNK_VALUES // self.stack.n // (1 + self.formula.size // 8), 1)
        return (jobs[first : first + step] for first in range(0, len(jobs), step))

    def inputs(self, x: Array) -> Array:
        """What the `formula` takes in place of x."""
        if not self.has_own_columns:
            return x
        model, is_missing = self.problem.model, np.isnan(x)
        flat: Any = np.where(is_missing, self.rows.x[0], x).reshape(-1, x.shape[2])
        flat, zeros = flat.ravel() if x.shape[2] == 1 else flat, np.zeros(model.size)
        columns = np.column_stack([*model.jacobian(flat, zeros), model.evaluate(flat, zeros)])
        columns[is_missing.any(axis=2).ravel()] = math.nan
        return columns.reshape(*x.shape[:2], -1)

    def searched(self, y: Any, sigmas: Any) -> Curves:
        """Every curve's optimum by least squares, for these lines of y and of sigmas."""
        x: Any = self.stack.x
        if self.has_own_columns:
            x = Derived(lambda jobs: self.inputs(self.stack.x[jobs]), x.shape)
        x, y, sigmas = map(for_backend, (x, y, sigmas))
        return fit_curves(self.formula, x, y, sigmas, self.box, self.problem.seed)

    def values(self, inputs: Array, points: Array) -> Array:
        """Each curve's mean, and its derivatives in the `columns`."""
        plan = self.squares.plan
        return curve_values(plan.tape, inputs, points.take(plan.order, 1), len(self.columns))

    def mean(self, inputs: Array, points: Array) -> Array:
        return curve_values(self.formula.program.tape, inputs, points, 0)[:, 0]

    def variance(self, roots: Array, values: Array) -> Array:
        """That of each curve, from its `values`."""
        return np.square(roots[:, self.columns].mT @ values[:, 1:]).sum(axis=1)

    def linearised(self, data: Data, points: Array) -> Descents:
        return self.squares.descend(data, points, ONLY_LINEARISE, 1.0)

    def roots(self, found: Descents) -> tuple[Array, Any]:
        """Those of the unscaled covariances, and whether each optimum is regular."""
        errors = LaplaceErrors(found, self.columns, self.squares.linear)
        is_regular = ~errors.verdicts[:, IS_DEPENDENT:].any(axis=1)
        return errors.roots, is_regular & (found.n > len(self.columns))


class Derived:
    """Lines of this `shape`, which are made for a slice or an array of curves as they are read."""

    def __init__(self, derive: Callable[[Any], Array], shape: tuple[int, ...]) -> None:
        self._derive, self.shape = np.errstate(all="ignore")(derive), shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, jobs: Any) -> Array:
        return self._derive(jobs)


def has_routes(problem: Problem) -> bool:
    """Whether any curves at all can be fitted together."""
    return problem.solver is None and problem.model.is_pointwise and not problem.shape


def curve_values(tape: Tape, x: Array, points: Array, size: int) -> Array:
    """Each curve's mean, and its derivatives in the first `size` parameters."""
    if len(x) == 1:
        return tape.evaluate(x[0], points, 1 + size)
    out, memory = np.empty((len(points), 1 + size, x.shape[1])), np.zeros(tape.layout[MEMORY_SIZE])
    evaluate_each(*tape, memory, np.ascontiguousarray(x), np.ascontiguousarray(points), out)
    return out


def sigmas_of(data: Data) -> Any:
    return data[2] if data[2].size else 1.0


@lru_cache(maxsize=_MOST_COLUMNS)
def _sum_of_columns(size: int) -> Model:
    """The last column is the part of the curve that has no coefficient."""
    names = tuple(f"_{j}" for j in range(size))
    root = sum((parameter(name) * column(j) for j, name in enumerate(names)), column(size))
    return Formula.of_graph(root, plain_variables(size + 1), names)
