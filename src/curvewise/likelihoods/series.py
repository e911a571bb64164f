"""Rows seen as a series along x, in which rows at one x count as one."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.data.weighting import argsort, first_column
from curvewise.kernels.arrays import Array

# Values of x nearer than this share of the mean gap differ only by rounding.
_TIED = 1e-6


class Series(NamedTuple):
    """`gaps` lie before each distinct x, and are infinite where a group or response begins.

    `places` gives each row's position among those, and is None if it is the row's own.
    """

    gaps: Array
    places: NDArray[np.intp] | None

    @classmethod
    def of(cls, rows: Rows) -> "Series":
        x, groups = first_column(rows.x), rows.curves
        least = _TIED * (rows.x_range[1] - rows.x_range[0]) / rows.n
        gaps = np.empty(rows.n)
        gaps[0] = math.inf
        np.subtract(x[1:], x[:-1], out=gaps[1:])
        if groups is None and (smallest := gaps.min()) >= 0:
            if smallest > least:
                return cls(gaps, None)
            order: Any = slice(None)
        else:
            order = argsort(x)
            order = order if groups is None else order[argsort(groups[order])]
            gaps[1:] = np.diff(x[order])
        if groups is not None:
            gaps[1:][np.diff(groups[order]) != 0] = math.inf
        places, is_new = np.empty(rows.n, np.intp), gaps > least
        places[order] = is_new.cumsum() - 1
        return cls(gaps[is_new], places)

    @property
    def counts(self) -> NDArray[np.intp]:
        """How many rows lie at each distinct x."""
        return np.ones(len(self.gaps), np.intp) if self.places is None else np.bincount(self.places)

    def merge(self, block: Array) -> Array:
        """Each line's mean at each distinct x, in order."""
        if self.places is None:
            return block
        return np.array([np.bincount(self.places, line) for line in block]) / self.counts

    def expand(self, merged: Array) -> Array:
        """A value for each row, from one for each distinct x."""
        return merged if self.places is None else merged.take(self.places, axis=-1)

    def scatter_of(self, residuals: Array) -> tuple[float, float]:
        """Their root mean square about the means at each x, and the log density of that part."""
        extra = len(residuals) - len(self.gaps)
        if self.places is None or not extra:
            return 0.0, 0.0
        gaps = residuals - self.expand(self.merge(residuals[None]))[0]
        squares = float(gaps @ gaps)
        log_density = -0.5 * np.log(np.bincount(self.places)).sum()
        # Rows that only repeat one another say nothing more.
        if squares > 1e-20 * (residuals @ residuals):
            log_density -= 0.5 * extra * math.log(2 * math.pi * math.e * squares / extra)
        return math.sqrt(squares / len(residuals)), float(log_density)
