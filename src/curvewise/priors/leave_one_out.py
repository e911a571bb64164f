"""The ridge penalty with the least leave-one-out error, which one spectrum gives for them all."""

import copy
import math
from functools import partial
from operator import add
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model, weighted_block
from curvewise.priors.quadratic import Spectrum, Term
from curvewise.regression.evidence import maximise

# Singular values below this share of the largest are rounding error.
_RESOLVED = 1e-12
# An odd multiple of 8 spreads the lines of a block over the cache.
_BLOCK_ROWS = 1032


class RidgeFamily:
    """The ridge fits at every strength, as one least-squares fit less a share of each direction.

    The `directions` are coefficients whose curves are orthonormal over the weighted rows.
    """

    # For a stack of curves: the orthonormal curves, and the lines of weighted y.
    _stack: tuple[Array, Array] | None = None

    def __init__(self, model: Model, triangle: Triangle, term: Term) -> None:
        self.spectrum = spectrum = Spectrum(triangle, term)
        resolved = spectrum.singular > _RESOLVED * spectrum.singular[0]
        singular, spared = spectrum.singular[resolved], spectrum.spared
        constant = np.eye(spared, model.size)
        top = _along_spared(triangle, term, spared)
        matrix = np.vstack([top, term.rows])[:, :-1]
        matrix[:spared] += constant * (matrix.diagonal()[:spared, None] == 0)  # An empty group.
        shapes = np.pad(spectrum.right[resolved] / singular[:, None], ((0, 0), (spared, 0)))
        self.model, self.directions = model, np.linalg.solve(matrix, np.r_[constant, shapes].T)
        self.squares = np.r_[np.full(spared, np.inf), singular**2]
        self.along = np.r_[top[:, -1], spectrum.along[resolved]]

    def of_curves(self, curves: Array, y: Array, along: Array, rest: Array) -> "RidgeFamily":
        """For other lines of weighted y: their parts `along` the `curves`, and the rss left."""
        family, spectrum = copy.copy(self), copy.copy(self.spectrum)
        spectrum.along, spectrum.rest = along[:, spectrum.spared :].copy(), rest
        family.spectrum, family.along, family._stack = spectrum, along, (curves, y)
        return family

    def best(self, rows: Source) -> Any:
        """The strength with the least error."""
        lows, high = self._limits()
        logs = maximise(lambda logs: -self.errors(rows, logs), lows.min(), high)
        return np.exp(np.maximum(logs, lows))

    def coefficients(self, log_strengths: Array) -> Array:
        """One column for each strength."""
        return self.directions @ (self.along / (1 + self._ratios(log_strengths))).T

    def errors(self, rows: Source, log_strengths: Array) -> Array:
        """The mean squared leave-one-out residual, over sigma, at each strength."""
        ratios = self._ratios(log_strengths)
        shrinks = ratios / (1 + ratios)
        if self._stack is not None:
            return self._errors(shrinks, *self._stack) / rows.n
        return rows.fold(partial(self._errors_of_part, shrinks), add, _BLOCK_ROWS) / rows.n

    def _ratios(self, log_strengths: Array) -> Array:
        return np.exp(log_strengths)[..., None] / self.squares

    def _errors_of_part(self, shrinks: Array, rows: Rows) -> Array:
        block = weighted_block(self.model, rows)
        return self._errors(shrinks, self.directions.T @ block[:-1], block[-1])

    def _errors(self, shrinks: Array, curves: Array, y: Array) -> Array:
        residuals, squares = y - self.along @ curves, curves * curves
        room = 1 - squares.sum(axis=0)
        rooms = shrinks @ squares
        # Where least squares passes through a row, both would be rounding error alone.
        if (is_fitted := np.abs(room) < 1e-9).any():
            residuals[..., is_fitted] = room[is_fitted] = 0
            # No penalty can predict the only row of a group, so it has no say.
            room[is_fitted & (squares[self.squares < np.inf].sum(axis=0) < 1e-18)] = np.inf
        rooms += room
        pulls = shrinks * self.along[..., None, :]
        # One large product is far faster than one for each curve.
        left_out = (pulls.reshape(-1, len(curves)) @ curves).reshape(*pulls.shape[:-1], -1)
        left_out += residuals[..., None, :]
        left_out /= rooms
        return np.vecdot(left_out, left_out)

    def _limits(self) -> tuple[Any, float]:
        """Log strengths beyond which the change in the fit is far below the noise."""
        spectrum, squares = self.spectrum, self.squares[self.spectrum.spared :]
        signal = np.vecdot(spectrum.along, spectrum.along)
        if not (len(squares) and signal.any()):
            return 0 * signal, 0.0
        has_freedom = spectrum.n > len(spectrum.right.T) + 1
        noise = spectrum.rest / (spectrum.n * signal) if has_freedom else 1e-3
        top = math.log(squares[0])
        depth = top - math.log(squares[-1]) - np.log(np.minimum(np.maximum(noise, 1e-16), 1)) + 4
        return top - np.ceil(np.minimum(depth, 50)), top + 12


def _along_spared(triangle: Triangle, term: Term, spared: int) -> Array:
    """The first lines of the triangle, once it is turned so that they span the spared curves."""
    if not term.rows[:, :spared].any():
        return triangle.matrix[:spared]
    others = -np.linalg.solve(term.rows[:, spared:-1], term.rows[:, :spared])
    curves = triangle.factor @ np.vstack([np.eye(spared), others])
    return np.linalg.qr(curves)[0].T @ triangle.matrix[:-1]
