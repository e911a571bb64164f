"""Tests of a model against one nested in it, and against the scatter of its replicates.

If the larger model has q more parameters and lowers the deviance by ΔD, then

    F = ΔD / (q s²)   where the noise variance s² is estimated, and   χ² = ΔD   where it is known.

Both deviances are taken under the larger model's noise, which holds whether or not the smaller
model does. For lack of fit, the larger model has a free mean at each distinct x.

Among subjects or clusters the rows are not independent, and the test is Wald's, on the population's
values. Its degrees of freedom are pooled as in Fai and Cornelius (1996), J. Stat. Comput. Simul.
54, 363.

Bates and Watts (1988), Nonlinear Regression Analysis and Its Applications, section 3.10.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from curvewise.data.groups import without_codes
from curvewise.data.rows import Rows
from curvewise.data.weighting import edges_of_ties, first_column, order_by, reweighted, with_y
from curvewise.errors import FitError, InputError
from curvewise.inference.fitted import FittedModel
from curvewise.inference.profile.surface import surface_of
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.models.base import curve_of
from curvewise.optimise.pipeline import solve
from curvewise.present.numbers import plain_number
from curvewise.priors.base import FLAT
from curvewise.regression.constraints import box_of, started_at
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.solution import Solution

# A curve that is matched to this share of a standard error is among a model's curves.
_MATCHED = 1e-3
_PROBES, _STEPS = 2, 30
_UNDETERMINED = (
    "If the reduced model holds, some of the added parameters have no effect, so p is only a "
    "rough guide. cw.compare weighs such models by their evidence."
)


@dataclass(frozen=True)
class HypothesisTest:
    """The result of `Fit.test` or `Fit.lack_of_fit`. A small `p` speaks against the smaller model.

    Attributes
    ----------
    statistic, p : float
        F if the noise was estimated, and otherwise chi-square; and its upper tail probability.
    dof : (float, float)
        The number of added parameters, and the noise's degrees of freedom: infinite if it is known.
    note : str
        Any reason to doubt `p`.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3, 4], [1, 3, 4, 8, 9]
    >>> cw.fit(x, y, "poly:2").test(cw.fit(x, y, "line"))
    F(1, 2) = 0.07813, p = 0.806
    """

    statistic: float
    p: float
    dof: tuple[float, float]
    note: str = ""

    @classmethod
    def of(cls, rise: float, added: float, dof: float, note: str = "") -> "HypothesisTest":
        """From the `rise` in the deviance, in units of the noise's variance."""
        from scipy.special import chdtrc, fdtrc

        if dof == math.inf:
            return cls(rise, float(chdtrc(added, rise)), (added, dof), note)
        return cls(rise / added, float(fdtrc(added, dof, rise / added)), (added, dof), note)

    def __repr__(self) -> str:
        name = "χ²({:g})" if self.dof[1] == math.inf else "F({:g}, {:g})"
        numbers = f"{plain_number(self.statistic, 4)}, p = {plain_number(self.p, 3)}"
        return f"{name.format(*self.dof)} = {numbers}" + f"\n! {self.note}" * bool(self.note)


def nested_test(full: FittedModel, reduced: Any) -> HypothesisTest:
    if not isinstance(reduced, FittedModel):
        raise InputError("test needs another fit with parameters, as in full.test(reduced).")
    if full.solution.cov_factor.has_own_dof:
        return _among_subjects(full, reduced)
    _require_testable(full)
    _require_testable(reduced)
    rows = _matched_rows(full.rows.held(), reduced.rows.held())
    if full.noise.marginal.is_of_counts != reduced.noise.marginal.is_of_counts:
        raise InputError("Only one of the fits takes y as counts. Give both the same noise=.")
    added = round(full.solution.effective - reduced.solution.effective)
    if added <= 0:
        raise InputError(
            f"The reduced fit must have fewer free parameters than the full one, but has "
            f"{reduced.solution.effective:g} against {full.solution.effective:g}. Call "
            "full.test(reduced), or use cw.compare for models that are not nested."
        )
    null = _embedded(full, reduced, rows)
    if full.solution.noise.has_deviance:
        rise = _rise_in_deviance(full, reduced, rows)
    else:
        rise = _wald_distance(full, reduced, rows, null)
    if rise < -0.01:
        raise FitError(
            "The full model fits worse than the one nested in it, so it missed its optimum. "
            "Fit it again with a start= near the reduced fit."
        )
    note = _UNDETERMINED if null.effective < full.solution.effective else ""
    return HypothesisTest.of(max(rise, 0.0), added, full.solution.t_dof, note)


def lack_of_fit(fit: FittedModel) -> HypothesisTest:
    _require_testable(fit)
    rows, solution = fit.rows.held(), fit.solution
    if rows.sigma_x is not None:
        raise InputError("With sigma_x no two rows share their true x. Use test instead.")
    if not solution.noise.is_independent:
        # An error that replicates share is the very lack of fit that is sought.
        solution = solve(replace(fit.problem, noise=fit.problem.noise.marginal))
    noise = solution.noise
    edges = edges_of_ties(rows.x[order := order_by(*np.atleast_2d(rows.x.T))])
    cells = np.empty(rows.n, np.intp)
    cells[order] = np.arange(len(edges) - 1).repeat(np.diff(edges))
    added, within = cells.max() + 1 - solution.effective, rows.n - cells.max() - 1
    if rows.censored is not None:  # A limit is no replicate.
        within = len(measured := cells[rows.censored == 0]) - len(np.unique(measured))
    if added < 1:
        raise InputError("The model has a parameter for each distinct x, so it cannot lack fit.")
    is_estimated = solution.t_dof < math.inf
    if not within and (is_estimated or not (noise.is_normal or rows.labels.per_trial)):
        raise InputError("lack_of_fit needs replicates, but no x has more than one row.")
    curve = curve_of(fit.model, solution.coefficients, rows.x)
    means = _cell_means(noise, rows, cells, curve)
    rise = _deviance(noise, rows, curve) - _deviance(noise, rows, means)
    if not is_estimated:
        return HypothesisTest.of(max(rise, 0.0), float(added), math.inf)
    if np.array_equal(rows.y[order[edges[:-1]]][cells], rows.y):
        raise InputError("The replicates are copies of one another, and show no noise.")
    variance = _squares(noise.fisher_rows(rows, lambda _: means), means) / within
    if rows.censored is not None:  # Their deviance is already in the form of a residual sum.
        variance = _deviance(noise, rows, means) / within
    return HypothesisTest.of(max(rise, 0.0) / variance, float(added), float(within))


def _among_subjects(fit: FittedModel, other: FittedModel) -> HypothesisTest:
    (full, lift), (reduced, _) = _population(fit), _population(other)
    _require_testable(full)
    _require_testable(reduced)
    rows = _matched_rows(full.rows.held(), reduced.rows.held())
    root, smaller = full.solution.cov_factor.root, reduced.solution
    if (added := root.shape[1] - smaller.cov_factor.root.shape[1]) <= 0:
        raise InputError(
            "The reduced fit must have fewer free population values than the full one. To choose "
            "what varies between groups, use cw.compare."
        )
    null = _embedded(full, reduced, rows).coefficients
    plane: Any = reduced.model.jacobian(rows.x, smaller.coefficients).T @ smaller.cov_factor.root
    plane = np.linalg.lstsq(full.model.jacobian(full.rows.held().x, null).T @ root, plane)[0]
    lengths = np.maximum(np.linalg.norm(root, axis=1, keepdims=True), 1e-300)
    normals = np.linalg.svd(plane)[0][:, -added:]
    contrasts: Any = np.linalg.pinv(root / lengths).T / lengths @ normals
    factor = fit.solution.cov_factor
    _, errors, rotation = np.linalg.svd(factor.whiten(lift @ contrasts), full_matrices=False)
    contrasts = contrasts @ rotation.T
    dofs = factor.dof_of(lift @ contrasts)
    # Errors that are estimated from clusters are a sample covariance, which makes it Hotelling's.
    dof = 2 + 1 / np.mean(1 / (dofs - 2)) if dofs.min() > 2 else dofs.min()
    left = dof - (added - 1) * bool(fit.rows.cluster_names)
    if len(errors) < added or left < 0.5 or np.any(factor.misses(lift @ contrasts)):
        raise InputError(f"There are too few clusters to test {added} parameters at once.")
    gaps = (full.solution.coefficients - null) @ contrasts / (errors * fit.solution.scale)
    return HypothesisTest.of(float(gaps @ gaps * left / dof), added, round(float(left), 1))


def _population(fit: FittedModel) -> tuple[FittedModel, Array]:
    """A plain fit with the population's curve, and the functionals that give its coefficients."""
    model: Any = fit.model
    rows = fit.rows.held().replace(clusters=None, cluster_names=())
    problem, solution = replace(fit.problem, rows=rows), fit.solution
    if not model.random:
        plain = replace(solution, cov_factor=solution.influence or solution.cov_factor)
        return type(fit)(problem, plain), np.eye(model.size)
    size = model.model.size
    lift = np.zeros((model.size, size))
    lift[model.places[-1]] = np.eye(size) if model.change is None else model.change.T
    factor: Any = solution.cov_factor
    root = factor.whiten(lift)[: factor.shared.root.shape[1]].T
    rows = without_codes(rows).replace(groups=None, group_names=(), has_population=False)
    plain = Solution(
        solution.coefficients @ lift,
        solution.params[:size],
        solution.stderr[:size],
        CovarianceFactor(root),
        solution.scale,
        solution.rss,
        root.shape[1],
        noise=solution.noise,
    )
    return type(fit)(replace(problem, rows=rows, model=model.model, prior=FLAT), plain), lift


def _require_testable(fit: FittedModel) -> None:
    if fit.solution.cov_factor.has_own_dof:
        raise InputError(
            "This test counts each row as independent, which random= and cluster= say they are "
            "not. Use test, with them in the larger fit."
        )
    if not fit.problem.prior.is_flat or fit.problem.solver is not None:
        raise InputError("A test needs fits without prior= or solver=. Use cw.compare for those.")
    if not 0 < fit.solution.scale < math.inf:
        raise InputError(f"{fit.model} leaves no residuals to test by. Add rows, or pass sigma.")


def _matched_rows(full: Rows, reduced: Rows) -> Rows:
    """The reduced fit's rows in the order of the full fit's. Their x may be other columns."""
    if full.n == reduced.n:
        if not np.array_equal(full.y, reduced.y):
            own, other = (order_by(r.y, first_column(r.x)) for r in (full, reduced))
            reduced = reduced.take(other[own.argsort()])
        if all(
            np.array_equal(getattr(full, part), getattr(reduced, part))
            for part in ("y", "errors", "sigma_x", "censored")
        ):
            return reduced
    raise InputError(
        f"The two fits saw other rows ({full.n:,} and {reduced.n:,}), or gave them other errors. "
        "Fit both to the same y and sigma, less any row that either lacks."
    )


def _embedded(full: FittedModel, reduced: FittedModel, rows: Rows) -> Solution:
    """The full model's solution for the reduced fit's curve, if it can draw all curves near it."""
    solution, rng = reduced.solution, np.random.default_rng(0)
    root, box = solution.cov_factor.root, box_of(reduced.problem.constraints, reduced.names)
    curve = curve_of(reduced.model, solution.coefficients, rows.x)
    null = _reproduced(full, curve, full.params)
    for step in solution.scale * rng.standard_normal((_PROBES, root.shape[1])) @ root.T:
        for point in solution.coefficients + np.outer(0.25 ** np.arange(8), step):
            curve = curve_of(reduced.model, point, rows.x)
            if np.isfinite(curve).all() and box.contains(reduced.model.to_params(point)):
                _reproduced(full, curve, null.params)
                break
    return null


def _reproduced(full: FittedModel, curve: Array, near: Array) -> Solution:
    """The full model fitted to a curve without noise: from `near`, or else by a search."""
    rows = full.rows.held()
    sigmas = np.full(rows.n, full.noise_sd)
    rows = reweighted(with_y(rows, curve), sigmas)
    plain = replace(full.problem, rows=rows, noise=GAUSSIAN, rescale=False)
    started = replace(plain, constraints=started_at(plain.constraints, full.names, near))
    allowed = _MATCHED + 1e-11 * np.linalg.norm(curve / sigmas)
    for problem in [plain] if full.model.is_linear else [started, plain]:
        try:
            if (found := solve(problem)).rss < allowed**2:
                return found
        except FitError:
            continue
    raise InputError(
        f"The fits are not nested: {full.model} cannot draw the curves of the reduced fit. "
        "Use cw.compare for such models."
    )


def _rise_in_deviance(full: FittedModel, reduced: FittedModel, rows: Rows) -> float:
    """With the reduced model refitted under the full one's noise."""
    noise, own = full.solution.noise, full.rows.held()
    if noise.is_least_squares and reduced.solution.noise.is_least_squares:
        return (reduced.rss - full.rss) / full.solution.scale**2
    if noise.is_normal:
        working = noise.fisher_rows(own, full.curve_at)
        rows = reweighted(rows, np.full(rows.n, working.errors), y=working.y)
        noise = noise.of_working_rows
    if not noise.is_independent:
        rows = rows.replace(groups=own.groups)
    problem, solution = replace(reduced.problem, rows=rows), replace(reduced.solution, noise=noise)
    surface = surface_of(problem, solution)
    least = surface.objective.minimise(surface.box).objective
    return (least - surface_of(full.problem, full.solution).least) / full.solution.scale**2


def _wald_distance(full: FittedModel, reduced: FittedModel, rows: Rows, null: Solution) -> float:
    """Without a deviance: the squared standard errors from the fit to the reduced model's plane."""
    solution, other = full.solution, reduced.solution
    root = solution.scale * solution.cov_factor.root
    jacobian = full.model.jacobian(full.rows.held().x, null.coefficients)
    plane = other.cov_factor.root.T @ reduced.model.jacobian(rows.x, other.coefficients)
    gap = (solution.coefficients - null.coefficients) @ jacobian
    scores = np.linalg.lstsq(jacobian.T @ root, np.vstack([plane, gap]).T)[0]
    along = np.linalg.lstsq(scores[:, :-1], scores[:, -1])[0]
    return float(np.square(scores[:, -1] - scores[:, :-1] @ along).sum())


def _cell_means(noise: Likelihood, rows: Rows, cells: Any, curve: Array) -> Array:
    """The likeliest mean of each cell's rows, by Fisher scoring from the curve."""
    means = curve
    for _ in range(1 if noise.is_normal else _STEPS):
        working = noise.fisher_rows(rows, lambda _, mean=means: mean)  # type: ignore[misc]
        weights = np.full(rows.n, working.errors) ** -2.0
        means = (np.bincount(cells, weights * working.y) / np.bincount(cells, weights))[cells]
    return means


def _deviance(noise: Likelihood, rows: Rows, mean: Array) -> float:
    working, deviance = noise.newton_rows(rows, lambda _: mean)
    return _squares(working, mean) if deviance is None else deviance


def _squares(rows: Rows, mean: Array) -> float:
    return float(np.square((rows.y - mean) / rows.errors).sum())
