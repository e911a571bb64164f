"""Many curves with outliers: least trimmed squares, and then Student's t, on a chunk at once.

Curves that have equally many points go together, so that none has gaps.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np

from curvewise.batches.distributions import UnderDistribution
from curvewise.batches.stack import Stack
from curvewise.batches.together import Derived, Ends, sigmas_of
from curvewise.data.rows import EMPTY
from curvewise.data.weighting import has_many_ties, reweighted
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.likelihoods.trimmed_squares import Subsets, trimmed_fits
from curvewise.objective.backends import Data, is_present, some_of
from curvewise.objective.levenberg import ITERATIONS
from curvewise.objective.problem import Problem
from curvewise.optimise.hyperparameters import TOLERANCE

# Longer curves spend little of their time in Python, and a single fit samples them.
_MOST_ROWS = 1 << 15


class WithOutliers(UnderDistribution):
    def __init__(self, problem: Problem, *others: Any) -> None:
        # Each curve's own scale goes into its sigmas.
        noise = problem.noise.having(scale=1.0) if problem.estimates_noise else problem.noise
        super().__init__(replace(problem, noise=noise), *others)

    @staticmethod
    def suits(problem: Problem, stack: Stack) -> bool:
        is_plain = problem.prior.is_flat and not problem.rows.response_names
        return problem.noise.starts_from_trimming and is_plain and stack.n <= _MOST_ROWS

    def search(self) -> Any:
        """For each start of least trimmed squares, the optima of its rows."""
        stack, model, ones = self.stack, self.problem.model, np.ones((1, self.stack.n))
        count = len(list(_Curves(self, (stack.x[:1], ones, ones)).sampled_for(model).starts(model)))
        if model.is_linear:
            zeros = self.box.starting(np.zeros(model.size)).start
            origins = np.where(self.box.free, zeros, self.box.start)
            return np.broadcast_to(origins, (count, stack.count, model.size))
        lines = (Derived(partial(self._trimmed, k), stack.y.shape) for k in range(count))
        return np.array([self.searched(y, stack.sigma).params for y in lines])

    def chunks(self) -> Iterator[Any]:
        counts = [is_present(self.stack.data(jobs)).sum(axis=1) for jobs in super().chunks()]
        for jobs in self._alike(np.concatenate(counts)):
            yield from self.cut(jobs)

    def settle(self, jobs: Any) -> Ends:
        noise, free = self.noise, len(self.columns)
        curves = _Curves(self, _in_order(self.stack.data(jobs))[0], self.starts[:, jobs])
        split, first = trimmed_fits(curves, self.problem.model, noise.is_estimated)
        x, freedom = some_of(curves.inputs, split)[0], first["n"] - free
        y, errors = curves.y[split], curves.errors[split]
        scale = np.sqrt(first["rss"] / freedom) if noise.is_estimated else np.ones(len(split))
        sigmas = errors * scale[:, None]
        found = self.descend(x, y, sigmas, first["point"])
        mean = self.mean(x, found.points)
        roots, ok = self.roots(self.fisher(x, y, sigmas, mean, found.points))
        roots *= noise.error_factors(mean, y, sigmas, free, freedom)[:, None, None]
        # Readings that are rounded, or exact, put a floor under the scale.
        ok &= ~has_many_ties(y) & (np.median(abs(y) / sigmas, axis=1) < 1e-4 / EPSILON)
        ok &= found.converged & ~curves.has_failed[split]
        rss = np.square((y - mean) / errors).sum(axis=1)
        return Ends(jobs[split], found.points, roots, rss, found.n, ok)

    def _alike(self, counts: Any) -> Iterator[Any]:
        """The curves with each count of points that leaves some to spare."""
        enough = np.unique(counts[counts > len(self.columns) + 2])
        return (np.flatnonzero(counts == count) for count in enough)

    def _trimmed(self, number: int, jobs: Any) -> Array:
        """y, with NaN at the rows that the start of this number leaves out."""
        data, model = self.stack.data(jobs), self.problem.model
        y = np.full(data[1].shape, math.nan)
        for own in self._alike(is_present(data).sum(axis=1)):
            whole, places = _in_order(some_of(data, own))
            sample = _Curves(self, whole).sampled_for(model)
            *_, kept = islice(sample.starts(model), number + 1)
            y[own[:, None], places[:, sample.places]] = np.where(kept, sample.y, math.nan)
        return y


class _Curves(Subsets):
    """Whole curves in order of x. `searched` has their optima for each start."""

    def __init__(self, route: WithOutliers, data: Data, searched: Any = None) -> None:
        self.route, self.data, self.searched = route, data, searched
        # A single fit makes something of a subset that leaves parameters undetermined.
        self.has_failed = np.zeros(len(data[1]), bool)
        x, self.y, self.errors = data
        self.inputs, self.places = (route.inputs(x), *data[1:]), np.arange(x.shape[1])
        # These rows hold only their own places, which is all that a sample needs.
        self.rows = reweighted(route.rows, EMPTY, x=self.places, y=self.places)
        shape = route.formula.size, len(route.columns)
        fields = [("point", float, shape[:1]), ("root", float, shape), ("rss", float), ("n", float)]
        self.kind = np.dtype(fields)

    def sample(self, count: int) -> Self:
        places: Any = self.rows.sample(count).y
        x, y, errors = (array.take(places, 1) for array in self.data)
        sample = type(self)(self.route, (x, y, errors), self.searched)
        sample.places, sample.has_failed = places, self.has_failed
        return sample

    def fit(self, jobs: Any, kept: Array, near: Any) -> Any:
        route, (x, y, errors) = self.route, some_of(self.inputs, jobs)
        points = self.searched[near, jobs] if isinstance(near, int) else near["point"]
        data = x, np.where(kept, y, math.nan), errors
        found = route.squares.from_starts(data, points, TOLERANCE, ITERATIONS)
        fits, (roots, ok) = np.empty(len(jobs), self.kind), route.roots(found)
        fits["point"], fits["root"], fits["rss"] = found.points, roots, found.rss
        fits["n"] = np.where(found.converged & ok, found.n, math.nan)
        return fits

    def look(self, jobs: Any, fits: Any) -> tuple[Array, Array, Array]:
        blocks = self.tangents(jobs, fits)
        leverages = np.einsum("mji,mji->mi", blocks[:, :-1], blocks[:, :-1])
        is_usable = np.isfinite(fits["n"] + leverages.sum(axis=1))
        self.has_failed[jobs] |= ~is_usable
        return blocks[:, -1], leverages, np.where(is_usable, blocks.shape[1] - 1, math.nan)

    def tangents(self, jobs: Any, fits: Any) -> Array:
        x, y, errors = some_of(self.inputs, jobs)
        values = self.route.values(x, fits["point"])
        blocks = np.empty(values.shape)
        np.matmul(fits["root"][:, self.route.columns].mT, values[:, 1:], blocks[:, :-1])
        np.subtract(y, values[:, 0], blocks[:, -1])
        blocks /= errors[:, None]
        return blocks


def _in_order(data: Data) -> tuple[Data, Any]:
    """Curves of equally many points, each sorted as by `in_order_of_x`, and the points' places."""
    (x, y, _), present = data, is_present(data)
    sigmas = np.broadcast_to(sigmas_of(data), y.shape)
    if present.all() and (np.diff(x[..., 0]) > 0).all():
        return (x, y, sigmas.copy()), np.broadcast_to(np.arange(y.shape[1]), y.shape)
    keys = np.broadcast_arrays(sigmas, y, *x.transpose(2, 0, 1)[::-1], ~present)
    places = np.lexsort(keys)[:, : np.count_nonzero(present[0])]
    x = np.take_along_axis(x, places[: 1 if len(x) == 1 and present.all() else None, :, None], 1)
    return (x, np.take_along_axis(y, places, 1), np.take_along_axis(sigmas, places, 1)), places
