"""Least squares for a model that lacks something, with errors that allow for what it lacks.

    y = f(x; θ) + δ(x) + noise

The discrepancy δ is a smooth Gaussian process (Matérn 3/2), whose length and size are integrated
out. The values stay those of least squares, and their errors are widened to their posterior
distance from θ.

Kennedy and O'Hagan (2001), Bayesian calibration of computer models, J. R. Statist. Soc. B 63, 425.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import (
    edges_of_ties,
    first_column,
    reweighted,
    sample_in_order,
    typical_sigma,
    with_y,
)
from curvewise.kernels import matern
from curvewise.kernels.arrays import Array
from curvewise.kernels.autoregressive import FORGOTTEN
from curvewise.kernels.simd import WIDTH
from curvewise.likelihoods.base import Fitted, Fitter, Likelihood, Mean, Start, WorkingFit
from curvewise.likelihoods.series import Series
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model, weighted_block
from curvewise.present.numbers import plain_number

# The discrepancy's variance over the noise's, and how many lengths are tried with each.
_RATIOS, _LENGTHS = np.array([0.1, 0.4, 1.5, 6, 30, 300, 1e4, 1e6, 1e9]), 7
_PIECES = 6
# Errors widened w times are those of n / w² rows. Profiles use a sample this many times as large.
_SAMPLED, _LEAST_SAMPLE = 100, 2048


@dataclass(frozen=True)
class Misfit(Likelihood):
    """Least squares, with errors multiplied by `widening`. Another fit keeps that as it is."""

    widening: float = 1.0

    name = "misfit"
    is_known = True
    # A forecast treats all of the noise as one series, with no scatter of replicates about it.
    scatter = 0.0

    @property
    def memory(self) -> float:
        """A misfit lasts for a distance that is not known, so a forecast tries them all."""
        return math.inf

    @property
    def error_factor(self) -> float:
        return self.widening

    def bind(self, rows: Rows, rescale: bool) -> Self:
        return type(self)(rescale or not rows.has_sigma, widening=self.widening)

    def initialise(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        return Start(self, fit(rows), is_optimum=True)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        fitted = self.having(scale=fit.scale, sd=fit.scale * typical_sigma(rows))
        return Fitted(fitted, fit.rss, fit.scale * self.widening, fit.dof)

    def condensed(self, rows: Rows, model: Model, optimum: Array) -> tuple[Rows, Likelihood]:
        """A sample with the weight and gradient of all the rows, if it has their curvature too."""
        count = max(int(_SAMPLED * rows.n / self.widening**2), _LEAST_SAMPLE)
        if 2 * count > rows.n or model.groups:
            return rows, self
        root, step, condition = model.linearise(rows, optimum).inverse()
        sample = sample_in_order(rows, count)
        sample = reweighted(sample, np.full(count, math.sqrt(count / rows.n)) * sample.errors)
        block = weighted_block(model, sample, optimum)
        gram = (lines := root.T @ block[:-1]) @ lines.T
        if not (condition < 1e8 and abs(gram - np.eye(len(gram))).max() < 0.01):
            return rows, self
        shift = np.linalg.solve(gram, lines @ (step @ block[:-1] - block[-1])) @ lines
        return sample.replace(y=sample.y + sample.sigmas * shift), self

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        deviation = self.widening * self.scale * rows.errors
        return with_y(rows, curve(rows.x) + deviation * rng.standard_normal(rows.n))

    def __str__(self) -> str:
        return (
            f"least squares, with errors widened {plain_number(self.widening, 2)} times for the "
            f"model's misfit; {self._size()}"
        )


def discrepancies(rows: Rows, block: Array) -> tuple[Array, Array]:
    """For each smooth discrepancy, the triangle of the whitened block, and the log determinant.

    The rows are in order of x. Distance is measured along a coarse rank, which evens out a
    dilution series, yet keeps what is smooth in x smooth where x is irregular.
    """
    x, curves = first_column(rows.x), rows.curves
    distinct = np.unique(x) if curves is not None else x[edges_of_ties(x)[:-1]]
    pieces = min(len(distinct) - 1, _PIECES)
    ranks = np.arange(pieces + 1) / max(pieces, 1)
    places = np.interp(x, distinct[np.rint(ranks * (len(distinct) - 1)).astype(int)], ranks)
    gaps = np.append(math.inf, places[1:] - places[:-1])
    if curves is not None:
        gaps[1:][curves[1:] != curves[:-1]] = math.inf
    levels, width = min(len(Series.of(rows).gaps), len(distinct)), len(block)
    rates = 2 / max(3 / levels, 0.004) ** (np.arange(WIDTH) / (_LENGTHS - 1))
    steps = np.minimum(gaps[:, None] * rates, FORGOTTEN)
    grams, log_dets = np.zeros((len(_RATIOS), width**2, WIDTH)), np.zeros((len(_RATIOS), WIDTH))
    # Sums of products keep enough digits if the lines are orthonormal to begin with.
    triangle = Triangle.of_block(block.copy()).matrix
    matern.scan(grams, log_dets, np.linalg.inv(triangle).T @ block, steps, np.exp(-steps), _RATIOS)
    grams = grams.transpose(2, 0, 1)[:_LENGTHS].reshape(-1, width, width)
    return np.linalg.cholesky(grams).mT @ triangle, log_dets.T[:_LENGTHS].ravel()
