"""The terms of an additive model: a smooth curve in a column of numbers, or a factor's levels.

A smooth is a cubic spline whose second derivative is random. Its functions are a line and then
ever rougher bends, which are orthonormal over the rows and independent under that prior (Demmler
and Reinsch 1975, "Oscillation matrices with spline smoothing", Numer. Math. 24, 375).
"""

from typing import NamedTuple

import numpy as np

from curvewise.kernels import hermite
from curvewise.kernels.arrays import Array

# How many quantiles of a column stand for its rows.
_QUANTILES, _BINS = 400, 1 << 13


class Effect(NamedTuple):
    """The functions of one column, each of mean 0 and variance 1 over the rows.

    A column of `entries` holds one function's value and slope at each knot. `roughness` is the log
    of each bend's prior precision over that of the first. The functions before the bends are the
    line, or the contrasts between a factor's `levels`, whose knots are 0, 1, 2, ...
    """

    name: str
    knots: Array
    entries: Array
    roughness: Array
    levels: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.entries.shape[1]

    @property
    def plain(self) -> int:
        """How many functions come before the bends."""
        return self.size - len(self.roughness)

    @property
    def names(self) -> list[str]:
        if self.levels:
            return [f"{self.name}[{level}]" for level in self.levels[1:]]
        return [self.name, *(f"{self.name}[{j}]" for j in range(1, self.size))][: self.size]

    @property
    def conversion(self) -> Array:
        """From the plain coefficients to the slope, or to each level's lead over the first."""
        if self.levels:
            return np.triu(self.entries[2::2] - self.entries[0])[: self.size]
        return self.entries[1 : 1 + self.plain, : self.plain]

    def at(self, x: Array) -> Array:
        """Its functions at values of its column, a line for each."""
        return self.entries.T @ _weights(x, self.knots)


def factor(name: str, codes: Array, levels: tuple[str, ...]) -> Effect:
    """Contrasts under which independent coefficients make the levels exchangeable."""
    count = len(levels)
    entries = np.zeros((2 * max(count, 2), count - 1))
    entries[2 : 2 * count : 2] = np.linalg.cholesky(np.eye(count - 1) + 1)[::-1, ::-1] * count**0.5
    counts = np.bincount(codes.astype(np.intp), minlength=count)
    entries[::2] -= counts @ entries[: 2 * count : 2] / len(codes)
    return Effect(name, np.arange(max(count, 2), dtype=float), entries, np.empty(0), levels)


def smooth(name: str, x: Array, most: int) -> Effect:
    """A spline of at most so many knots. With two it is a line, and a constant x gives nothing."""
    distinct, counts = _tally(x)
    if len(distinct) == 1:
        return Effect(name, np.arange(2.0), np.empty((4, 0)), np.empty(0))
    knots = _knots(distinct, most)
    if len(distinct) > _QUANTILES:
        # Quantiles stand for the rows. A knot far out may be none of them, and counts as one row.
        ranks = (np.arange(_QUANTILES) + 0.5) * len(x) / _QUANTILES
        distinct = np.append(distinct[np.searchsorted(counts.cumsum(), ranks)], knots)
        counts = np.append(np.full(_QUANTILES, len(x) / _QUANTILES), np.ones(len(knots)))
    weights, shares = _weights(distinct, knots), counts / counts.sum()
    entries = _integrated(knots)
    entries[::2] -= weights @ shares @ entries
    values = (weights * np.sqrt(shares)).T @ entries
    spread = np.linalg.norm(values[:, 0])
    line, along = entries[:, :1] / spread, values[:, 0] @ values[:, 1:] / spread
    bends = values[:, 1:] - np.outer(values[:, 0] / spread, along)
    variances, vectors = np.linalg.eigh(bends.T @ bends)
    kept = np.flatnonzero(variances > 1e-13 * variances[-1:])[::-1][: len(knots) - 2]
    bends = (entries[:, 1:] - line * along) @ (vectors[:, kept] / np.sqrt(variances[kept]))
    bends *= np.copysign(1, bends[-1])
    return Effect(name, knots, np.hstack([line, bends]), np.log(variances[-1:] / variances[kept]))


def _tally(x: Array) -> tuple[Array, Array]:
    """The distinct values and their counts. Of many rows, the greatest in each fine bin."""
    if len(x) > 4 * _BINS and (low := x.min()) < (high := x.max()):
        counts, tops = np.zeros(_BINS + 2), np.full(_BINS + 2, -np.inf)
        hermite.tally(counts, tops, x[:, None], low, _BINS / (high - low))
        # Where a far value crowds the others into a few bins, only a sort tells them apart.
        if counts.max() < 0.01 * len(x):
            return tops[counts > 0], counts[counts > 0]
    distinct, repeats = np.unique(x, return_counts=True)
    return distinct, repeats.astype(float)


def _knots(distinct: Array, most: int) -> Array:
    """Some of the distinct values, spaced halfway between evenly and by rank."""
    low, high, count = distinct[0], distinct[-1], len(distinct)
    knots = distinct
    if count > most:
        some = distinct[np.linspace(0, count - 1, min(count, 4096)).astype(np.intp)]
        places = np.linspace(0, 1, len(some)) + (some - low) / (high - low)
        knots = np.unique(some[np.searchsorted(places, np.linspace(0, 2, most))])
    # Values that differ only by rounding are one knot.
    return knots[np.append(True, np.diff(knots) > 1e-7 * (distinct[-1 - count // 4] - low))]


def _integrated(knots: Array) -> Array:
    """The entries of a line, and of a second derivative at each knot, integrated twice."""
    span, count = knots[-1] - knots[0], len(knots)
    widths = np.diff(knots)[:, None] / span
    # Where rows are sparse, the knots are far apart and the curve bends less.
    bends = np.diag(1 / (np.append(widths, widths[-1]) + np.append(widths[0], widths)))
    entries = np.zeros((2 * count, count + 1))
    entries[::2, 0], entries[1::2, 0] = (knots - knots[0]) / span, 1
    entries[3::2, 1:] = np.cumsum(widths * (bends[:-1] + bends[1:]) / 2, axis=0)
    rises = widths * (entries[1:-2:2, 1:] + widths * (2 * bends[:-1] + bends[1:]) / 6)
    entries[2::2, 1:] = np.cumsum(rises, axis=0)
    entries[1::2] /= span
    return entries


def _weights(x: Array, knots: Array) -> Array:
    block = np.zeros((2 * len(knots), len(x)))
    hermite.fill(block, np.ascontiguousarray(x), knots)
    return block
