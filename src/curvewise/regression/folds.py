"""Splits rows by their values and a seed, so that neither their order nor their units matter."""

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.data.weighting import order_by
from curvewise.errors import InputError

Positions = NDArray[np.intp]


def rows_for(purpose: str, rows: Source, remedy: str) -> Rows:
    """The rows in memory, or an error that names what needs them."""
    if not rows.can_revisit:
        raise InputError(f"{purpose} needs the rows, and these are not held. {remedy}")
    return rows.held()


def deal(rows: Rows, folds: int, seed: int) -> list[Positions]:
    """The rows of each fold. Every run of `folds` neighbours gives one to each, at random."""
    if rows.clusters is not None:
        places, count = _shuffled_clusters(rows.clusters, seed)
        return [np.flatnonzero(places % folds == fold) for fold in range(min(folds, count))]
    if folds > rows.n:
        raise InputError(f"{folds} folds need as many rows, but there are {rows.n}. Use fewer.")
    runs = np.tile(np.arange(folds), (-(-rows.n // folds), 1))
    labels = np.empty(rows.n, np.intp)
    rng = np.random.default_rng(seed)
    labels[_lined_up(rows, rng)] = rng.permuted(runs, axis=1).ravel()[: rows.n]
    return [np.flatnonzero(labels == fold) for fold in range(folds)]


def hold_out(rows: Rows, share: float, seed: int) -> Positions:
    """About `share` of the rows: one at random from each of as many runs of neighbours."""
    if rows.n < 2:
        raise InputError("One row cannot be split for training and testing. Add rows.")
    if rows.clusters is not None:
        places, count = _shuffled_clusters(rows.clusters, seed)
        return np.flatnonzero(places < min(max(round(share * count), 1), count - 1))
    count = min(max(round(share * rows.n), 1), rows.n - 1)
    edges = np.arange(count + 1) * rows.n // count
    rng = np.random.default_rng(seed)
    return _lined_up(rows, rng)[rng.integers(edges[:-1], edges[1:])]


def _shuffled_clusters(clusters: Positions, seed: int) -> tuple[Positions, int]:
    """The place of each row's cluster in a random order, and their number. They stay whole."""
    present, codes = np.unique(clusters, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(present))[codes], len(present)


def _lined_up(rows: Rows, rng: np.random.Generator) -> Positions:
    """Along x, or at random if x has several columns: neighbours in y would share their noise."""
    order = order_by_value(rows)
    return order if rows.columns == 1 else rng.permutation(order)


def order_by_value(rows: Rows) -> Positions:
    """Sorts by group, and by x, or by y if x has several columns. All else decides a tie."""
    keys = (rows.x.ravel(), rows.y) if rows.columns == 1 else (rows.y, *rows.x.T)
    sigmas = rows.sigmas if rows.sigma_per_row else None
    return order_by(*(key for key in (rows.groups, *keys, sigmas, rows.sigma_x) if key is not None))
