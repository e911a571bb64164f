"""The bootstrap: a check on a fit's errors that assumes less than they do.

The model is refitted to resampled rows, or to the curve plus resampled residuals scaled by
sqrt(n / dof). Intervals are percentiles of the refits (Efron and Tibshirani 1993, An Introduction
to the Bootstrap, chapters 9 and 13).
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from curvewise.data.groups import members_of, with_codes, without_codes
from curvewise.data.rows import Rows
from curvewise.data.weighting import in_order_of_x, with_y
from curvewise.errors import FitError, InputError
from curvewise.inference.estimates import quantile
from curvewise.inference.fitted import FittedModel
from curvewise.kernels.arrays import Array
from curvewise.optimise.pipeline import solve
from curvewise.present.listing import Listing, rounded
from curvewise.present.synopsis import Displayed, Synopsis
from curvewise.present.wording import percent
from curvewise.probability.arguments import generator, whole
from curvewise.regression.constraints import started_at

MOST_DRAWS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Displayed):
    """The parameters, `samples`, of fits to resampled rows. `failed` more had no solution."""

    fit: FittedModel
    samples: Array
    failed: int

    @property
    def stderr(self) -> Array:
        """The standard deviation of each parameter over the refits."""
        return np.where(self._is_unidentified, np.inf, self.samples.std(axis=0, ddof=1))

    def interval(self, level: float = 0.95) -> Array:
        """Percentile intervals, widened as far as Student's t is wider than the normal.

        Parameters
        ----------
        level : float
            The coverage probability of the intervals.

        Returns
        -------
        ndarray
            `(p, 2)`: the lower and upper limits.
        """
        tail = 0.5 * math.erfc(quantile(level, self.fit.solution.t_dof) / math.sqrt(2))
        limits = np.quantile(self.samples, [tail, 1 - tail], axis=0).T
        return np.where(self._is_unidentified[:, None], [-np.inf, np.inf], limits)

    @property
    def _is_unidentified(self) -> Array:
        """Every refit gives these the same arbitrary value, so their small variance is false."""
        return np.isinf(self.fit.stderr)

    def table(self, level: float = 0.95) -> Listing:
        """Each parameter with the fit's error, and the bootstrap's error and interval.

        Parameters
        ----------
        level : float
            The coverage probability of the intervals.

        Returns
        -------
        Listing
        """
        fit, share = self.fit, percent(level)
        header = ["parameter", "value", "stderr", "bootstrap stderr"]
        header += [f"lower {share}", f"upper {share}"]
        limits = self.interval(level).T
        lines = zip(fit.names, fit.params, fit.stderr, self.stderr, *limits, strict=True)
        return Listing(header, [[name, *rounded(*row)] for name, *row in lines])

    def summary(self) -> Synopsis:
        refits = f"{len(self.samples):,}" + f", and {self.failed:,} failed" * bool(self.failed)
        return Synopsis("Bootstrap", [("refits", refits)], [self.table()])


def bootstrap(fit: FittedModel, k: int, by: str, seed: int | None) -> Bootstrap:
    k, rng = whole(k, "k", 2, MOST_DRAWS), generator(seed)
    model, problem = fit.model, fit.problem
    if by not in ("residuals", "rows"):
        raise InputError(f'by must be "residuals" or "rows", not {by!r:.60}.')
    if by == "rows" and not fit.noise.is_independent:
        raise InputError('Correlated rows cannot be drawn one by one. Use by="residuals".')
    if not fit.dof:
        raise InputError("The curve passes through every row, so there is nothing to resample.")
    has_clusters = bool(model.random or fit.rows.cluster_names)
    # Refits of a mixed fit know only the population's values, so the groups' own are NaN.
    size = model.size - len(model.random) * len(model.groups)
    if not model.is_linear:
        limits = started_at(problem.constraints, fit.names[:size], fit.params[:size])
        problem = replace(problem, constraints=limits)
    samples, unidentified = [], np.isinf(fit.stderr[:size]).sum()
    for rows in islice(_clusters(fit, rng) if has_clusters else _rows(fit, by, rng), k):
        with suppress(FitError):
            refit = solve(replace(problem, rows=rows))
            # Skip a draw that misses all the rows of a parameter, as in a small group.
            has_missed = np.isinf(refit.stderr[:size]).sum() > unidentified
            if not (has_missed and (model.is_linear or has_clusters)):
                samples.append(np.r_[refit.params[:size], np.full(model.size - size, np.nan)])
    if len(samples) < max(k // 2, 2):
        raise FitError(f"Only {len(samples)} of {k} refits succeeded. Use a simpler model.")
    return Bootstrap(fit, np.array(samples), k - len(samples))


def _rows(fit: FittedModel, by: str, rng: np.random.Generator) -> Iterator[Rows]:
    """Endless draws of the rows, or of the curve plus their residuals."""
    noise, rows = fit.noise, fit.rows.held().replace(borrowed=())
    # A covariance matrix is tied to the order in which the rows came.
    rows = in_order_of_x(rows) if noise.is_independent else rows
    curve = fit.curve_at(rows.x)
    scores = (rows.y - curve) / rows.errors
    scores = (scores - scores.mean()) * math.sqrt(rows.n / fit.dof)
    while True:
        if by == "rows":
            yield rows.take(rng.integers(rows.n, size=rows.n))
        elif noise.is_least_squares:
            yield with_y(rows, curve + rows.errors * scores[rng.integers(rows.n, size=rows.n)])
        else:
            yield noise.simulate(rows, fit.curve_at, rng)


def _clusters(fit: FittedModel, rng: np.random.Generator) -> Iterator[Rows]:
    """Endless draws of whole clusters, or of a mixed fit's groups. A repeat is a new group."""
    rows = fit.rows.held()
    clusters = list(members_of(rows.groups if fit.model.random else rows.clusters).values())
    while True:
        chosen = [clusters[j] for j in rng.integers(len(clusters), size=len(clusters))]
        drawn = rows.take(np.concatenate(chosen)).replace(clusters=None)
        if fit.model.random:
            codes = np.arange(len(clusters)).repeat(list(map(len, chosen)))
            drawn = with_codes(without_codes(drawn).replace(groups=codes))
        yield drawn
