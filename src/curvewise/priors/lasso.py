"""The lasso: min rss/2 + lam Σ|w|, for a given lam or the one that cross-validation prefers.

See Tibshirani 1996, "Regression shrinkage and selection via the lasso", JRSS B 58, 267.
"""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError
from curvewise.kernels import lasso as kernels
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import map_items
from curvewise.linalg.banded import Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model, weighted_block
from curvewise.priors.active_set import TOO_ALIKE, ActiveSet, BoundedActiveSet
from curvewise.priors.base import Penalty, require_linear
from curvewise.priors.ridge import Shrinkage
from curvewise.probability.arguments import whole
from curvewise.regression.constraints import Box, box_of
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.folds import deal, rows_for
from curvewise.regression.path import Path, scales_of
from curvewise.regression.problem import Regression
from curvewise.regression.rank import column_spreads, with_means
from curvewise.regression.reduction import reduce
from curvewise.regression.solution import Finding, Marginal, Solution, conclude

PER_DECADE = 20
# How many penalties each fold tries before their errors are compared.
_RUN = 4
# With fewer rows the error can rise by chance and fall again, and the whole path is cheap.
_STEADY_ROWS = 150
# Smaller folds are done before a thread wakes, and larger ones would keep Ctrl-C waiting.
_WORTH_THREADS = range(50_000, 3_000_000)
NO_ERRORS = Finding(
    "no_errors",
    "The lasso has no errors, band or evidence: those of a plain fit to the columns it kept "
    'would ignore that it chose and shrank them. For a sparse fit with errors use prior="ard".',
)


@dataclass(frozen=True)
class Lasso(Shrinkage):
    """Minimises rss/2 + lam Σ|w|. The fit has no errors, band or evidence: they are NaN.

    Parameters
    ----------
    lam : float or "cv"
        The strength, or "cv" to choose it by cross-validation.
    penalize_constant : bool
        Whether the constant is shrunk too.
    standardize : bool, optional
        Whether w are the coefficients of standardised columns, or the reported parameters. By
        default a number acts on the parameters, and a chosen strength on standardised columns.
    folds : int
        The number of folds for "cv".

    Examples
    --------
    >>> cw.fit([-1, 0, 1], [-3, 0, 3], "poly:1", prior=cw.Lasso(2.0)).params[1].round(6)
    np.float64(2.0)
    """

    lam: float | str = "cv"
    _: KW_ONLY
    folds: int = 5
    is_sparse = True
    has_evidence = False

    def __post_init__(self) -> None:
        self._check_arguments("cv")
        whole(self.folds, "folds", 2)

    def check(self, model: Model, is_independent: bool = True) -> None:
        require_linear(model, "Lasso")
        super().check(model, is_independent)

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        dense = triangle.dense()
        coordinates = Coordinates(problem, dense, self)
        if not self.rule:
            return LassoPenalty(coordinates, self._at(float(self.lam)))
        top = coordinates.solver(coordinates.block(dense.lines)).top
        lams, errors = tried = _cross_validate(problem, coordinates, self.folds, top)
        return LassoPenalty(coordinates, self._at(float(lams[errors.argmin()])), tried)

    def path(self, problem: Regression, solution: Solution, triangle: Triangle) -> Path:
        model, chosen = problem.model, float(solution.prior.lam)
        coordinates = Coordinates(problem, triangle, self)
        solver = coordinates.solver(coordinates.block(triangle.matrix))
        if solution.details is None:
            decades = math.log10(solver.top / chosen) + 0.5 if solver.top and chosen else 0
            lams = solver.top * 10 ** -np.arange(0, min(max(decades, 3), 15), 1 / PER_DECADE)
            weights, measure = [solver.solve(lam) for lam in lams], "rss"
            scores = [triangle.rss(coordinates.coefficients(each)) for each in weights]
        else:
            lams, scores = solution.details
            weights, measure = [solver.solve(lam) for lam in lams], "cross-validated error"
        params = np.array([coordinates.params(each) for each in weights])
        scales = scales_of(model, triangle, self.is_standardized)
        return Path(model.names, "penalty", lams, params, measure, np.array(scores), chosen, scales)

    def __str__(self) -> str:
        return repr(self) if self.rule else self.describe()


class Coordinates:
    """Converts between a model's coefficients and the weights on which the lasso acts."""

    def __init__(self, problem: Regression, triangle: Triangle, lasso: Lasso) -> None:
        self.model = model = problem.model
        self.spared = lasso.spared(model)
        self._box = box_of(problem.constraints, model.names) if problem.is_confined else None
        self._is_reported = not lasso.is_standardized
        spreads = column_spreads(triangle, model)
        # What a constant column shows of variation is rounding error, and must not be fitted.
        self._is_constant = spreads == 0
        self._is_constant[: model.constants] = False
        # What takes coefficients to weights: an upper triangle, or only its diagonal.
        self._matrix = np.where(spreads > 0, spreads, 1.0)
        self._levels = np.zeros((model.constants, self._is_constant.sum()))
        if self._is_reported or lasso.penalize_constant:
            self._matrix = lasso.to_weights(triangle, model)
            means = with_means(np.eye(model.constants, model.size), triangle, model.constants)
            self._levels = means[:, self._is_constant]

    def solver(self, block: Array) -> ActiveSet | BoundedActiveSet:
        if self._box is None:
            return ActiveSet(block, self.spared)
        order = self.model.param_order
        box = Box(*(array[order] for array in self._box))
        return BoundedActiveSet(block, self.spared, self._to_params[order], box)

    def free_directions(self, weights: Array) -> Array:
        """The changes of the coefficients that keep the zeros, and the limits that are reached."""
        places = np.arange(len(weights))
        free = 1.0 * (places[:, None] == places[(weights != 0) | (places < self.spared)])
        if (box := self._box) is not None:
            params = self.params(weights)
            held = self._to_params[(params == box.lower) | (params == box.upper)] @ free
            held = held[held.any(axis=1)]
            free = free @ np.linalg.qr(held.T, "complete")[0][:, len(held) :]
        return self.coefficients(free)

    @cached_property
    def _to_params(self) -> Array:
        """The matrix that takes weights to parameters."""
        matrix = self._divided(self.model.param_matrix().T, "T").T
        if self._is_reported:
            matrix[self.model.param_order[self.spared :]] = np.eye(len(matrix))[self.spared :]
        return matrix

    def block(self, weighted: Array) -> Array:
        """From weighted rows or a triangle, `[columns | y]`: a line for each weight, then y."""
        # Fewer rows than columns leave most lines of a triangle empty, or nearly so.
        tells = np.zeros(len(weighted), np.int64)
        kernels.mark_telling(tells, weighted)
        block = np.ascontiguousarray(weighted[tells > 0].T)
        block[:-1][self._is_constant] = self._levels.T @ block[: self.model.constants]
        if self._matrix.ndim == 1:
            block[:-1] /= self._matrix[:, None]
        else:
            block[:-1] = self._divided(block[:-1], "T")
        return block

    def coefficients(self, weights: Array) -> Array:
        return self._divided(weights, "N")

    def params(self, weights: Array) -> Array:
        """The parameters, with zeros and limits that are exact."""
        params = self.model.to_params(self.coefficients(weights))
        if self._is_reported:
            params[self.model.param_order[self.spared :]] = weights[self.spared :]
        if self._box is not None:
            rounding = 1e-13 * np.abs(self._to_params) @ np.abs(weights)
            for limit in (self._box.lower, self._box.upper):
                params = np.where(np.abs(params - limit) <= rounding, limit, params)
            params = self._box.starting(params).start
        return params

    def _divided(self, values: Array, transpose: str) -> Array:
        if self._matrix.ndim == 1:
            return (values.T / self._matrix).T
        from scipy.linalg import solve_triangular

        return solve_triangular(self._matrix, values, transpose, check_finite=False)


class LassoPenalty(Penalty):
    """`tried` holds the penalties and errors of the cross-validation, if there was one."""

    is_quadratic = False

    def __init__(self, coordinates: Coordinates, chosen: Lasso, tried: Any = None) -> None:
        super().__init__(np.zeros((0, coordinates.model.size + 1)), chosen)
        self._coordinates, self._tried = coordinates, tried

    def solve(self, problem: Regression, triangle: Reduced, refine: bool = False) -> Solution:
        dense, size = triangle.dense(), triangle.size
        if self.chosen.lam:
            box_of(problem.constraints, problem.model.names)  # Checks the names in a start.
            solution = _shrunk(problem, dense, self._coordinates, self.chosen.lam)
        else:
            solution = super().solve(problem, dense, refine)
        return replace(
            solution,
            stderr=np.full(size, np.nan),
            cov_factor=CovarianceFactor(np.full((size, 1), np.nan)),
            influence=solution.cov_factor,
            triangle=dense,
            prior=self.chosen,
            penalty=self,
            marginal=Marginal(math.nan, 0),
            findings=(NO_ERRORS,),
            details=self._tried,
        )


def _shrunk(
    problem: Regression, triangle: Triangle, coordinates: Coordinates, lam: float
) -> Solution:
    """The lasso's estimates, with the spread of a plain fit to the columns that it keeps."""
    solver = coordinates.solver(coordinates.block(triangle.lines))
    weights = solver.solve(lam)
    coefficients = coordinates.coefficients(weights)
    rss = triangle.rss(coefficients)
    # Raw powers of an x far from zero can cancel so much that the weights describe another curve.
    if not abs(rss - solver.rss) <= 1e-3 * rss + 1e-9 * np.square(triangle.matrix[:, -1]).sum():
        raise FitError(TOO_ALIKE)
    free = coordinates.free_directions(weights)
    cov_factor = CovarianceFactor(free @ triangle.transformed(free).inverse().root)
    solution = conclude(problem, coefficients, cov_factor, rss, free.shape[1])
    return replace(solution, params=coordinates.params(weights))


def _cross_validate(
    problem: Regression, coordinates: Coordinates, folds: int, top: float
) -> tuple[Array, Array]:
    """Falling penalties, and the mean squared error on held-out rows at each."""
    rows = rows_for('Lasso("cv")', problem.rows, 'Give the lasso a number, or use prior="ard".')
    if rows.n < 2:
        raise InputError('Lasso("cv") needs at least two rows. Give the lasso a number.')
    parts = [rows.take(fold) for fold in deal(rows, min(folds, rows.n), problem.seed)]
    size, errors = coordinates.model.size, np.empty(0)
    each = map_items if min(rows.n, size) * size in _WORTH_THREADS else map
    tests = [coordinates.block(_reduced(coordinates.model, part)) for part in parts]

    def train(fold: int) -> ActiveSet | BoundedActiveSet:
        solver = coordinates.solver(_joined(tests[:fold] + tests[fold + 1 :]))
        solver.hold_out(tests[fold])
        return solver

    trained = list(each(train, range(len(tests))))

    def test_rss(lams: Array, fold: int) -> Array:
        share = 1 - parts[fold].n / rows.n
        return np.array([trained[fold].held_out_rss(lam * share) for lam in lams.tolist()])

    lams = top * 10 ** -(np.arange(15 * PER_DECADE) / PER_DECADE)
    for run in lams.reshape(-1, _RUN):
        errors = np.append(errors, sum(each(partial(test_rss, run), range(len(tests)))) / rows.n)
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
    if rows.n > model.size:
        return reduce(model, rows).dense().matrix
    return _joined([weighted_block(model, rows)]).T


def _joined(blocks: list[Array]) -> Array:
    block = np.hstack(blocks)
    return Triangle.of_block(block).matrix.T.copy() if block.shape[1] > len(block) else block
