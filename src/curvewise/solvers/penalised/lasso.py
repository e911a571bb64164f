"""The lasso, for a given penalty or for the one that cross-validation prefers."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.triangle import Triangle
from curvewise.errors import FitError, InputError
from curvewise.kernels import lasso as kernels
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import map_items
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.priors.lasso import Lasso
from curvewise.solvers.folds import deal, rows_for
from curvewise.solvers.linear.least_squares import least_squares
from curvewise.solvers.linear.rank import column_spreads
from curvewise.solvers.linear.reduction import reduce
from curvewise.solvers.linear.requirements import weighted_block
from curvewise.solvers.penalised.penalty import ridge_matrix
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Finding, Marginal, Solution, conclude
from curvewise.solvers.spread import Spread

PER_DECADE = 20
# Rounding can stop progress above the kernel's own gap. Beyond this one the fit has failed.
_WORST_GAP = 1e-6
# About how many multiplications the kernel may do before Python looks for Ctrl-C.
_WORK = 1 << 28
# How many penalties each fold tries before their errors are compared.
_RUN = 4
# With fewer rows the error can rise by chance and fall again, and the whole path is cheap.
_STEADY_ROWS = 150
# Smaller folds are done before a thread wakes, and larger ones would keep Ctrl-C waiting.
_WORTH_THREADS = range(50_000, 3_000_000)


_TOO_ALIKE = (
    "The lasso cannot close its duality gap, because the columns differ too little for float64. "
    "Use standardize=True or a larger lam, or fit against x - x0 with x0 near the data."
)
NO_ERRORS = Finding(
    "no_errors",
    "The lasso has no errors, band or evidence: those of a plain fit to the columns it kept "
    'would ignore that it chose and shrank them. For a sparse fit with errors use prior="ard".',
)


class ActiveSet:
    """The lasso for a block, which it destroys, solved at each penalty from the one before.

    The block's lines are the weighted columns and y. If `spared` is 1, the first has no penalty.
    """

    def __init__(self, block: Array, spared: int) -> None:
        centred, height = block[spared:], block.shape[1]
        self._levels = np.empty((spared, len(centred)))
        if spared:
            kernels.centre(centred, block[0], self._levels[0])
        self._centred, self._columns, self._target = centred, centred[:-1], centred[-1]
        self._lengths, self._bounds = np.empty((2, len(self._columns)))
        kernels.measure(self._columns, self._target, self._lengths, self._bounds)
        room = min(self._columns.shape) + 1
        self._basis, self._factor = np.empty((room, height)), np.empty((room, room))
        self._state, self._active = np.empty((4, room)), np.empty(room, np.int64)
        self._anchor = self._target.copy()
        self._count, self._budget = 0, 1 + _WORK // (8 * room * height + centred.size + 1)
        # The least penalty that leaves no coefficient.
        self.top = self._lam = float(self._bounds.max(initial=0))

    def solve(self, lam: float) -> Array:
        """The coefficients of all the columns."""
        self._descend(lam)
        spared, active = len(self._levels), self._active[: self._count]
        weights = np.zeros(spared + len(self._columns))
        weights[spared + active] = self._state[kernels.WEIGHT, : self._count]
        weights[:spared] = self._levels[:, -1] - self._levels[:, :-1] @ weights[spared:]
        return weights

    @property
    def rss(self) -> float:
        """The residual sum of the last solution."""
        return self._rss_of(self._centred)

    def hold_out(self, block: Array) -> None:
        """Keep a block of other rows, on which to measure each `miss`."""
        spared = len(self._levels)
        self._held_out = block[spared:] - self._levels.T * block[0] if spared else block

    def miss(self, lam: float) -> float:
        """The residual sum of the held-out rows at this penalty."""
        self._descend(lam)
        return self._rss_of(self._held_out)

    def _rss_of(self, centred: Array) -> float:
        count = self._count
        gaps = self._state[kernels.WEIGHT, :count] @ centred[self._active[:count]] - centred[-1]
        return float(gaps @ gaps)

    def _descend(self, lam: float) -> None:
        # A long stride would let in many columns that must leave again.
        while self._lam > max(4 * lam, 1e-6 * self.top):
            self._advance(self._lam / 3)
        self._advance(lam)

    def _advance(self, lam: float) -> None:
        problem = self._columns, self._lengths, self._target, lam
        factors = self._basis, self._factor, self._state, self._active, self._bounds, self._anchor
        self._lam = lam
        for _ in range(2 + 100 * len(self._active) // self._budget):
            self._count, gap = kernels.advance(*problem, *factors, self._count, self._budget)
            if gap <= _WORST_GAP:
                return
        raise FitError(_TOO_ALIKE)


class Coordinates:
    """Converts between a model's coefficients and the weights on which the lasso acts."""

    def __init__(self, model: Model, triangle: Triangle, lasso: Lasso) -> None:
        self.model, self.spared = model, int(model.has_constant and not lasso.penalize_constant)
        self._is_reported = not lasso.is_standardized
        spreads = column_spreads(triangle, model)
        # What a constant column shows of variation is rounding error, and must not be fitted.
        self._is_idle = spreads == 0
        self._is_idle[0] &= not model.has_constant
        # What takes coefficients to weights: an upper triangle, or only its diagonal.
        self._matrix = np.where(spreads > 0, spreads, 1.0)
        self._idle_levels = np.zeros(self._is_idle.sum())
        if self._is_reported or lasso.penalize_constant:
            self._matrix = ridge_matrix(lasso.as_ridge(), triangle, model)
            if model.has_constant:
                self._idle_levels = triangle.factor[0, self._is_idle] / triangle.factor[0, 0]

    def block(self, weighted: Array) -> Array:
        """From weighted rows or a triangle, `[columns | y]`: a line for each weight, then y."""
        # Fewer rows than columns leave most lines of a triangle empty, or nearly so.
        tells = np.zeros(len(weighted), np.int64)
        kernels.mark_telling(tells, weighted)
        block = np.ascontiguousarray(weighted[tells > 0].T)
        block[:-1][self._is_idle] = np.outer(self._idle_levels, block[0])
        if self._matrix.ndim == 1:
            block[:-1] /= self._matrix[:, None]
        else:
            block[:-1] = self._divided(block[:-1], "T")
        return block

    def coefficients(self, weights: Array) -> Array:
        return self._divided(weights, "N")

    def params(self, weights: Array) -> Array:
        """The parameters, with zeros that are exact."""
        params = self.model.to_params(self.coefficients(weights))
        if self._is_reported:
            params[self.spared :] = weights[self.spared :]
        return params

    def _divided(self, values: Array, transpose: str) -> Array:
        if self._matrix.ndim == 1:
            return (values.T / self._matrix).T
        from scipy.linalg import solve_triangular

        return solve_triangular(self._matrix, values, transpose, check_finite=False)


def solve_lasso(problem: Problem, triangle: Triangle, lasso: Lasso) -> Solution:
    model = problem.model
    coordinates = Coordinates(model, triangle, lasso)
    whole = ActiveSet(coordinates.block(triangle.lines), coordinates.spared)
    tried = None
    if isinstance(lasso.lam, str):
        lams, errors = tried = _cross_validate(problem, coordinates, lasso.folds, whole.top)
        lam = float(lams[errors.argmin()])
    else:
        lam = float(lasso.lam)
    if lam:
        solution = _shrunk(problem, triangle, coordinates, whole, lam)
    else:
        solution = least_squares(problem, triangle)
    return replace(
        solution,
        stderr=np.full(model.size, np.nan),
        spread=Spread(np.full((model.size, 1), np.nan)),
        influence=solution.spread,
        triangle=triangle,
        prior=replace(lasso, lam=lam, standardize=lasso.is_standardized),
        marginal=Marginal(math.nan, 0),
        findings=(NO_ERRORS,),
        details=tried,
    )


def _shrunk(
    problem: Problem, triangle: Triangle, coordinates: Coordinates, solver: ActiveSet, lam: float
) -> Solution:
    """The lasso's estimates, with the spread of a plain fit to the columns that it keeps."""
    weights = solver.solve(lam)
    coefficients = coordinates.coefficients(weights)
    rss = triangle.rss(coefficients)
    # Raw powers of an x far from zero can cancel so much that the weights describe another curve.
    if not abs(rss - solver.rss) <= 1e-3 * rss + 1e-9 * np.square(triangle.matrix[:, -1]).sum():
        raise FitError(_TOO_ALIKE)
    places = np.arange(len(weights))
    is_free = (weights != 0) | (places < coordinates.spared)
    free = coordinates.coefficients(1.0 * (places[:, None] == places[is_free]))
    spread = Spread(free @ triangle.transformed(free).inverse().root)
    solution = conclude(problem, coefficients, spread, rss, int(is_free.sum()))
    return replace(solution, params=coordinates.params(weights))


def _cross_validate(
    problem: Problem, coordinates: Coordinates, folds: int, top: float
) -> tuple[Array, Array]:
    """Falling penalties, and the mean squared error on held-out rows at each."""
    rows = rows_for('Lasso("cv")', problem.rows, 'Give the lasso a number, or use prior="ard".')
    if rows.n < 2:
        raise InputError('Lasso("cv") needs at least two rows. Give the lasso a number.')
    parts = [rows.take(fold) for fold in deal(rows, min(folds, rows.n), problem.seed)]
    size, errors = coordinates.model.size, np.empty(0)
    each = map_items if min(rows.n, size) * size in _WORTH_THREADS else map
    tests = [coordinates.block(_reduced(coordinates.model, part)) for part in parts]

    def train(fold: int) -> ActiveSet:
        solver = ActiveSet(_joined(tests[:fold] + tests[fold + 1 :]), coordinates.spared)
        solver.hold_out(tests[fold])
        return solver

    trained = list(each(train, range(len(tests))))

    def misses(lams: Array, fold: int) -> Array:
        share = 1 - parts[fold].n / rows.n
        return np.array([trained[fold].miss(lam * share) for lam in lams.tolist()])

    lams = top * 10 ** -(np.arange(15 * PER_DECADE) / PER_DECADE)
    for run in lams.reshape(-1, _RUN):
        errors = np.append(errors, sum(each(partial(misses, run), range(len(tests)))) / rows.n)
        if _is_past_the_best(errors, is_wide=_STEADY_ROWS <= rows.n < size):
            break
    return lams[: len(errors)], errors


def _is_past_the_best(errors: Array, is_wide: bool) -> bool:
    """With more columns than rows, the end of the path is costly and only fits the noise."""
    if is_wide and errors[-1] > 1.04 * errors.min() and errors[-1] > errors[-2]:
        return True
    return len(errors) > 3 * PER_DECADE and errors.min() >= 0.999 * errors[:-PER_DECADE].min()


def _reduced(model: Model, rows: Rows) -> Array:
    """These rows' triangle, or the weighted rows themselves if they are fewer."""
    if rows.n > model.size and isinstance(model, Basis):
        return reduce(model, rows).dense().matrix
    return _joined([weighted_block(model, rows)]).T


def _joined(blocks: list[Array]) -> Array:
    block = np.hstack(blocks)
    return Triangle.of_block(block).matrix.T.copy() if block.shape[1] > len(block) else block
