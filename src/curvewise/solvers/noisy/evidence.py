"""The evidence under any noise: that of the equivalent least-squares problem, corrected."""

from dataclasses import replace

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Totals
from curvewise.noise.base import Correlated, Curve, Noise
from curvewise.solvers.evidence import log_density, log_evidence
from curvewise.solvers.noisy.trials import whitened_source
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Solution


def noisy_log_evidence(problem: Problem, solution: Solution, curve: Curve) -> float:
    rows, noise = problem.rows.held(), solution.noise
    assert noise is not None
    if isinstance(noise, Correlated):
        lines = np.array([np.ones(rows.n), rows.y - rows.totals.mean]) / rows.errors
        level, y = noise.whiten(rows, lines)
        weight = float(level @ level)
        squares = float(np.square(y - level * (level @ y) / weight).sum())
        log_sigmas = rows.totals.log_sigmas + noise.log_determinant(rows)
        source = whitened_source(rows, len(y))
        source.totals = Totals(weight, rows.totals.mean, squares, log_sigmas, 0.0)
        whitened = replace(problem, rows=source, rescale=noise.is_estimated)
        return log_evidence(whitened, solution) + noise.log_occam
    plain = noise.restate(rows, curve)
    restated = replace(problem, rows=plain, rescale=noise.is_estimated)
    evidence = log_evidence(restated, replace(solution, rss=_rss(plain, curve)))
    return evidence + evidence_shift(noise, rows, plain, curve)


def evidence_shift(noise: Noise, rows: Rows, plain: Rows, curve: Curve) -> float:
    """What the noise adds to the evidence of the `plain` rows, by Laplace's method."""
    exact = noise.log_likelihood(rows, curve)
    if exact is None:
        return noise.log_occam
    normal = log_density(
        plain.totals.log_sigmas, _rss(plain, curve), rows.n, not noise.is_estimated
    )
    return exact - float(normal) + noise.log_occam


def _rss(plain: Rows, curve: Curve) -> float:
    return float(np.square((plain.y - curve(plain.x)) / plain.errors).sum())
