"""Batch multistart: cheap for most curves, and as thorough as a single fit's where in doubt.

Each curve descends from the candidate that matches it best. One whose residuals are unlike noise,
or whose optimum is weak, tries more candidates. Last, the full search takes the most doubtful
curves, and goes on for as long as it keeps finding better optima.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from curvewise.kernels.arrays import Array
from curvewise.objective.backends import (
    Backend,
    Data,
    Descents,
    is_in_order,
    rows_of,
    some_of,
)
from curvewise.objective.levenberg import ITERATIONS
from curvewise.optimise.multistart.branches import move_to_branch
from curvewise.optimise.multistart.change_points import move_change_points
from curvewise.optimise.multistart.search import multistart
from curvewise.optimise.multistart.symmetries import Symmetries
from curvewise.optimise.multistart.templates import Screen, Templates, draw_candidates

# In standard errors. A descent ends with one more step, which gains a digit or two.
TOLERANCE = 3e-5
# The lag-1 autocorrelation of the residuals, in standard deviations, that calls for a retry.
_DOUBTFUL = 2.0
_DOUBT_BANDS = (math.inf, 6.0, 3.0, -math.inf)
# An optimum is weak if it beats a poor candidate by fewer noise variances than this.
_WEAK = 80.0
# The ranks of the candidates that a doubtful curve tries. Near ranks are often alike.
_RETRIES = (1, 2, 4, 7, 11, 16, 23, 32, 45)
# The values of y that are retried at once. Each try has its own copy of them.
_RETRIED_VALUES = 1 << 14
_ROUGH = 30, 1e-2


class BatchMultistart:
    """Set up on a sample of the curves, with their `starts`; `descend` then takes any of them."""

    def __init__(self, backend: Backend, data: Data, starts: Array, seed: int) -> None:
        self.backend, self.seed, self.retries_all = backend, seed, False
        rng = np.random.default_rng(seed)
        few = np.linspace(0, len(starts) - 1, min(len(starts), 4), dtype=int)
        self.branches: tuple[Array, Array] | None = None
        searched = [self.search_one(some_of(data, [job]), starts[job]).points for job in few[::3]]
        # So many of the first candidates are optima, and so say nothing of a poor fit.
        self.learned = len(searched)
        few = few[:1] if len(data[0]) == 1 else few
        candidates = np.concatenate(
            [*searched, draw_candidates(backend, some_of(data, few), starts[few], rng)]
        )
        candidates = np.nan_to_num(candidates)
        self.screen = self._screen(candidates, data, starts)
        # If retries improve any curve of the sample, every curve gets them.
        quick = self.descend(data, starts)
        self.retries_all = True
        careful = self.descend(data, starts)
        self.retries_all = bool(careful.beats(quick.rss).any())
        # The sample's own optima are the best candidates for the rest.
        Symmetries(backend, data, careful.points).canonicalise()
        optima = careful.points[careful.converged]
        self.learned += len(optima := optima[:: 1 + len(optima) // 28])
        self.screen = self._screen(np.concatenate([optima, candidates]), data, starts)

    def _screen(self, candidates: Array, data: Data, starts: Array) -> Screen:
        given = starts[:, self.backend.columns[self.backend.linear :]]
        if len(data[0]) == 1 and np.array_equal(given, given[[0] * len(given)], equal_nan=True):
            return Templates(self.backend, candidates, data[0][0], data[2])
        return Screen(self.backend, candidates[:128])

    def descend(self, data: Data, starts: Array) -> Descents:
        backend, screen = self.backend, self.screen
        scores = screen.scores(data, starts)
        first = scores.argmax(axis=1)
        projected = backend.project(data, screen.filled(starts, first))
        found = backend.descend(data, projected.points, ITERATIONS, TOLERANCE)
        with np.errstate(all="ignore"):
            drawn = scores[:, min(self.learned, scores.shape[1] // 2) :]
            some = np.sort(drawn[:, :: 1 + drawn.shape[1] // 7])
            poor = some[:, some.shape[1] // 3]
            lead = scores[np.arange(len(first)), first] - poor
            lead = lead * screen.weight(data, found.n)
            is_weak = ~((lead + projected.rss - found.rss) * found.n > _WEAK * found.rss)
        is_weak |= found.n < 5 * len(backend.columns)
        doubtful = np.flatnonzero(self.retries_all | is_weak | (found.doubt > _DOUBTFUL))
        step = max(_RETRIED_VALUES // data[1].shape[1], 1)
        for jobs in (doubtful[i : i + step] for i in range(0, len(doubtful), step)):
            found.improve(
                jobs,
                self._retry(some_of(data, jobs), starts[jobs], scores[jobs], found.rss[jobs]),
            )
        if not all(change.is_only_role for change in backend.model.structure.change_points):
            # A change point that has a derivative too can still be held up by the next row.
            move_change_points(backend, data, found, np.arange(len(starts)), TOLERANCE, far=False)
        if self.branches is not None:
            points = found.points.copy()
            Symmetries(backend, data, points).canonicalise()
            points = move_to_branch(backend, data, points, *self.branches)
            found = backend.descend(data, points, ITERATIONS, TOLERANCE)
        return found

    def _retry(self, data: Data, starts: Array, scores: Array, rss: Array) -> Descents:
        count, tries = len(rss), len(_RETRIES)
        choices = np.argsort(-scores, axis=1).take(_RETRIES, axis=1, mode="wrap")
        owners = np.arange(count).repeat(tries)
        each, points = some_of(data, owners), self.screen.filled(starts[owners], choices.ravel())
        tried = self.backend.descend(each, self.backend.project(each, points).points, *_ROUGH)
        winners = tries * np.arange(count) + tried.rss.reshape(count, tries).argmin(axis=1)
        best = Descents(*(array[winners] for array in tried))
        jobs = np.flatnonzero(best.beats(rss))
        best.rss[:] = math.inf
        final = self.backend.descend(some_of(data, jobs), best.points[jobs], ITERATIONS, TOLERANCE)
        best.improve(jobs, final)
        return best

    def search_one(self, data: Data, start: Array) -> Descents:
        """The full search, as a single fit has it."""
        backend, rows = self.backend, rows_of(data, 0)
        if rows.n:
            held = ~backend.box.free
            box = backend.box._replace(start=start).holding(held, start[held])
            found, equivalent = multistart(backend.model, rows, box, self.seed)
            start = found[0].point
            if self.branches is None and equivalent is not None:
                self.branches = start, equivalent
        return backend.descend(data, start[None], ITERATIONS, TOLERANCE)


def in_order_of_x(backend: Backend, data: Data) -> Data:
    """The curves sorted by x, so that neighbouring residuals can be compared."""
    x, y, sigmas = data
    if not backend.model.structure.has_graph or is_in_order(x):
        return data
    if backend.model.is_complex:  # Its parts follow one another.
        order = np.lexsort([x[:, :, 0], x[:, :, -1]])
    else:  # NumPy sorts several times faster if there is no NaN.
        order = np.fmin(x[:, :, 0], math.inf).argsort()
    x, y = np.take_along_axis(x, order[:, :, None], 1), np.take_along_axis(y, order, 1)
    sigmas = np.take_along_axis(sigmas, order, 1) if sigmas.size else sigmas
    return np.ascontiguousarray(x), np.ascontiguousarray(y), np.ascontiguousarray(sigmas)


def canonicalise(backend: Backend, data: Data, found: Descents, starts: Array | None) -> None:
    """Move to the canonical form, or after full `starts` to the form that is nearest them."""
    symmetries = Symmetries(backend, data, found.points)
    if starts is None:
        symmetries.fold_aliases()
    moved = symmetries.canonicalise() if starts is None else symmetries.follow_start(starts)
    if len(jobs := np.flatnonzero(moved)):
        found.rss[jobs] = math.inf
        again = backend.descend(some_of(data, jobs), found.points[jobs], ITERATIONS, TOLERANCE)
        found.improve(jobs, again)


def audit(doubts: Array, improves: Callable[[int], bool]) -> None:
    """Offer curves to `improves`, most doubtful first, until in each band that stops paying."""
    for band in _bands(doubts):
        patience = 3
        for job in band:
            patience += 40 if improves(int(job)) else -1
            if not patience:
                break


def _bands(doubts: Array) -> Iterator[Any]:
    for high, low in pairwise(_DOUBT_BANDS):
        jobs = np.flatnonzero((low < doubts) & (doubts <= high))
        yield jobs[np.argsort(-doubts[jobs], kind="stable")]
