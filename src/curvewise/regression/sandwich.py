"""Cluster-robust errors, which allow for any correlation among the rows of one cluster.

With Q the weighted Jacobian in coordinates of unit covariance, a cluster has the leverage
H = Q'Q and the score Q'r of its own rows. The covariance is the sum of the squares of the scores,
each first multiplied by (I - H)^-1/2, since the fit has drawn its residuals in (CR2). Each quantity
has Satterthwaite's degrees of freedom, which are few if a few clusters determine it.

Bell and McCaffrey (2002), Bias reduction in standard errors for linear regression with multi-stage
samples, Survey Methodology 28, 169.
"""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from curvewise.data.rows import EMPTY, Rows
from curvewise.data.weighting import argsort, edges_of_ties
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import in_blocks
from curvewise.likelihoods.base import Likelihood
from curvewise.models.base import curve_of, weighted_block
from curvewise.present.wording import listed
from curvewise.regression.covariance import CovarianceFactor, Determined
from curvewise.regression.problem import Regression
from curvewise.regression.solution import Finding, Solution, rescaled

# A cluster with more leverage than this along some direction is all that determines it.
_FULL_LEVERAGE = 1 - 1e-8
# Below this leverage, so many terms of a series give 14 digits.
_SMALL_LEVERAGE, _TERMS = 0.01, 6
_MOST_NUMBERS = 50_000_000


class ClusterCovariance(CovarianceFactor):
    """`plain` is the root for independent rows, in whose coordinates the `leverages` are."""

    has_own_dof = True

    def __init__(
        self, root: Array, determined: Determined | None, plain: Array, leverages: Array
    ) -> None:
        super().__init__(root, determined)
        self.plain, self.leverages = plain, leverages

    @cached_property
    def _adjusted(self) -> tuple[Array, ...]:
        """H and H (I - H)^-1/2 for each cluster, less the directions that it alone determines."""
        values, vectors, gains = _decomposed(self.leverages)
        return tuple(vectors * (values * w)[:, None] @ vectors.mT for w in (gains > 0, gains))

    def dof_of(self, functionals: Array) -> Array:
        count, rank = self.leverages.shape[:2]
        step = max(2**20 // (count * rank + rank * rank + 1), 1)
        with np.errstate(all="ignore"):
            lines = functionals.T @ self.plain
            lines /= abs(lines).max(axis=1, keepdims=True, initial=0)
        return in_blocks(self._satterthwaite, lines, step)

    def _satterthwaite(self, lines: Array) -> Array:
        """tr(Ω)² / tr(Ω²), where Ω is the covariance of the clusters' adjusted scores."""
        leverages, adjusted = self._adjusted
        own = np.einsum("gim,mi->mg", leverages @ lines.T, lines)
        shared = (adjusted @ lines.T).transpose(2, 0, 1)
        between = np.square(shared.mT @ shared).sum(axis=(1, 2))
        between -= np.square(np.square(shared).sum(axis=2)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            dof = np.square(own.sum(axis=1)) / (np.square(own).sum(axis=1) + between.clip(0))
        return np.fmax(dof, 1)


def with_clusters(problem: Regression, solution: Solution) -> Solution:
    """The same estimates, with errors that allow for the clusters of the rows."""
    model, noise, factor = problem.model, solution.noise, solution.cov_factor
    rows = noise.arrange(problem.rows.held())
    assert rows.clusters is not None
    order = argsort(rows.clusters)
    firsts = edges_of_ties(rows.clusters[order])[:-1]
    _check(len(firsts), model.size, noise.is_independent)
    if not 0 < solution.scale < math.inf or np.isnan(solution.stderr).any():
        return solution
    curve = partial(curve_of, model, solution.coefficients)
    working = noise.fisher_rows(rows, curve)
    block = weighted_block(model, working, solution.coefficients).take(order, axis=1)
    plain = factor.root
    lines, rank = plain.T @ block[:-1], plain.shape[1]
    # What the rows leave of the identity is a prior's share of the information.
    of_prior = np.eye(rank) - lines @ lines.T
    bends: Any = 1.0
    if noise.discounts_outliers:  # Its expected information holds only for independent rows.
        bends = _observed_information(noise, rows, curve(rows.x), working.errors)[order]
        values, vectors = np.linalg.eigh(lines * bends @ lines.T + of_prior)
        change = (vectors / np.sqrt(values.clip(0.05))).T
        plain, lines, of_prior = plain @ change.T, change @ lines, change @ of_prior @ change.T
    leverages = np.empty((len(firsts), rank, rank))
    for j, line in enumerate(lines):
        sums = np.add.reduceat(lines[j:] * (line * bends), firsts, axis=1).T
        leverages[:, j, j:] = leverages[:, j:, j] = sums
    scores = np.add.reduceat(lines * block[-1], firsts, axis=1).T / solution.scale
    is_large = np.einsum("gij,gij->g", leverages, leverages) > _SMALL_LEVERAGE**2
    values, vectors, gains = _decomposed(leverages[is_large])
    of_large = vectors * gains[:, None] @ (vectors.mT @ scores[is_large, :, None])
    scores = _by_series(leverages, scores)
    scores[is_large] = of_large[:, :, 0]
    shares, directions = np.linalg.eigh(of_prior)
    of_prior = (directions * np.sqrt(shares.clip(0)))[:, shares > 1e-6]
    root = plain @ np.asarray(np.linalg.qr(np.vstack([scores, of_prior.T]), "r")).T
    lone = plain @ vectors.mT[values > _FULL_LEVERAGE].T
    determined = _without(factor.determined, lone, block[:-1])
    robust = ClusterCovariance(np.ascontiguousarray(root), determined, plain, leverages)
    errors = rescaled(robust.report(model, solution.coefficients, EMPTY)[1], solution.scale)
    findings = solution.findings
    if lost := np.array(model.names)[np.isinf(errors) & np.isfinite(solution.stderr)].tolist():
        message = (
            f"A single cluster determines {listed(lost)}, so nothing shows how far another would "
            "differ, and there is no error. Each treatment needs at least two clusters."
        )
        findings += (Finding("unidentified", message),)
    return replace(
        solution,
        stderr=np.where(
            (solution.stderr == 0) | np.isinf(solution.stderr), solution.stderr, errors
        ),
        cov_factor=robust,
        influence=solution.influence or factor,
        t_dof=min(solution.t_dof, len(firsts) - 1),
        findings=findings,
    )


def _observed_information(noise: Likelihood, rows: Rows, mean: Array, sigmas: Any) -> Array:
    """Each row's, as a share of what `sigmas` expect: how fast its score falls with the mean."""

    def score(shift: float) -> Array:
        moved = mean + shift * noise.scale * rows.errors
        working = noise.fisher_rows(rows, lambda _: moved)
        return (working.y - moved) * np.square(sigmas / working.errors)

    return (score(-0.05) - score(0.05)) / (0.1 * noise.scale * rows.errors)


def _check(count: int, size: int, is_independent: bool) -> None:
    if not is_independent:
        raise InputError(
            "cluster already allows for any correlation within a cluster. Use an independent noise."
        )
    if count < 2:
        raise InputError("cluster needs at least two different labels. Check it, or leave it out.")
    if count * size * size > _MOST_NUMBERS:
        raise InputError(
            f"{count:,} clusters with {size:,} parameters are too many. Use fewer parameters, or "
            "let them vary between groups with random=."
        )


def _decomposed(leverages: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and eigenvectors of each H, and the eigenvalues of (I - H)^-1/2."""
    values, vectors = np.linalg.eigh(leverages)
    gains = (values <= _FULL_LEVERAGE) / np.sqrt(1 - values.clip(0, _FULL_LEVERAGE))
    return values.clip(0), vectors, gains


def _by_series(leverages: Array, scores: Array) -> Array:
    """Each score times (I - H)^-1/2 by the binomial series, which is quick where H is small."""
    adjusted = scores
    for k in range(_TERMS, 0, -1):
        adjusted = scores + (1 - 0.5 / k) * np.einsum("gij,gj->gi", leverages, adjusted)
    return adjusted


def _without(known: Determined | None, lost: Array, jacobian: Array) -> Determined | None:
    """What is still determined if the coefficients are free along each column of `lost`."""
    if not lost.size:
        return known
    from scipy.linalg import null_space

    lengths = np.linalg.norm(jacobian, axis=1)
    scales, space, _ = known or (np.where(lengths > 0, lengths, 1), np.eye(len(lost)), 0)
    blind = lost.T * scales
    blind /= np.linalg.norm(blind, axis=1, keepdims=True)
    return Determined(scales, null_space(blind @ space.T, 1e-6).T @ space, 1e-6)
