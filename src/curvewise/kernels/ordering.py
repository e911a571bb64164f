"""Orders and selects values by counting them into bins of equal width (a bucket sort).

On measured values this takes a few passes, where a sort by comparisons takes log n.
"""

import math

import numpy as np

from curvewise.kernels.arrays import OutIntVector, OutVector, Vector
from curvewise.kernels.compiling import kernel, routine

# A bin of more values than the first is divided again. More bins would outgrow the cache.
_FEW, _MOST_BINS = 24, 1 << 13


@routine(inline=True)
def _bin(value: float, low: float, scale: float, bins: int) -> np.uint64:
    return min(np.uint64(int((value - low) * scale)), np.uint64(bins - 1))


@kernel()
def sort(order: OutIntVector, values: OutVector) -> None:
    """Sort values of a finite range in place, and `order` with them. Ties keep their order."""
    count = len(values)
    old_values, old_order = np.empty(count), np.empty(count, np.int64)
    places = np.empty(min(count, _MOST_BINS), np.int64)
    ranges, waiting = np.empty((count // _FEW + 1, 2), np.int64), 1
    ranges[0, 0], ranges[0, 1] = 0, count
    while waiting:
        waiting -= 1
        start, stop = ranges[waiting, 0], ranges[waiting, 1]
        low, high, bins = math.inf, -math.inf, min(stop - start, _MOST_BINS)
        for i in range(np.uint64(start), np.uint64(stop)):
            old_values[i], old_order[i] = values[i], order[i]
            low, high = min(low, values[i]), max(high, values[i])
        scale = bins / (high - low)
        if not 0 < scale < math.inf:
            continue
        for j in range(bins):
            places[j] = 0
        for i in range(np.uint64(start), np.uint64(stop)):
            places[_bin(values[i], low, scale, bins)] += 1
        place = start
        for j in range(bins):
            size, places[j] = places[j], place
            if size > _FEW:
                ranges[waiting, 0], ranges[waiting, 1] = place, place + size
                waiting += 1
            place += size
        for i in range(np.uint64(start), np.uint64(stop)):
            own = _bin(old_values[i], low, scale, bins)
            new = np.uint64(places[own])
            values[new], order[new] = old_values[i], old_order[i]
            places[own] += 1
    # Only the few values of one bin can still be out of order, which insertion mends.
    for i in range(1, count):
        value, position, j = values[i], order[i], i
        while j and values[j - 1] > value:
            values[j], order[j] = values[j - 1], order[j - 1]
            j -= 1
        values[j], order[j] = value, position


@kernel()
def select(found: OutIntVector, ranks: OutIntVector, x: Vector, low: float, high: float) -> int:
    """Write the positions of the values that share a bin with those of the rising `ranks`.

    Returns how many there are, and changes `ranks` to the ranks among them.
    """
    bins = max(2 * _MOST_BINS, 8 * len(ranks))
    scale = bins / (high - low)
    sizes, is_wanted = np.zeros(bins, np.int64), np.zeros(bins, np.bool_)
    for i in range(len(x)):
        sizes[_bin(x[i], low, scale, bins)] += 1
    passed = skipped = k = 0
    for j in range(bins):
        passed += sizes[j]
        while k < len(ranks) and ranks[k] < passed:
            ranks[k] -= skipped
            is_wanted[j], k = True, k + 1
        skipped += 0 if is_wanted[j] else sizes[j]
    count = 0
    for i in range(len(x)):
        if is_wanted[_bin(x[i], low, scale, bins)]:
            found[count] = i
            count += 1
    return count
