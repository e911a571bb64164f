"""Tests of residuals for outliers, autocorrelation, lack of fit and heteroscedasticity.

Outliers are studentised residuals beyond a Bonferroni bound, tested outwards (after Rosner 1983).
Lack of fit is an F test of added polynomial terms (after Ramsey 1969). Heteroscedasticity is an
F test of the absolute residuals on polynomials (after Glejser 1969).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray

from curvewise.data.weighting import argsort, edges_of_ties, order_by, upper_median
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.series import Series
from curvewise.linalg.triangle import Triangle

# The chance of a false alarm from each test.
ALARM = 0.007
_QUARTILE = 0.6745


class LackOfFit(NamedTuple):
    """The residuals once the model is `refitted` to them, and the `rest` after a smooth curve.

    That takes a `share` of their variance, which is 0 unless it is significant.
    """

    share: float
    refitted: Array
    rest: Array
    terms: int = 0


def outliers(values: Array, effective: float, is_known: bool) -> NDArray[np.intp]:
    """The rows too large for normal noise. Each is judged by those smaller, so none masks another.

    If `is_known` the values should have variance 1, though they may turn out to have more.
    """
    from scipy.special import ndtri, stdtrit

    count, sizes = len(values), np.abs(values)
    suspects = np.flatnonzero(sizes > 2.5 * max(_robust_sd(sizes), is_known))
    suspects = suspects[np.argsort(-sizes[suspects])][: math.ceil((count - effective) / 5)]
    if not len(suspects):
        return suspects
    large = sizes[suspects]
    sizes[suspects] = 0
    smaller = sizes @ sizes + np.append(np.cumsum(np.square(large[:0:-1]))[::-1], 0.0)
    others = count - 1 - np.arange(len(large))
    scales = np.sqrt(smaller / others)
    if is_known:
        is_far = large > -ndtri(0.5 * ALARM / count) * np.maximum(scales, 1)
    else:
        # The critical value hardly changes after the first few, and each quantile is slow.
        critical = -stdtrit(np.maximum(others[:50] - effective, 1), 0.5 * ALARM / count)
        is_far = large > np.pad(critical, (0, len(large) - len(critical)), "edge") * scales
    return np.sort(suspects[: np.flatnonzero(is_far)[-1] + 1] if is_far.any() else suspects[:0])


def local_outliers(along: Array, values: Array, suspects: NDArray[np.intp]) -> NDArray[np.intp]:
    """Those of the suspects that are too large even for the noise of their own neighbours."""
    from scipy.ndimage import median_filter
    from scipy.special import stdtrit

    count, sizes = len(values), np.abs(values)
    window = min(max(count // 10, 12), 100) | 1
    order, local = order_by(along, sizes), np.empty(count)
    local[order] = median_filter(sizes[order], window, mode="mirror") / _QUARTILE
    return suspects[sizes[suspects] > -stdtrit(window, 0.5 * ALARM / count) * local[suspects]]


def autocorrelation(series: Series, values: Array) -> float | None:
    """The lag-1 autocorrelation along x, if it is significantly positive."""
    reach = 4 * _robust_sd(np.abs(values)) or math.inf
    merged = series.merge(np.clip(values, -reach, reach)[None])[0]
    if series.places is not None:
        merged = merged * np.sqrt(np.bincount(series.places))
    merged = merged - merged.mean()
    is_pair = series.gaps[1:] < math.inf
    pairs, squares = int(is_pair.sum()), float(merged @ merged)
    if pairs < 7 or not squares:
        return None
    found = float(merged[1:] * is_pair @ merged[:-1]) / squares * (len(merged) - 1) / pairs
    critical = 2.4 / math.sqrt(pairs + 3) - 1 / (pairs + 1)
    return min(found, 0.999) if found > max(critical, 0.1) else None


def lack_of_fit(
    along: Array, values: Array, directions: Array, whiten: Callable[[Array], Array] | None = None
) -> LackOfFit:
    """A smooth curve that the model's `directions` cannot follow, if the values hold one."""
    order, smooth = order_by(along, values), _polynomials(along, len(directions) + 3)
    if whiten is not None:
        values, directions, smooth = whiten(values[None])[0], whiten(directions), whiten(smooth)
    own = _orthonormal(directions)
    free = len(values) - len(own)
    lengths = np.linalg.norm(smooth, axis=1, keepdims=True)
    smooth = smooth / np.where(lengths > 0, lengths, 1)
    smooth -= smooth @ own.T @ own
    terms = _orthonormal(smooth, 1.0)
    if len(terms) > free - 2:
        terms = _orthonormal(smooth[: max(min(len(own) + 2, free - 1), 0)], 1.0)
    dof = free - len(terms)
    values = values - own @ values @ own
    rest = values - terms @ values @ terms
    total, left = float(values @ values), float(rest @ rest)
    if not len(terms) or dof < 2 or not left < (0.98 if whiten is None else 1) * total:
        return LackOfFit(0.0, values, values)
    inflation = 1.0
    if whiten is None and left > 0.05 * total:
        # Autocorrelated noise also looks smooth, so the variance is inflated to allow for it.
        serial = min(max(float(rest[order[1:]] @ rest[order[:-1]]) / left, 0.0), 0.99)
        inflation = (1 + serial) / (1 - serial)
    if _p_value(total - left, len(terms), left * inflation, dof) > ALARM:
        return LackOfFit(0.0, values, values)
    return LackOfFit(1 - left / total, values, rest, len(terms))


def heteroscedasticity(along: Array, values: Array, freedom: float) -> float | None:
    """The ratio of the largest to the least noise, if a trend in its size is significant.

    `freedom` is the degrees of freedom for each row. With few, neighbours are alike in size.
    """
    count, sizes = len(values), np.abs(values)
    if count < 12:
        return None
    sizes = np.minimum(sizes, np.partition(sizes, count * 9 // 10)[count * 9 // 10])
    gaps, terms = sizes - sizes.mean(), _polynomials(along, 4)[1:]
    terms -= terms.mean(axis=1, keepdims=True)
    p_values = []
    for part in (terms[:1], terms):
        basis = _orthonormal(part, count**0.5)
        explained = float(np.square(basis @ gaps).sum())
        dof = max((count - 1 - len(basis)) * freedom, 1)
        left = gaps @ gaps - explained
        p_values.append(_p_value(explained * freedom**0.5, len(basis), left, dof))
    if min(p_values) > 0.6 * ALARM:
        return None
    ranks = np.linspace(0, count, min(max(count // 12, 2), 10) + 1)[1:-1].astype(int)
    bins = np.searchsorted(np.unique(np.sort(along)[ranks]), along, "right")
    local = np.array([_robust_sd(np.abs(values[bins == each])) for each in np.unique(bins)])
    if local.max() < 1.4 * local.min():
        return None
    return float(min(local.max() / max(local.min(), 1e-300), 1e6))


def _robust_sd(sizes: Array) -> float:
    """The standard deviation that the median of absolute values implies."""
    return upper_median(sizes) / _QUARTILE


def _polynomials(along: Array, degree: int) -> Array:
    """Chebyshev polynomials of the rank, which stay well conditioned for any spacing of x."""
    order, ranks = argsort(along), np.empty(len(along))
    edges = edges_of_ties(along[order])
    ranks[order] = (edges[:-1] + edges[1:]).repeat(edges[1:] - edges[:-1])
    return np.ascontiguousarray(chebvander(ranks / len(along) - 1, degree).T, float)


def _orthonormal(lines: Array, length: float | None = None) -> Array:
    """A basis of their span, without what is slight beside their original `length`."""
    if not len(lines):
        return lines
    _, singular, mixes = np.linalg.svd(Triangle.of_block(np.array(lines, order="C")).matrix)
    is_kept = singular > (1e-10 * singular[0] if length is None else 1e-2 * length)
    return mixes[is_kept] / singular[is_kept, None] @ lines


def _p_value(explained: float, terms: int, left: float, dof: float) -> float:
    """The p-value of the F test."""
    from scipy.special import fdtrc

    if not terms or not explained > 0:
        return 1.0
    return float(fdtrc(terms, dof, explained * dof / (terms * left))) if left > 0 else 0.0
