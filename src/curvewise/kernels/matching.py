"""Matches many curves against many templates."""

import itertools

from curvewise.kernels.arrays import Cube, Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, FUSE, kernel
from curvewise.kernels.lanes import Index, Lanes, Variable, each, traced
from curvewise.kernels.simd import WIDTH, Simd, fused, load, store, where

# So many templates are matched with so many curves at a time, with all their sums in registers.
GROUP, _CURVES = 4 * WIDTH, 3


@kernel(FUSE | BORROW)
def match(templates: Cube, offsets: Vector, squared: int, y: Matrix, scores: OutMatrix) -> None:
    """Write how well each template explains each line of y; more is better.

    `templates` is `(groups, directions, rows * GROUP)`, so that a group stays in the cache. The
    score is the offset plus the products with the directions, of which the first are `squared`.
    """
    rows, count = y.shape[1], scores.shape[1]
    for group in range(len(templates)):
        for first in range(0, len(y), _CURVES):
            for curve in range(first, min(first + _CURVES, len(y))):
                for k in range(group * GROUP, (group + 1) * GROUP, WIDTH):
                    store(scores, curve * count + k, load(offsets, k))
            for direction in range(templates.shape[1]):
                sizes, power = (len(y), rows, count), 1.0 + (direction < squared)
                _add(scores, group, templates[group, direction], y, first, sizes, power)


@traced
def _add(
    scores: Lanes, group: Index, line: Lanes, y: Lanes, first: Index, sizes: list, power: Simd
) -> None:
    curves, rows, count = sizes
    # Where the curves run out, the last is done again, and gets the same scores.
    starts = [(first + k).at_most(curves - 1) for k in range(_CURVES)]
    sums = {pair: Variable(0.0) for pair in itertools.product(starts, range(0, GROUP, WIDTH))}
    for i in each(rows):
        for (curve, k), total in sums.items():
            total.value = fused(line.load(i * GROUP + k), y.number(curve * rows + i), total.value)
    places = [curve * count + group * GROUP + k for curve, k in sums]
    gains = [total.value * where(power > 1.0, total.value, 1.0) for total in sums.values()]
    values = [scores.load(place) + gain for place, gain in zip(places, gains, strict=True)]
    for place, value in zip(places, values, strict=True):
        scores.store(place, value)
