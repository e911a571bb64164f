"""Rows with other weights, another y, or in a canonical order."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows, strata
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels import ordering
from curvewise.kernels.arrays import Array
from curvewise.kernels.fingerprint import scan
from curvewise.kernels.threads import map_ranges, run_ranges

# Fewer values are sorted as fast by comparisons, which need no kernel.
_MANY = 512
# So many rows are sorted within the cache.
_BUCKET = 1 << 17


def reweighted(rows: Rows, sigmas: Array, **changes: Any) -> Rows:
    """The rows with these sigmas in place of whatever errors they had."""
    return rows.replace(sigmas=sigmas, sigma=None, sigma_x=None, censored=None, **changes)


def with_y(rows: Rows, y: Array) -> Rows:
    return rows.replace(y=y, y_range=(float(y.min()), float(y.max())), borrowed=())


def argsort(values: NDArray[Any]) -> NDArray[np.intp]:
    """The positions of the values in rising order. Equal values keep their order."""
    if len(values) < _MANY or not (values[1:] < values[:-1]).any():
        return values.argsort(kind="stable")
    if values.dtype.kind == "i" and values.min() >= 0 and values.max() < 1 << 16:
        return values.astype(np.uint16).argsort(kind="stable")  # A radix sort.
    copy, order = values.astype(float), np.arange(len(values))
    low, high, _ = scan(copy)
    if not math.isfinite(high - low):
        return values.argsort(kind="stable")
    ordering.sort(order, copy)
    return order


def order_by(first: NDArray[Any], *others: NDArray[Any]) -> NDArray[np.intp]:
    """The `argsort` of the first key. Each further key looks only at what is still tied."""
    order = argsort(first)
    values = first[order]
    is_repeat = values[1:] == values[:-1]
    if others and len(order) > _MANY * (len(order) - np.count_nonzero(is_repeat)):
        # A few long runs are sorted faster each on its own.
        for run in np.split(order, edges_of_ties(values)[1:-1]):
            run[:] = run[order_by(*(key[run] for key in others))]
        return order
    for key in others:
        if not is_repeat.any():
            break
        follows = np.append(False, is_repeat)
        places = np.flatnonzero(follows | np.append(is_repeat, False))
        tied, runs = order[places], (~follows[places]).cumsum()
        sorter = argsort(key[tied])
        order[places] = tied = tied[sorter[argsort(runs[sorter])]]
        values = key[tied]
        is_repeat[places[:-1]] &= values[1:] == values[:-1]
    return order


def edges_of_ties(ordered: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal rows begins, and then where the last one ends."""
    is_new = ordered[1:] != ordered[:-1]
    is_new = is_new if is_new.ndim == 1 else is_new.any(axis=1)
    return np.flatnonzero(np.concatenate([[len(ordered) > 0], is_new, [len(ordered) > 0]]))


def near_ranks(values: Array, ranks: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of the few values that must be sorted to find those of the rising `ranks`.

    Also returns the ranks among those few.
    """
    if len(values) >= _MANY + 2 * len(ranks):
        low, high, _ = scan(values := np.ascontiguousarray(values))
        if 0 < high - low < math.inf:
            near, ranks = np.empty(len(values), np.intp), np.array(ranks)
            return near[: ordering.select(near, ranks, values, low, high)], ranks
    return np.arange(len(values)), ranks


def upper_median(values: Array) -> float:
    """The middle value, or the greater of two."""
    rank = len(values) // 2
    if len(values) > _BUCKET // 4:
        near, (rank,) = near_ranks(values, [rank])
        values = values[near]
    return np.partition(values, rank).item(rank)


def in_order_of_x(rows: Rows) -> Rows:
    """The rows in an order that does not depend on the one they came in."""
    if is_rising(rows):
        return rows
    if rows.n > 4 * _BUCKET and rows.curves is None:
        return _sorted_in_buckets(rows, first_column(rows.x))
    return rows.take(order_of_x(rows))


def is_rising(rows: Rows) -> bool:
    """Whether the rows are one series, in which each x is above the one before."""
    x = first_column(rows.x)

    def rises(start: int, stop: int) -> bool:
        return np.count_nonzero(x[start + 1 : stop + 1] > x[start:stop]) == stop - start

    return rows.curves is None and all(map_ranges(rises, rows.n - 1, 8 * _BUCKET))


def order_of_x(rows: Rows) -> NDArray[np.intp]:
    """The positions of the rows by curve and by x. All else that they hold decides a tie."""
    x, *keys = np.atleast_2d(rows.x.T)
    if not rows.is_sequence:
        keys += [rows.y] + [rows.sigmas] * rows.sigma_per_row
        keys += [] if rows.censored is None else [rows.censored]
    order = order_by(x, *keys)
    return order if (curves := rows.curves) is None else order[argsort(curves[order])]


def _sorted_in_buckets(rows: Rows, x: Array) -> Rows:
    """A sample sort, which threads can share. Rows with one x fall into one bucket."""
    count = min(rows.n // _BUCKET, 256)
    edges = np.unique(np.sort(first_column(rows.sample(64 * count).x))[64::64])

    def deal(start: int, stop: int) -> list[Any]:
        buckets = edges.searchsorted(x[start:stop]).astype(np.uint8)
        sizes = np.bincount(buckets, minlength=len(edges) + 1)
        return np.split(buckets.argsort(kind="stable") + start, sizes.cumsum()[:-1])

    members = list(zip(*map_ranges(deal, rows.n, 4 * _BUCKET), strict=True))
    bounds = [0, *accumulate(sum(map(len, each)) for each in members)]
    names = ["x", "y"] + ["sigmas"] * rows.sigma_per_row
    names += [n for n in ("sigma_x", "censored", "clusters") if getattr(rows, n) is not None]
    columns = {name: np.empty_like(getattr(rows, name)) for name in names}

    def fill(bucket: int, after: int) -> None:
        part = rows.take(np.concatenate(members[bucket]))
        order = order_of_x(part)
        for name, column in columns.items():
            column[bounds[bucket] : bounds[after]] = getattr(part, name)[order]

    run_ranges(fill, len(members), 1)
    return rows.take(slice(None)).replace(**columns)


def order_near(rows: Rows, ranks: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A part of the `order_of_x` that holds the rising `ranks`, and where those are in it."""
    if rows.curves is not None:
        return order_of_x(rows), ranks
    near, ranks = near_ranks(first_column(rows.x), ranks)
    return near[order_of_x(rows.take(near))], ranks


def sample_in_order(rows: Source, count: int) -> Rows:
    """`rows.sample`, of the same rows whatever order they came in."""
    if not rows.in_memory or is_rising(held := rows.held()):
        return rows.sample(count)
    order, ranks = order_near(held, strata(held.n, count))
    return held.take(order[ranks])


def first_column(x: Array) -> Array:
    """x itself where it has one column, without the groups that may be beside it."""
    return x if x.ndim == 1 else x[:, 0].copy()


def typical_sigma(rows: Rows) -> float:
    """The root mean square of the given sigmas, or 1."""
    if rows.sigma_per_row:
        return math.sqrt(rows.sigmas @ rows.sigmas / rows.n)
    return 1.0 if rows.sigma is None else rows.sigma


def rounding_sd(rows: Rows) -> float:
    """The standard deviation of the rounding of y, or 0 if the readings do not show a step.

    They do if most rows share their y with rows at two other x or more. A reading that was
    rounded to a step q is uniform within it, which adds a variance of q²/12.
    """
    sample = rows.sample(4096)
    if not has_many_ties(sample.y):
        return 0.0
    distinct = np.unique(np.column_stack([sample.y, sample.x]), axis=0)[:, 0]
    levels, counts = np.unique(distinct, return_counts=True)
    if len(levels := levels[counts > 2]) < 2 or 2 * counts[counts > 2].sum() < len(distinct):
        return 0.0
    return float(np.diff(levels).min()) / math.sqrt(12)


def has_many_ties(y: Array) -> Any:
    """For each line: whether half of its values or more repeat another."""
    ordered = np.sort(y)
    return 2 * (ordered[..., 1:] == ordered[..., :-1]).sum(axis=-1) >= y.shape[-1] - 2


def tied_variances(y: Array) -> Array | float:
    """For each reading that three rows or more share, the variance of rounding to it; else 0.

    Such runs are rounding, counts or saturation, and no proof of little noise. The step is taken
    to be that to the nearest other reading.
    """
    ordered = np.sort(y)
    if ordered[0] == ordered[-1] or not (ordered[2:] == ordered[:-2]).any():
        return 0.0
    edges = edges_of_ties(ordered)
    counts, variances = np.diff(edges), np.empty(len(y))
    steps = np.diff(ordered[edges[:-1]], prepend=-math.inf, append=math.inf)
    each = np.minimum(steps[1:], steps[:-1]) ** 2 / 12 * (counts > 2)
    variances[argsort(y)] = each.repeat(counts)
    return variances


def first_marked(rows: Rows, marked: Any) -> str:
    """The y and the place of the first marked row, in words."""
    first = np.flatnonzero(marked)[:1]
    word, (number,) = rows.as_given(first)
    return f"y is {rows.y[first[0]]:g} in {word} {number}"


def require_one_column(rows: Rows, subject: str, remedy: str) -> None:
    if rows.own_columns != 1:
        raise InputError(f"{subject} needs one column of x, not {rows.own_columns}. {remedy}")
