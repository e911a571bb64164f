"""Starts for many curves at once: a bank of candidates, ranked for each curve by matched filter.

If Q is an orthonormal basis of a candidate's linear columns, its residual sum on a curve y is
|y|^2 - |Q'y|^2. Curves that share x share Q, so a score costs a few dot products. See Turin (1960),
"An introduction to matched filters", IRE Trans. Inf. Theory 6, 311.
"""

import math
from typing import Any

import numpy as np

from curvewise.data.complex import with_parts
from curvewise.kernels.arrays import Array
from curvewise.kernels.matching import GROUP, match
from curvewise.kernels.simd import WIDTH
from curvewise.objective.backends import Backend, Data, rows_of, some_of
from curvewise.optimise.multistart.initial_guesses import initial_guesses
from curvewise.optimise.multistart.proposals import UniformProposals

_MOST_ROWS = 512


def draw_candidates(backend: Backend, data: Data, starts: Array, rng: np.random.Generator) -> Array:
    """Candidates for any curve on these rows: more, the more ways there are to differ."""
    size = int(np.isnan(starts[0, backend.columns[backend.linear :]]).sum())
    count = min(40 * 2**size * (1 + 2 * bool(backend.model.structure.waves)), 2000)
    candidates = []
    for job, start in enumerate(starts):
        rows = rows_of(data, job)
        if rows.n:
            rows = with_parts(rows) if backend.model.is_complex else rows
            proposals = UniformProposals(rows, np.zeros(rows.n), rng)
            candidates.append(
                initial_guesses(backend, proposals, np.tile(start, (count // len(starts), 1)))
            )
    return np.concatenate([np.empty((0, starts.shape[1])), *candidates])


class Screen:
    """Scores candidates for each curve by solving for its linear parameters."""

    def __init__(self, backend: Backend, candidates: Array) -> None:
        self.backend, self.candidates = backend, candidates

    def scores(self, data: Data, starts: Array) -> Array:
        """`(curves, candidates)`: a constant for each curve, less the residual sum."""
        if (width := data[1].shape[1]) > _MOST_ROWS:  # A ranking needs only some of the rows.
            is_missing = np.isnan(data[1])
            counts = np.maximum(width - is_missing.sum(axis=1, keepdims=True), _MOST_ROWS)
            ranks = np.arange(_MOST_ROWS) * counts // _MOST_ROWS
            picks = np.take_along_axis(is_missing.argsort(axis=1, kind="stable"), ranks, 1)
            lines = np.arange(len(picks))[:, None]
            x, y, sigmas = (part[lines % len(part), picks] if part.size else part for part in data)
            return Screen.scores(self, (x, y, sigmas), starts) * (counts / _MOST_ROWS)
        # Python takes the shorter of the two loops, and the kernel the longer.
        choices, project = np.arange(len(self.candidates)), self.backend.project
        if len(starts) < len(choices):
            curves = ((some_of(data, [job]), start) for job, start in enumerate(starts))
            return -np.array(
                [project(own, self.filled(start, choices)).rss for own, start in curves]
            )
        return -np.column_stack([project(data, self.filled(starts, k)).rss for k in choices])

    def weight(self, data: Data, n: Array) -> Array | float:
        """The factor that puts each curve's scores in the units of its residual sum."""
        return 1.0

    def filled(self, starts: Array, choices: Any) -> Array:
        """The starts, with what they lack from one candidate each."""
        return np.where(np.isnan(starts), self.candidates.take(choices, 0), starts)


class Templates(Screen):
    """The same for curves that share x, where a score is a few products with ready-made curves.

    Sigmas that differ between curves are ignored, and missing values filled in: a ranking need
    not be exact.
    """

    def __init__(self, backend: Backend, candidates: Array, x: Array, sigmas: Array) -> None:
        usable = np.flatnonzero(~np.isnan(x).any(axis=1))
        self.rows = usable[np.linspace(0, len(usable) - 1, min(len(usable), _MOST_ROWS), dtype=int)]
        self.weights = np.ones(len(self.rows))
        if sigmas.size and len(sigmas) == 1:
            self.weights = np.nan_to_num(1 / sigmas[0, self.rows])
        candidates = candidates.copy()
        candidates[:, backend.columns[: backend.linear]] = 0
        with np.errstate(all="ignore"):
            block = backend.values(x[self.rows], candidates, backend.linear + 1) * self.weights
            finite = np.flatnonzero(np.square(block).sum(axis=(1, 2)) < math.inf)
        finite = np.resize(finite if len(finite) else [0], -(-max(len(finite), 1) // GROUP) * GROUP)
        super().__init__(backend, backend.box.starting(candidates[finite]).start)
        self._orthogonalise(np.nan_to_num(block[finite], posinf=0, neginf=0))

    def _orthogonalise(self, block: Array) -> None:
        rest, columns = block[:, 0], block[:, 1:]
        # Columns that all candidates share, such as a constant, add the same to every score.
        is_common = (columns == columns[0]).all(axis=(0, 2))
        columns = np.concatenate([columns[:, is_common], columns[:, ~is_common]], axis=1)
        columns = columns / np.maximum(np.abs(columns).max(axis=2, keepdims=True), 1e-300)
        basis, factor = np.linalg.qr(columns.transpose(0, 2, 1))
        basis *= np.abs(factor.diagonal(axis1=1, axis2=2))[:, None, :] > 1e-9
        directions, self.offsets = basis[:, :, is_common.sum() :], np.zeros(len(block))
        self.squared = directions.shape[2]
        if rest.any():
            with np.errstate(all="ignore"):
                rest = rest - np.einsum("kij,kj->ki", basis, np.einsum("kij,ki->kj", basis, rest))
                self.offsets = -np.square(rest).sum(axis=1)
            directions = np.concatenate([directions, 2 * rest[:, :, None]], axis=2)
        count, rows, each = directions.shape
        groups = directions.reshape(count // GROUP, GROUP, rows, each).transpose(0, 3, 2, 1)
        # Loads that straddle two cache lines would take twice as long.
        room = np.empty(groups.size + WIDTH)
        room = room[-room.ctypes.data // 8 % WIDTH :][: groups.size]
        room[:] = groups.ravel()
        self.directions = room.reshape(len(groups), each, rows * GROUP)

    def weight(self, data: Data, n: Array) -> Array | float:
        return n / np.nansum(np.square(data[2]), axis=1) if len(data[2]) > 1 else 1.0

    def scores(self, data: Data, starts: Array) -> Array:
        y = data[1] if len(self.rows) == data[1].shape[1] else data[1].take(self.rows, 1)
        if (missing := np.isnan(y)).any():
            earlier = np.maximum.accumulate(np.where(missing, 0, np.arange(y.shape[1])), axis=1)
            earlier = np.maximum(earlier, missing.argmin(axis=1)[:, None])
            y = np.nan_to_num(np.take_along_axis(y, earlier, 1))
        y = y if (self.weights == 1).all() else y * self.weights
        scores = np.empty((len(y), len(self.candidates)))
        match(self.directions, self.offsets, self.squared, y, scores)
        return scores
