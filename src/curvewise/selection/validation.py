"""Mean squared residuals, over sigma, on the rows that a fit saw and on rows that it did not."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.errors import FitError, InputError
from curvewise.fitting import fit_rows
from curvewise.kernels.arrays import Array
from curvewise.optimise.linear import solve_reduced
from curvewise.regression.folds import Positions, order_by_value
from curvewise.regression.rank import solve_triangle
from curvewise.results.curve import Curve
from curvewise.selection.candidates import Candidate, Merged, Reductions

# Up to this many rows, fits that are not linear in y are made again without each row.
MOST_REFITS = 200
# With more folds than this, merging costs more than reducing the rows again.
_MOST_MERGED = 20


def error_on(fit: Curve, rows: Rows) -> float:
    with np.errstate(over="ignore"):
        return float(np.mean(np.square(fit.noise.residuals(rows, fit.curve_at) / rows.errors)))


def training_error(fit: Curve, candidate: Candidate, rows: Rows) -> float:
    if candidate.needs_only_triangle(rows):
        return fit.rss / rows.n
    return float(np.mean(np.square(_residuals(fit, rows))))


def quick_leave_one_out(fit: Curve, rows: Rows) -> float:
    """From the leverages: exact for fits that are linear in y, and to first order for others."""
    if not rows.sigma_per_row or math.isinf(fit.loo):
        return fit.loo / (rows.sigma or 1.0) ** 2
    return float(np.mean(np.square(_residuals(fit, rows) / (1 - fit.leverages))))


def leave_one_out(fit: Curve, candidate: Candidate, rows: Rows) -> float:
    """The strength of a prior stays as all the rows chose it, but "ard" has too many for that."""
    if not (1 < rows.n <= MOST_REFITS and rows.groups is None and fit.loo_needs_refits):
        return quick_leave_one_out(fit, rows)
    if not fit.problem.prior.is_sparse or not fit.problem.prior.has_evidence:
        candidate = candidate._replace(options={**candidate.options, "prior": fit.prior})
    return Splits(rows, list(order_by_value(rows)[:, None]), [candidate]).errors(fit, candidate)[1]


def _residuals(fit: Curve, rows: Rows) -> Array:
    if rows.censored is not None:
        return fit.noise.residuals(rows, fit.curve_at) / rows.errors
    return fit.row_residuals / rows.errors


class Splits:
    """Tests each of the `folds` on a fit to all the other rows."""

    def __init__(self, rows: Rows, folds: list[Positions], candidates: Sequence[Candidate]) -> None:
        if rows.groups is not None:
            raise InputError('Rows in groups cannot be held out. Compare by "evidence" or "loo".')
        rows = rows.replace(clusters=None, cluster_names=())  # Only the curves are needed.
        self.rows, self.folds = rows, folds
        rest = np.ones(rows.n, bool)
        rest[np.concatenate(folds)] = False
        parts = [*folds, *[np.flatnonzero(rest)] * int(rest.any())]
        self._parts = [Reductions(rows.take(part), candidates) for part in parts]
        self._others = [
            Merged(self._parts[:index] + self._parts[index + 1 :], candidates)
            for index in range(len(folds) * (len(folds) <= _MOST_MERGED))
        ]

    def errors(self, fit: Curve, candidate: Candidate) -> tuple[float, float]:
        """The training and the test error; NaN if the fit to some rows failed."""
        one_split = self._from_triangles if self._can_merge(fit, candidate) else self._from_rows
        try:
            train, test = np.transpose(one_split(fit, candidate))
        except FitError:
            return math.nan, math.nan
        sizes = [len(fold) for fold in self.folds]
        return float(train.mean()), float(test @ sizes) / sum(sizes)

    def _can_merge(self, fit: Curve, candidate: Candidate) -> bool:
        """Splines are reduced again as fast as they are merged."""
        return (
            candidate.needs_only_triangle(self.rows)
            and not candidate.prior.needs_rows
            and not fit.model.is_banded
            and bool(self._others)
        )

    def _from_triangles(self, fit: Curve, candidate: Candidate) -> list[tuple[float, float]]:
        errors = []
        for part, others in zip(self._parts, self._others, strict=False):
            test, train = part.of(candidate, fit.model), others.of(candidate, fit.model)
            if fit.problem.prior.is_flat:
                coefficients = solve_triangle(train, fit.model).coefficients
            else:
                counted = Source()
                counted.n, counted.sigma = train.n, self.rows.sigma
                counted.sigma_per_row = self.rows.sigma_per_row
                coefficients = solve_reduced(replace(fit.problem, rows=counted), train).coefficients
            errors.append((train.rss(coefficients) / train.n, test.rss(coefficients) / test.n))
        return errors

    def _from_rows(self, fit: Curve, candidate: Candidate) -> list[tuple[float, float]]:
        model, options = fit.warm_start(candidate.model, candidate.options)
        errors = []
        for fold, part in zip(self.folds, self._parts, strict=False):
            train = self.rows.take(np.delete(np.arange(self.rows.n), fold))
            trained = fit_rows(train, model, **options)
            errors.append((error_on(trained, train), error_on(trained, part.rows)))
        return errors
