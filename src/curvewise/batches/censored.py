"""Many curves with limits among their rows: IRLS on a chunk of curves at once."""

import math
from typing import Any

import numpy as np

from curvewise.batches.stack import Stack
from curvewise.batches.together import (
    ROUNDS,
    SETTLED,
    Derived,
    Ends,
    Together,
    sigmas_of,
)
from curvewise.likelihoods import censored as one
from curvewise.objective.backends import is_present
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

    def search(self) -> Any:
        """Each curve's rival starts, which are those of a single fit."""
        stack: Any = self.stack
        rivals = [super().search()]
        if self.starts is None and not self.problem.model.is_linear:
            sigmas = Derived(
                lambda jobs: one.loosened(sigmas_of(stack.data(jobs)), stack.censored[jobs]),
                stack.y.shape,
            )
            rivals.append(self.searched(stack.y, sigmas).params)
        return np.stack(rivals)

    def settle(self, jobs: Any) -> Ends:
        assert self.stack.censored is not None
        data, censored = self.stack.data(jobs), self.stack.censored[jobs]
        x, y, learns_size = self.inputs(data[0]), data[1], self.problem.estimates_noise
        sigmas, before = np.broadcast_to(sigmas_of(data), y.shape), np.array(math.inf)
        is_missing = ~is_present(data) | np.isnan(censored)
        # A missing point becomes a limit that every curve meets.
        sides = np.where(is_missing, 1.0, censored)
        rivals = self.starts[:, jobs]
        gaps = np.where(is_missing, -1e100, [(y - self.mean(x, each)) / sigmas for each in rivals])
        best = one.most_likely(gaps, np.broadcast_to(sides, gaps.shape).copy(), learns_size)
        points = rivals[best, np.arange(len(jobs))]
        for _ in range(ROUNDS):
            values = self.values(x, points)
            gaps = np.where(is_missing, -1e100, (y - (mean := values[:, 0])) / sigmas)
            ratios = one.best_scale(gaps, sides)[:, None] if learns_size else 1.0
            gaps, sigmas = gaps / ratios, sigmas * ratios
            scores, weights = one.tobit(gaps, sides)
            weights = np.maximum(weights, one.LEAST_WEIGHT)
            working = np.where(is_missing, math.nan, mean + sigmas * scores / weights)
            found = self.squares.descend(
                (x, working, sigmas / np.sqrt(weights)), points, ITERATIONS, TOLERANCE
            )
            moves = np.nansum(weights * np.square((mean - before) / sigmas), axis=1)
            if not (is_moving := moves > SETTLED**2).any():
                break
            points, before = found.points, mean
        (roots, ok), measured = self.roots(found), np.count_nonzero(sides == 0, axis=1)
        freedom, rss = measured - len(self.columns), one.deviance(gaps, sides)
        if learns_size:
            shared = np.nansum(
                values[:, 1:] * (one.scale_coupling(gaps, sides) / sigmas)[:, None], 2
            )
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
