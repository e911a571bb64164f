"""Fits one formula or function to many curves, a chunk at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels.arrays import Array
from curvewise.kernels.formula_fits import ONLY_LINEARISE
from curvewise.kernels.threads import map_ranges
from curvewise.models.base import Model
from curvewise.objective.backends import NO_SIGMAS, Data, Descents, rows_of, some_of
from curvewise.optimise.laplace import LaplaceErrors, is_offset
from curvewise.optimise.multistart import batch as batch_search
from curvewise.optimise.multistart.change_points import move_change_points
from curvewise.optimise.multistart.search import backend_to_search
from curvewise.regression.constraints import Box

# The values of y in a chunk: enough to hide the cost of Python, and quick to interrupt.
_CHUNK_VALUES = 1 << 17
_SAMPLE_CURVES, _SAMPLE_VALUES = 100, 1 << 15


class Curves(NamedTuple):
    """One line for each curve. `stderr` is for a noise of 1, or of the sigmas as given."""

    params: Array
    stderr: Array
    rss: Array
    n: NDArray[Any]
    ok: NDArray[Any]
    rank: NDArray[Any]
    doubt: Array


def fit_curves(
    model: Model,
    x: Array,
    y: Array,
    sigma: Array | None,
    box: Box,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> Curves:
    """y is `(m, n)`, x is `(m, n, k)` and sigma is like y; those two may have one line for all.

    NaN marks a missing point. `box.start` has one line, or one for each curve. `progress` gets
    the number of curves in each finished chunk.
    """
    count, size = len(y), model.size
    results = Curves(
        np.empty((count, size)),
        np.empty((count, size)),
        np.empty(count),
        np.empty(count, np.int64),
        np.empty(count, bool),
        np.empty(count, np.int64),
        np.empty(count),
    )
    if not count:
        return results
    batch = _Batch(model, (x, y, NO_SIGMAS if sigma is None else sigma), box, seed, results)
    step = max(min(_CHUNK_VALUES // y.shape[1] // (1 + size // 8), 4096), 1)
    if batch.multistart is None:  # Such chunks are quick, and have no scores to keep in the cache.
        step *= min(max(count // (24 * step), 1), 4)
    if not model.needs_all_x:
        chunks = map_ranges(batch.fit_chunk, count, step // (4 if batch.is_slow else 1) or 1)
    else:
        # A user's function holds the GIL, and need not be safe in threads.
        chunks = (batch.fit_chunk(i, min(i + 16, count)) for i in range(0, count, 16))
    for finished in chunks:
        if progress is not None:
            progress(finished)
    if batch.multistart is not None:
        batch_search.audit(results.doubt.copy(), batch.search_again)
    return results


class _Batch:
    def __init__(self, model: Model, data: Data, box: Box, seed: int, results: Curves) -> None:
        self.data, self.results, count = data, results, len(results.rss)
        self.starts = np.broadcast_to(box.start, (count, model.size))
        box = box._replace(start=self.starts[0])
        # With an x of its own, a long curve is dear to search, and shows plainly if that failed.
        affordable = max(_SAMPLE_VALUES // data[1].shape[1], 8) if len(data[0]) > 1 else math.inf
        sampled = int(min(affordable, _SAMPLE_CURVES))
        jobs = np.unique(np.linspace(0, count - 1, sampled, dtype=int))
        sample = self._chunk(jobs)
        fullest = rows_of(sample, int(np.isnan(sample[1]).sum(axis=1).argmin()))
        self.backend = backend = backend_to_search(model, fullest, box, np.random.default_rng(seed))
        self.multistart = None
        if np.isnan(box.start[backend.columns[backend.linear :]]).any():
            sample = batch_search.in_order_of_x(backend, sample)
            self.multistart = batch_search.BatchMultistart(backend, sample, self.starts[jobs], seed)

    @property
    def is_slow(self) -> bool:
        return self.multistart is not None and (
            self.multistart.retries_all or len(self.data[0]) > 1
        )

    def _chunk(self, jobs: slice | NDArray[np.intp]) -> Data:
        x, y, sigmas = (np.ascontiguousarray(part, float) for part in some_of(self.data, jobs))
        return x, y, sigmas

    def fit_chunk(self, first: int, stop: int) -> int:
        jobs, backend = slice(first, stop), self.backend
        data, starts = self._chunk(jobs), self.starts[jobs]
        if self.multistart is None:
            if np.isnan(backend.box.start).any():
                zeros = backend.box.starting(np.zeros(starts.shape[1])).start
                starts = backend.project(data, np.where(np.isnan(starts), zeros, starts)).points
            found = backend.from_starts(data, starts, batch_search.TOLERANCE)
            self._settle_jumps(data, found)
            batch_search.canonicalise(backend, data, found, starts)
        else:
            data = batch_search.in_order_of_x(backend, data)
            found = self.multistart.descend(data, starts)
            self._settle_jumps(data, found)
            batch_search.canonicalise(backend, data, found, None)
        self._record(jobs, data, found)
        return stop - first

    def _settle_jumps(self, data: Data, found: Descents) -> None:
        """Where a parameter has no slope of its own, it may be because it only places a jump."""
        backend = self.backend
        if backend.model.structure.change_points:
            jobs = np.flatnonzero(
                LaplaceErrors(found, backend.columns, backend.linear).is_dependent
            )
            move_change_points(
                backend, data, found, jobs, batch_search.TOLERANCE, far=self.multistart is not None
            )

    def search_again(self, job: int) -> bool:
        """Give one curve the full search, and say whether that found a better optimum."""
        assert self.multistart is not None
        jobs = slice(job, job + 1)
        data = self._chunk(jobs)
        found = self.multistart.search_one(data, self.starts[job])
        before = np.where(self.results.ok[jobs], self.results.rss[jobs], math.inf)
        if not found.beats(before)[0]:
            return False
        self._record(jobs, data, found)
        return bool(self.results.ok[job])

    def _record(self, jobs: slice, data: Data, found: Descents) -> None:
        backend, results = self.backend, Curves(*(array[jobs] for array in self.results))
        errors, ok = LaplaceErrors(found, backend.columns, backend.linear), found.converged
        results.rank[:], results.doubt[:] = len(backend.columns), found.doubt
        if errors.needs_care:

            def triangles_at(some: NDArray[np.intp], points: Array) -> Array:
                return backend.descend(some_of(data, some), points, ONLY_LINEARISE, 1.0).triangles

            spreads, ran_away = errors.settle(backend.model, triangles_at)
            ok = ok | ran_away
            for job in np.flatnonzero(errors.is_out_of_range).tolist():
                x = rows_of(data, job).x
                ok[job] &= not is_offset(x.min(), x.max())
            results.rank[list(spreads)] = [spread.root.shape[1] for spread in spreads.values()]
        results.params[:], results.stderr[:] = found.points, errors.stderr
        results.rss[:], results.n[:], results.ok[:] = found.rss, found.n, ok
        if not ok.all():
            results.params[~ok] = results.stderr[~ok] = results.rss[~ok] = math.nan
