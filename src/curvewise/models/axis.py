"""Maps x to a position from 0 to 1, evenly or so that crowded rows get more room.

An axis is an array of two lines: rising anchors along x, and the spacing at each, which is the
distance in x that one unit of position takes. It is linear between anchors, so that rows which
are evenly spaced in log x become evenly spaced, and a gap counts as the logarithm of its length.
"""

import numpy as np

from curvewise.kernels.arrays import Array

_MOST_PIECES = 16


def even_axis(low: float, high: float) -> Array:
    return np.array([[low, high], [high - low, high - low]])


def spread_axis(x: Array, counts: Array) -> Array:
    """The axis that roughly evens out rising x, each of which stands for `counts` rows."""
    ranks = np.cumsum(counts) - counts
    pieces = min(round(ranks[-1] ** (1 / 3)) + 1, _MOST_PIECES)
    cuts = np.unique(np.searchsorted(ranks, np.arange(pieces + 1) * ranks[-1] // pieces))
    widths = np.diff(x[cuts])
    if len(widths) < 2:
        return even_axis(x[0], x[-1])
    # Spacing that shrinks towards an end goes on shrinking.
    outer = widths[[0, -1]] * np.clip(widths[[0, -1]] / widths[[1, -2]], 0.01, 1)
    spacings = np.r_[outer[0], np.minimum(widths[1:], widths[:-1]), outer[1]]
    anchors = [(x[0], spacings[0])]
    for k in range(len(widths)):
        anchors += _anchors_after_first(x[cuts[k] : cuts[k + 1] + 1], *spacings[k : k + 2])
    axis = np.array(anchors).T
    axis = np.ascontiguousarray(axis[:, np.r_[True, np.diff(axis[0]) > 0]])
    axis[1] *= _anchor_positions(axis)[-1]
    return axis


def _anchors_after_first(x: Array, first: float, last: float) -> list[tuple[float, float]]:
    """For one piece with these rows, and these spacings at its ends."""
    width, widest = x[-1] - x[0], np.diff(x).argmax()
    left, right = x[widest : widest + 2]
    anchors = [(x[0] + width / 2, max(first + last, width) / 2)]
    if right - left > 0.77 * width:
        # Into a gap the spacing first holds, so that the curve is not trusted too far there.
        anchors = [(left + 2 * first, first)] * bool(left - x[0] + 2 * first < width / 3) + anchors
        anchors += [(right - 2 * last, last)] * bool(x[-1] - right + 2 * last < width / 3)
    return [*anchors, (x[-1], last)]


def magnification(axis: Array) -> float:
    """How many times more room than on an even axis its most crowded part has."""
    anchors = axis[0]
    return float(np.max(np.diff(_anchor_positions(axis)) * np.ptp(anchors) / np.diff(anchors)))


def positions(x: Array, axis: Array) -> Array:
    """Where x lies on the axis, which goes on evenly beyond its ends."""
    if axis.shape[1] == 2:
        return (x - axis.item(0, 0)) / axis.item(1, 0)
    anchors, spacings = axis
    inside = np.clip(x, anchors[0], anchors[-1])
    piece = np.searchsorted(anchors[1:-1], inside)
    left, right = anchors[piece], anchors[piece + 1]
    before, after = (inside - left) / (right - left), (right - inside) / (right - left)
    spacing = after * spacings[piece] + before * spacings[piece + 1]
    within = _length(inside - left, spacings[piece], spacing)
    return _anchor_positions(axis)[piece] + within + (x - inside) / spacing


def _anchor_positions(axis: Array) -> Array:
    return np.append(0, np.cumsum(_length(np.diff(axis[0]), axis[1, :-1], axis[1, 1:])))


def _length(width: Array, first: Array, last: Array) -> Array:
    """The integral of 1 / spacing, where the spacing runs linearly from `first` to `last`."""
    ratio = last / first
    slowing = np.divide(np.log(ratio), ratio - 1, out=np.ones_like(ratio), where=ratio != 1)
    return width / first * slowing
