"""The quick look at least-squares residuals that decides whether other noises are worth a fit."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows, strata
from curvewise.data.weighting import (
    argsort,
    edges_of_ties,
    first_column,
    is_rising,
    order_near,
    order_of_x,
)
from curvewise.kernels.arrays import Array
from curvewise.kernels.screening import CORRELATED, SLIGHT, UNEVEN, find_within, screen

# Up to this many rows, all are looked at.
ALL_ROWS = 4096
_RUN = 64
# For each look at more rows: the size of its samples, its slack, and the correlation that passes.
_LOOKS = (1024, 1.8, 0.0), (8192, 1.0, 0.7 * SLIGHT)
# A sample that fails with this slack needs no further look.
_BEYOND_DOUBT = -1.0
# Among rows in no order, neighbours in x are sought in the first so many.
_MOST_SEARCHED = 1 << 20
_strata = lru_cache(maxsize=16)(strata)


def departures(
    rows: Rows, y: Array, mean: Array, effective: float, slack: float = 0.0, slight: float = SLIGHT
) -> int:
    """The flags `UNEVEN` and `CORRELATED` for the residuals `y - mean` of these rows.

    Several columns of x have no neighbours, so then only the size along the curve is tested.
    """
    if rows.x.ndim == 1:
        return screen(rows.x, y, mean, argsort(rows.x), effective, slack, slight)
    if rows.response_names:  # Each has its own size, and its own curve.
        found = 0
        for code in range(len(rows.response_names)):
            if len(own := np.flatnonzero(rows.responses == code)):
                part = rows.take(own)
                part = part.replace(x=np.delete(part.x, rows.own_columns, 1), response_names=())
                part.columns -= 1
                found |= departures(
                    part, y[own], mean[own], effective * len(own) / rows.n, slack - 0.3, slight
                )
        return found
    along = first_column(rows.x) if rows.own_columns == 1 else mean
    order = argsort(along)
    found = screen(along, y, mean, order, effective, slack, slight) & UNEVEN
    if rows.own_columns == 1:
        order = order if rows.groups is None else order[argsort(rows.groups[order])]
        found |= screen(along, y, mean, order, effective, slack, slight) & CORRELATED
    return found


@lru_cache(maxsize=16)
def runs(count: int, total: int = ALL_ROWS) -> NDArray[np.intp]:
    """About `total` positions among `count`, in evenly spread runs, which keep their neighbours."""
    if count <= max(total, ALL_ROWS):
        return np.arange(count)
    starts = np.linspace(0, count - _RUN, total // _RUN).astype(np.intp)
    return (starts[:, None] + np.arange(_RUN)).ravel()


def sorted_sample(rows: Rows) -> NDArray[np.intp]:
    """The positions of the rows that would be the `runs`, if the rows were sorted."""
    ranks = runs(rows.n)
    if is_rising(rows):
        return ranks
    if len(ranks) == rows.n:
        return order_of_x(rows)
    order, ranks = order_near(rows, ranks)
    edges = edges_of_ties(rows.x[order])
    firsts, ranks, rng = ranks.searchsorted(edges), ranks.copy(), np.random.default_rng(0)
    sizes, taken = np.diff(edges), np.diff(firsts)
    # Replicates are in order of y, so a run that holds only some of them draws those at random.
    for k in np.flatnonzero((taken > 0) & (taken < sizes)):
        drawn = rng.choice(sizes[k], taken[k], replace=False)
        ranks[firsts[k] : firsts[k + 1]] = edges[k] + np.sort(drawn)
    return order[ranks]


def samples(rows: Rows, total: int = _LOOKS[0][0]) -> Iterator[NDArray[np.intp]]:
    """The positions of about `total` rows from all over x, and then of as many neighbours in x.

    The first show a narrow misfit, and the second a short correlation. The rows are not sorted.
    """
    picked = runs(rows.n, total)
    if len(picked) == rows.n:
        yield picked
        return
    spread = _strata(rows.n, total)
    if rows.x.ndim > 1 or ((x := rows.x[picked])[1:] >= x[:-1]).all():
        yield from (spread, picked)
        return
    yield (spread := spread[argsort(rows.x[spread])])
    searched, found = rows.x[:_MOST_SEARCHED], np.empty(2 * total, np.intp)
    low, centre, high = rows.x[spread[3 * total // 8 : 5 * total // 8 + 1 : total // 8]]
    count = find_within(found, searched, centre, 2 * (high - low) * total / len(searched))
    yield found[:count]


def samples_depart(rows: Rows, mean_at: Callable[[Any], Array], effective: float) -> bool:
    """Whether many rows deserve a sort and a screen. `mean_at` gives the curve at positions.

    Samples depend on the order of the rows. So that the outcome should not, their bars are well
    below that of the screen, and a larger sample then clears most of the false alarms.
    """

    def flags(picked: Any, slack: float, slight: float) -> int:
        part = rows.take(picked)
        return departures(part, part.y, mean_at(picked), effective * part.n / rows.n, slack, slight)

    for total, *bars in _LOOKS:
        each = samples(rows, total)
        if flags(spread := next(each), *bars):
            if flags(spread, _BEYOND_DOUBT, SLIGHT):
                break
        elif not any(flags(near, *bars) & CORRELATED for near in each):
            return False
    return True
