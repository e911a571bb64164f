"""Many curves with limits among their rows: IRLS on a chunk of curves at once."""

import math
from typing import Any

import numpy as np

from curvewise.batches.stack import Stack
from curvewise.batches.together import ROUNDS, SETTLED, Ends, Together, is_present, sigmas_of
from curvewise.likelihoods.censored import best_scale, deviance, scale_coupling, tobit
from curvewise.objective.levenberg import ITERATIONS
from curvewise.objective.problem import Problem
from curvewise.optimise.hyperparameters import TOLERANCE, stretched

# Where a curve's error is this many times the noise, the data do not determine it.
_LOOSE = 100.0


class WithLimits(Together):
    @staticmethod
    def suits(problem: Problem, stack: Stack) -> bool:
        noise = problem.noise
        return noise.starts_from_weights and stack.censored is not None and problem.prior.is_flat

    def settle(self, jobs: Any) -> Ends:
        assert self.stack.censored is not None
        data, censored, points = self.stack.data(jobs), self.stack.censored[jobs], self.starts[jobs]
        x, y, learns_size = self.inputs(data[0]), data[1], self.problem.estimates_noise
        sigmas, before = np.broadcast_to(sigmas_of(data), y.shape), np.array(math.inf)
        is_missing = ~is_present(data) | np.isnan(censored)
        # A missing point becomes a limit that every curve meets.
        sides = np.where(is_missing, 1.0, censored)
        for _ in range(ROUNDS):
            values = self.values(x, points)
            gaps = np.where(is_missing, -1e100, (y - (mean := values[:, 0])) / sigmas)
            ratios = best_scale(gaps, sides)[:, None] if learns_size else 1.0
            gaps, sigmas = gaps / ratios, sigmas * ratios
            scores, weights = tobit(gaps, sides)
            weights = np.maximum(weights, 1e-12)
            working = np.where(is_missing, math.nan, mean + sigmas * scores / weights)
            found = self.squares.descend(
                (x, working, sigmas / np.sqrt(weights)), points, ITERATIONS, TOLERANCE
            )
            moves = np.nansum(weights * np.square((mean - before) / sigmas), axis=1)
            if not (is_moving := moves > SETTLED**2).any():
                break
            points, before = found.points, mean
        (roots, ok), measured = self.roots(found), np.count_nonzero(sides == 0, axis=1)
        freedom, rss = measured - len(self.columns), deviance(gaps, sides)
        if learns_size:
            shared = np.nansum(values[:, 1:] * (scale_coupling(gaps, sides) / sigmas)[:, None], 2)
            # A curve without limits is plain least squares, whose rss is in the units of y.
            is_plain = measured == found.n
            squares = np.square((y - mean) / sigmas_of(data)).sum(axis=1, where=~is_missing)
            rss[is_plain], shared[is_plain] = squares[is_plain], 0.0
            roots[:, self.columns] = stretched(roots[:, self.columns], shared)
            roots *= np.sqrt(measured / freedom)[:, None, None]
        # A part of the curve that only limits hold runs away from them, and ends anywhere.
        is_loose = self.variance(roots, values) > np.square(_LOOSE * sigmas)
        ok &= ~is_loose.any(axis=1, where=~is_missing)
        ok &= found.converged & ~is_moving & (freedom > 0)
        return Ends(jobs, found.points, roots, rss, found.n, ok)
