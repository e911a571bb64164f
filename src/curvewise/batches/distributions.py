"""Many curves under a distribution that is a formula.

These are the stages of `maximise_likelihood`, each on a chunk of curves at once.
"""

from typing import Any

import numpy as np

from curvewise.batches.stack import Stack
from curvewise.batches.together import ROUNDS, Derived, Ends, Together, sigmas_of
from curvewise.kernels.arrays import Array
from curvewise.objective.backends import CompiledBackend, Descents, with_readings
from curvewise.objective.levenberg import ITERATIONS
from curvewise.objective.problem import Problem
from curvewise.optimise.hyperparameters import TOLERANCE


class UnderDistribution(Together):
    noise: Any

    def __init__(self, problem: Problem, *others: Any) -> None:
        super().__init__(problem, *others)
        self.noise = problem.noise.bind(self.rows, problem.rescale)
        self.likelihood = CompiledBackend(self.formula, self.box, self.noise)

    @staticmethod
    def suits(problem: Problem, stack: Stack) -> bool:
        noise = problem.noise
        return noise.starts_from_weights and stack.censored is None and problem.prior.is_flat

    def search(self) -> Any:
        def rough_y(jobs: Any) -> Array:
            data = self.stack.data(jobs)
            return self.noise.rough_y(data[1], sigmas_of(data))

        def rough_sigmas(jobs: Any) -> Array:
            x, y, _ = data = self.stack.data(jobs)
            x = x[0, :, 0] if x.shape[::2] == (1, 1) else x
            return self.noise.rough_sigmas(x, y, sigmas_of(data))

        shape = self.stack.y.shape
        return self.searched(Derived(rough_y, shape), Derived(rough_sigmas, shape)).params

    def settle(self, jobs: Any) -> Ends:
        noise, data, points = self.noise, self.stack.data(jobs), self.starts[jobs]
        x, y, sigma, free = self.inputs(data[0]), data[1], sigmas_of(data), len(self.columns)
        for _ in range(ROUNDS):
            found = self.descend(x, y, sigma, points)
            values = self.values(x, points := found.points)
            before, sigma = sigma, noise.refined_sigma(y, values[:, 0], sigma)
            is_moving = sigma is not before and np.abs(sigma / before - 1)[:, 0] > 1e-4
            if not np.any(is_moving):
                break
        fisher = self.fisher(x, y, sigma, values[:, 0], points)
        roots, ok = self.roots(fisher)
        variance = self.variance(roots, values)
        ok &= found.converged & noise.is_regular(y, values[:, 0], sigma, variance)
        scale = np.sqrt(fisher.rss / (found.n - free)) if noise.is_estimated else 1.0
        roots *= np.reshape(scale * noise.widening(found.n, free), (-1, 1, 1))
        return Ends(jobs, points, roots, found.rss, found.n, ok & np.logical_not(is_moving))

    def descend(self, x: Array, y: Array, sigma: Any, points: Array) -> Descents:
        return self.likelihood.descend(with_readings(x, y, sigma), points, ITERATIONS, TOLERANCE)

    def fisher(self, x: Array, y: Array, sigma: Any, mean: Array, points: Array) -> Descents:
        """The triangles of rows that are weighted by their expected information."""
        sigmas = self.noise.compute(self.noise.fisher, mean, y, sigma)[1]
        return self.linearised((x, y, np.ascontiguousarray(sigmas)), points)
