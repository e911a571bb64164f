"""Forecasts of a series with correlated noise: new readings beyond its last x.

    y = f(x; θ) + w(x) + e(x)

The noise e is AR(1), so a forecast starts from the last residuals, and forgets them. The drift w is
a random walk. A flexible trend absorbs most of any drift among the data, so the residuals look
stationary even where they are not, and a forecast that trusts the trend is far too sure. The size
of the drift, which may be zero, and the length of the correlation are therefore integrated out on a
grid. At each node a Kalman filter whitens the residuals and the Jacobian, which integrates out θ.

de Jong (1991), The diffuse Kalman filter, Annals of Statistics 19, 1073.
"""

import math
from typing import NamedTuple

import numpy as np

from curvewise.data.groups import members_of
from curvewise.kernels import kalman
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.series import Series
from curvewise.models.base import curve_of
from curvewise.objective.problem import Problem
from curvewise.regression.solution import Solution

# The drift's variance over the whole series, against the noise's; and lengths, against the fit's.
_DRIFTS = np.array([0, 0.3, 1, 3, 10, 30, 100, 300, 1000])
_LENGTHS = np.array([1, 0.06, 0.12, 0.25, 0.5, 2])
# A series is thinned to about this many x, of which the last half are kept whole.
_MOST_ROWS, _MOST_PARAMETERS, _SLIGHT = 1000, 100, 2e-3


class Forecast(NamedTuple):
    """For k nodes, s series, and r directions of the coefficients, which are the columns of `root`.

    A series has the `codes` of its group and response, and ends at `last`. There `states`,
    `(k, s, 2, r + 1)`, holds w and e for each direction and for the residuals, with the covariance
    `doubts`, `(k, s, 2, 2)`. `shifts` and `covariances` give the posterior of the directions. All
    variances are in units of a node's `variances`.
    """

    root: Array
    codes: Array
    last: Array
    weights: Array
    drifts: Array
    lengths: Array
    variances: Array
    shifts: Array
    covariances: Array
    states: Array
    doubts: Array

    def at(self, points: Array, jacobian: Array, sigmas: Array) -> tuple[Array, Array]:
        """What to add to the curve, and the variance; NaN for points that are not ahead."""
        points, moments = points.reshape(len(points), -1), np.full((2, len(points)), math.nan)
        for index, (code, last) in enumerate(zip(self.codes, self.last, strict=True)):
            if not (own := (points[:, 1:] == code).all(axis=1) & (points[:, 0] > last)).any():
                continue
            ahead, states = points[own, 0] - last, self.states[:, index]
            kept = np.exp(-ahead / self.lengths[:, None])
            memory = np.stack([np.ones_like(kept), kept], axis=2)
            carried = memory @ states
            rest = jacobian[:, own].T @ self.root / sigmas[own, None] - carried[..., :-1]
            means = carried[..., -1] + np.einsum("knr,kr->kn", rest, self.shifts)
            spreads = self.drifts[:, None] * ahead + 1 - kept**2
            spreads += (memory @ self.doubts[:, index] * memory).sum(axis=2)
            spreads += (rest @ self.covariances * rest).sum(axis=2)
            mean = self.weights @ means
            variance = self.weights @ (self.variances[:, None] * spreads + (means - mean) ** 2)
            moments[:, own] = sigmas[own] * mean, sigmas[own] ** 2 * variance
        return moments[0], moments[1]


def forecast_of(problem: Problem, solution: Solution) -> Forecast | None:
    """None if the noise has no memory, or the fit has no errors or rows."""
    noise, model, factor = solution.noise, problem.model, solution.cov_factor
    is_known = 0 < solution.scale < math.inf and np.isfinite(solution.stderr).all()
    if not (noise.memory and is_known and problem.rows.in_memory):
        return None
    if noise.marginal.is_discrete or factor.has_own_dof:
        return None
    root, given = (solution.influence or factor).root, noise.arrange(problem.rows.held())
    rows = noise.fisher_rows(given, lambda x: curve_of(model, solution.coefficients, x))
    residuals = rows.y - curve_of(model, solution.coefficients, rows.x)
    block = np.vstack([root.T @ model.jacobian(rows.x, solution.coefficients), residuals])
    series = Series.of(rows)
    block, x = series.merge(block / rows.errors), series.merge(rows.x.reshape(rows.n, -1).T)
    members = list(members_of(np.cumsum(series.gaps == math.inf)).values())
    span = max(x[0, own[-1]] - x[0, own[0]] for own in members) or min(noise.memory, 1.0)
    count = None if model.size <= _MOST_PARAMETERS else 1
    tried = _LENGTHS * noise.memory
    if noise.memory == math.inf:  # The fit itself took the rows to be independent.
        tried = span * np.r_[1e-12, np.geomspace(1 / max(map(len, members)), 0.5, 6)]
    grid = np.meshgrid(_DRIFTS[:count] / span, tried[:count])
    drifts, lengths = (part.ravel() for part in grid)
    members = [_thinned(own, max(_MOST_ROWS // len(members), 16)) for own in members]
    found = [_filtered(x[0, own], block[:, own], drifts, lengths) for own in members]
    states, doubts, grams, log_dets = (np.stack(part, axis=1) for part in zip(*found, strict=True))

    # At the fit's own node the directions are standard normal. What its rows do not account for
    # comes from a prior or from rows that were thinned out, and holds at every node.
    gram, size = grams.sum(axis=1), root.shape[1]
    information = gram[:, :-1, :-1] + (1 + 1e-9) * np.eye(size) - gram[0, :-1, :-1]
    # That part has squares of its own, and only the directions that it leaves free cost freedom.
    # Along those, a pull that is left comes from a bound, which a forecast does not keep.
    shares, axes = np.linalg.eigh(np.eye(size) - gram[0, :-1, :-1])
    is_held = shares > 1e-6
    held = gram[0, :-1, -1] @ axes[:, is_held]
    penalty = (np.square(held) / shares[is_held]).sum()
    pull, covariances = gram[:, :-1, -1] - axes[:, is_held] @ held, np.linalg.inv(information)
    shifts = np.einsum("kij,kj->ki", covariances, pull)
    squares = gram[:, -1, -1] + penalty - (pull * shifts).sum(axis=1)
    squares = np.maximum(squares, 1e-9 * gram[0, -1, -1] or 1e-200)
    dof = max(sum(map(len, members)) - np.count_nonzero(~is_held), 1)
    variances = squares / dof if noise.is_estimated else np.ones(len(squares))
    scores = log_dets.sum(axis=1) + np.linalg.slogdet(information)[1]
    scores += dof * np.log(variances) + squares / variances
    # Half of the prior belief is in no drift at all.
    weights = np.exp(0.5 * (scores.min() - scores)) * np.where(drifts, 1, len(_DRIFTS) - 1)
    heavy = weights > _SLIGHT * weights.sum()
    nodes = drifts, lengths, variances, shifts, covariances, states, doubts
    ends = x[:, [own[-1] for own in members]]
    weights = weights[heavy] / weights[heavy].sum()
    return Forecast(root, ends[1:].T.round(), ends[0], weights, *(part[heavy] for part in nodes))


def _thinned(members: Array, count: int) -> Array:
    if len(members) <= count:
        return members
    older = np.random.default_rng(0).choice(len(members) - count // 2, count // 2, replace=False)
    return np.r_[members[np.sort(older)], members[-(count // 2) :]]


def _filtered(x: Array, block: Array, drifts: Array, lengths: Array) -> tuple[Array, ...]:
    """For each node: the last states and their covariance, and the products of the innovations."""
    state, cov = np.zeros((len(drifts), 2, len(block))), np.zeros((len(drifts), 2, 2))
    whitened, block = np.empty((len(drifts), *block.shape)), np.ascontiguousarray(block)
    log_dets = [
        kalman.whiten(whitened[k], state[k], cov[k], block, x, drifts[k], lengths[k])
        for k in range(len(drifts))
    ]
    return state, cov, whitened @ whitened.mT, np.array(log_dets)
