"""Samples of a batch's curves that do not depend on their order."""

from typing import Any

import numpy as np

from curvewise.batches.inputs import Inputs, is_lazy
from curvewise.batches.lines import Lines
from curvewise.data.rows import strata
from curvewise.data.weighting import near_ranks, order_by
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import map_ranges

_CACHED_VALUES = 1 << 15


def at_even_ranks(count: int, key: Array, *others: Array) -> Any:
    """The places of about `count` evenly spread ranks of the key. The `others` break ties.

    A key of 0 marks a curve with nothing to tell, such as a masked pixel, which is never picked.
    """
    places = np.flatnonzero(key)
    near, ranks = near_ranks(key[places], np.unique(strata(len(places), count)))
    near = places[near]
    return near[order_by(key[near], *(other[near] for other in others))[ranks]]


def typical_curves(inputs: Inputs, count: int) -> Any:
    """The places of up to `count` curves of varied shapes, the same in any order and units."""
    y = inputs.y
    if inputs.responses:  # Only the first counts, since each may have a unit of its own.
        y = y + np.where(inputs.x[..., -1] == 0, 0, np.nan)
    if is_lazy(y):
        y = y.rechunk({-1: -1})
        keys = y.map_blocks(_keys, chunks=(*y.chunks[:-1], 2), meta=np.empty(0)).compute()
    else:
        keys = _keys(y)
    return at_even_ranks(count, *keys.reshape(-1, 2).T)


def _keys(y: Any) -> Array:
    """`(..., 2)`: how evenly a curve's values spread about their mean, and where they lie.

    Both are 0 for a curve that is constant or missing.
    """
    lines = Lines("Y", y, y.shape[:-1], y.shape[-1:])

    @np.errstate(all="ignore")
    def of(*ends: int) -> Array:
        is_present = np.isfinite(values := lines[slice(*ends)])
        # Less the largest, so that rounding leaves nothing of a constant.
        values = np.where(is_present, values - np.fmax.reduce(values, 1, keepdims=True), 0)
        values -= (values.sum(axis=1) / is_present.sum(axis=1))[:, None]
        # Unlike sums of squares, sums of roots seldom tie among counts or normalised curves.
        roots = np.sqrt(np.abs(values)) * is_present
        sums = [roots.sum(axis=1), np.vecdot(roots, np.arange(y.shape[-1], dtype=float))]
        return np.nan_to_num(sums / np.sqrt(np.vecdot(roots, roots))).T

    parts = map_ranges(of, len(lines), max(_CACHED_VALUES // y.shape[-1], 1))
    return np.concatenate([np.empty((0, 2)), *parts]).reshape(*y.shape[:-1], 2)
