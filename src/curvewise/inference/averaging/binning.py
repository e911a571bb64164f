"""Binning: any number of rows become a few thousand that say the same about any smooth curve.

A bin with weight W, mean (x̄, ȳ), spread s of x and slope b becomes two rows of weight W/2, at
(x̄ ± s, ȳ ± b s). Their residual sum about any line is the bin's, less a constant.

Fan and Marron (1994), Fast implementations of nonparametric curve estimators, J. Comput. Graph.
Statist. 3, 35.
"""

import math
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from curvewise.data.rows import EMPTY, Rows
from curvewise.data.source import Source
from curvewise.kernels import binning
from curvewise.kernels.arrays import Array
from curvewise.kernels.binning import COUNT, HIGH, LOW, WEIGHT, XX, XY, YY, X, Y

BINS = 8192
# A bin with more than this share of the rows is split, which takes another pass over them.
_CROWDED = 1 / 256
_MOST_PASSES = 12
# Keeps edges away from evenly spaced x, where rounding would decide the side.
_PHASE = (math.sqrt(5) - 1) / 2


class Binned(NamedTuple):
    """`rows` hold (y - level) / unit and sigma / unit, so their weights are near 1.

    `rest` is the residual sum that no curve can reach. `places` are distinct, rising x, and
    `counts` says about how many distinct x of the data each stands for. `level` is the weighted
    mean of y, and `weight` and `squares` are as in `Totals`.
    """

    rows: Rows
    level: float
    unit: float
    rest: float
    places: Array
    counts: Array
    weight: float
    squares: float


def bin_rows(source: Source) -> Binned:
    if source.n > 2 * BINS:
        return _from_bins(source)
    weight, level, squares, log_sigmas, _ = source.totals
    unit = math.exp(log_sigmas / source.n)
    rows = source.held()
    sigmas = rows.sigmas / unit if rows.sigma_per_row else EMPTY
    places = np.unique(rows.x)
    scaled = Rows(rows.x, (rows.y - level) / unit).replace(sigmas=sigmas)
    return Binned(scaled, level, unit, 0.0, places, np.ones(len(places)), weight, squares)


def _from_bins(source: Source) -> Binned:
    """Two rows for each bin, which have its weight, its mean and spread of x, and its line."""
    # The mean is not known yet. Taking this off y costs no row any digits.
    offset = min(max(0.0, source.y_range[0]), source.y_range[1])
    edges, bins = _binned(source, offset)
    shared = unit = source.sigma or 1.0
    if source.sigma_per_row:
        # A pass over a file is dear, so it finds all the totals, which saving will need.
        logs = (
            source.fold(_log_sigmas, add, 1 << 19) if source.in_memory else source.totals.log_sigmas
        )
        unit = math.exp(logs / source.n)
    filled = bins[:, COUNT] > 0
    starts, widths, bins = edges[:-1][filled], np.diff(edges)[filled], bins[filled]
    weights, varies = bins[:, WEIGHT], bins[:, XX] > 0
    slopes = np.divide(bins[:, XY], bins[:, XX], out=np.zeros(len(bins)), where=varies)
    rest = np.maximum(bins[:, YY] - slopes * bins[:, XY], 0).sum() / shared**2
    mean = float(np.average(bins[:, Y], weights=weights))
    squares = (bins[:, YY] + weights * np.square(bins[:, Y] - mean)).sum() / shared**2
    offsets = np.outer([-1, 1], np.sqrt(bins[:, XX] / weights))
    x, y = starts + widths * (bins[:, X] + offsets), bins[:, Y] - mean + slopes * offsets
    sigmas = np.sqrt(2 / weights) / (unit if source.sigma_per_row else 1.0)
    rows = Rows(x.ravel(), y.ravel() / unit).replace(sigmas=np.tile(sigmas, 2))
    places = np.append(bins[:-1, LOW], bins[-1, HIGH])
    places[0] = bins[0, LOW]
    counts, weight = np.where(varies, bins[:, COUNT], 1), float(weights.sum()) / shared**2
    return Binned(rows, offset + mean, unit, float(rest), places, counts, weight, float(squares))


def _log_sigmas(rows: Rows) -> float:
    return float(np.log(rows.sigmas).sum())


def _binned(source: Source, level: float) -> tuple[Array, Array]:
    """Edges that leave no bin crowded, and the bins. Neither depends on the order of the rows."""
    finer = _edges(*source.x_range, BINS)
    # Each part has its own bins to clear and to merge, so the parts are few.
    step = min(max(-(-source.n // 16), 1 << 17), 1 << 22)
    for _ in range(_MOST_PASSES):
        edges = np.unique(finer)
        bins = source.fold(partial(_add_up, edges, level), _merge, step)
        crowded = bins[(bins[:, COUNT] > _CROWDED * source.n) & (bins[:, HIGH] > bins[:, LOW])]
        if not len(crowded):
            break
        parts = (_edges(b[LOW], b[HIGH], int(BINS * b[COUNT] / source.n)) for b in crowded)
        finer = np.concatenate([edges, *parts])
    return edges, bins


def _edges(low: float, high: float, count: int) -> Array:
    edges = low + (np.arange(count + 1) - _PHASE) * ((high - low) / (count - 1))
    edges[-1] = max(edges[-1], np.nextafter(high, math.inf))
    return edges


def _add_up(edges: Array, level: float, rows: Rows) -> Array:
    bins = np.zeros((len(edges) - 1, YY + 1))
    binning.add_up(bins, edges, rows.x, rows.y, rows.sigmas, level)
    return bins


def _merge(first: Array, second: Array) -> Array:
    binning.merge(bins := first.copy(), second)
    return bins
